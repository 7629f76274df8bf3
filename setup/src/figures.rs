//! A region's figures for one call, as plain numbers to plot.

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
    /// Whether it is an estimate, has a mark, or comes from calls that are unchecked or invalid.
    pub(crate) is_doubtful: bool,
}

/// Its time, its events, its metrics and its energy.
pub(crate) fn of(report: &Report, region: &Region) -> Vec<Figure> {
    let calls = region.verdicts.at_least(Verdict::Unchecked).max(1) as f64;
    let has_doubt = region.verdicts.worst() >= Verdict::Unchecked;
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
    let metrics =
        report.formulas.iter().filter_map(|formula| report.metric_per(region, &formula.name, calls));
    let metrics =
        metrics.map(|it| new(&it.formula.name, &it.formula.label, &it.formula.unit, it.value, it.estimated));
    let energy = region.energy.iter().map(|it| {
        new(&it.domain, &format!("Energy: {}", it.domain), "J", it.joules / calls, !it.marks.is_empty())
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
