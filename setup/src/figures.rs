//! A region's figures for one call, as plain numbers to plot.

use std::collections::HashSet;

use rawpmc_model::report::text::{duration, figure, quantity};
use rawpmc_model::report::{Region, Report, TIME, TSC, Value, Verdict};

#[derive(Clone, Debug)]
pub(crate) struct Figure {
    pub(crate) name: String,
    pub(crate) label: String,
    pub(crate) unit: String,
    /// That of the median call for a count or a time, and else that of the mean call.
    pub(crate) value: f64,
    pub(crate) quartiles: Option<(f64, f64)>,
    /// Whether it is an estimate, has a mark, or comes from calls whose verdict affects it.
    pub(crate) is_doubtful: bool,
}

/// Its time, its events, its ratios such as IPC, its metrics and its energy.
pub(crate) fn of(report: &Report, region: &Region) -> Vec<Figure> {
    let calls = region.verdicts.at_least(Verdict::Unchecked).max(1) as f64;
    let has_doubt = report.doubt(region).is_some();
    let new = |name: &str, label: &str, unit: &str, value, is_marked: bool| Figure {
        name: name.into(),
        label: label.into(),
        unit: unit.into(),
        value,
        quartiles: None,
        is_doubtful: has_doubt || is_marked,
    };
    let count = |it: &Value| {
        let value = if it.count > 0 { it.median as f64 } else { it.total as f64 / calls };
        let (unit, is_marked) =
            (if it.name == TIME { "ns" } else { "" }, it.estimated || !it.marks().is_empty());
        let quartiles = it.quartiles.map(|(low, high)| (low as f64, high as f64));
        Figure { quartiles, ..new(&it.name, it.shown_name(), unit, value, is_marked) }
    };
    let others = region.values.iter().filter(|value| value.name != TIME && value.name != TSC);
    let (formulas, mut names) = (report.plotted_formulas(), HashSet::new());
    let metrics = formulas.iter().filter_map(|formula| report.formula_per(region, formula, calls));
    // A headline has several formulas, the best first.
    let metrics = metrics.filter(|it| names.insert(&it.formula.name)).map(|it| {
        let is_marked = report.is_in_doubt(&it) || !report.uncore_marks(region, &it.formula.name).is_empty();
        new(&it.formula.name, &it.formula.label, &it.formula.unit, it.value, is_marked)
    });
    let energy = region.energy.iter().map(|it| {
        let joules = region.joules_of_runs(it) / calls;
        new(&it.domain, &format!("Energy: {}", it.domain), "J", joules, !it.marks.is_empty())
    });
    region.value(TIME).into_iter().chain(others).map(count).chain(metrics).chain(energy).collect()
}

impl Figure {
    /// Its value and unit, after a `~` if it is doubtful.
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "a time is a whole number")]
    pub(crate) fn text(&self) -> String {
        let text = match &self.unit[..] {
            _ if self.name == TIME => duration(self.value as u64),
            "" if self.value.fract() == 0.0 => self.value.to_string(),
            "" => figure(self.value),
            unit => quantity(self.value, unit),
        };
        if self.is_doubtful { format!("~{text}") } else { text }
    }
}
