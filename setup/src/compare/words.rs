//! The wording that the table, Markdown and HTML share.

use indexmap::{IndexMap, IndexSet};
use rawpmc_model::Absent;
use rawpmc_model::report::text::plural;

use super::change::FEWEST_SAMPLES;
use super::comparison::{Comparison, RegionChange, Row};
use super::side::Figure;

pub(crate) const HEADINGS: [&str; 6] = ["Per Call", "Old", "New", "Change", "95 % Interval", "Finding"];

/// A change in per cent, with its sign. Only no change at all is written as zero.
pub(super) fn signed(percent: f64) -> String {
    match percent.abs() {
        0.0 => "0 %".into(),
        f64::INFINITY => if percent > 0.0 { "+∞" } else { "-∞" }.into(),
        ..0.0001 => format!("{percent:+.0e} %"),
        ..0.01 => format!("{percent:+.4} %"),
        _ => format!("{percent:+.2} %"),
    }
}

impl Row {
    /// One for each of [`HEADINGS`].
    pub(crate) fn cells(&self) -> [String; 6] {
        let figure =
            |figure: &Figure| format!("{}{}", if figure.mark.is_some() { "~" } else { "" }, figure.text);
        let interval = self.change.interval.map(|(low, high)| format!("{} to {}", signed(low), signed(high)));
        [
            self.label.clone(),
            figure(&self.old),
            figure(&self.new),
            signed(self.change.percent),
            interval.unwrap_or_else(|| "none".into()),
            self.change.finding().words().into(),
        ]
    }
}

impl RegionChange {
    pub(crate) fn heading(&self) -> String {
        format!("{}: {}", self.title, self.calls_in_words())
    }

    pub(super) fn calls_in_words(&self) -> String {
        let in_runs = |calls, runs| match runs {
            _ if runs == 1 || runs == calls => String::new(),
            _ => format!(" in {runs} runs"),
        };
        let (old, new) = self.calls;
        let (before, after) = (in_runs(old, self.runs.0), in_runs(new, self.runs.1));
        match plural(old, "call") {
            calls if (old, &before) == (new, &after) => format!("{calls}{before}"),
            calls => format!("{calls}{before} before, {new}{after} after"),
        }
    }

    /// What the marks mean, and what could not be compared.
    pub(crate) fn remarks(&self) -> Vec<String> {
        let figures = self.rows.iter().flat_map(|row| [&row.old, &row.new]);
        let marks: IndexSet<_> = figures.filter_map(|figure| figure.mark.as_ref()).collect();
        let mut absent: IndexMap<_, Vec<&str>> = IndexMap::new();
        for Absent { name, reason } in &self.absent {
            absent.entry(reason).or_default().push(name);
        }
        let mut absent =
            Vec::from_iter(absent.iter().map(|(reason, names)| format!("{}: {reason}", names.join(", "))));
        if self.has_trees && self.absent.len() > 1 {
            let count = self.absent.len();
            absent =
                vec![format!("{count} nodes and events are not in both results; --format json names them")];
        }
        marks.iter().map(|mark| format!("~ {mark}")).chain(absent).collect()
    }
}

impl Comparison {
    pub(crate) fn heading(&self) -> String {
        let [old, new] = self.revisions.clone().map(|it| it.map(|it| format!(" ({it})")).unwrap_or_default());
        format!("From {}{old} to {}{new}{}", self.old_name, self.new_name, self.if_simulated())
    }

    /// The end of a heading.
    pub(super) fn if_simulated(&self) -> &'static str {
        if self.is_simulated { ", simulated" } else { "" }
    }

    pub(crate) fn all_warnings(&self) -> impl Iterator<Item = &String> {
        self.warnings.iter().chain(&self.unmatched)
    }

    /// How to read the figures.
    pub(crate) fn legend(&self) -> String {
        if self.is_simulated {
            return "Counts are medians. A deterministic program repeats them, and so needs no interval."
                .into();
        }
        let mut rows = self.regions.iter().flat_map(|region| &region.rows);
        let mut legend = String::from("Counts and times are medians.");
        if rows.any(|row| row.is_median && row.change.interval.is_none()) {
            legend += &format!(
                " There is no interval without the spread of {FEWEST_SAMPLES} or more like calls on each side, \
                 as `rawpmc run -r 10` saves it."
            );
        }
        legend
    }
}
