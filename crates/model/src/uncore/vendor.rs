//! The vendors' uncore events and metrics, from `events/uncore/generated`.

use serde::Deserialize;

use super::spec::{Spec, stem};
use crate::events::uncore_list;
use crate::expr::Expr;
use crate::formula::Formula;
use crate::processor::Identity;

/// One processor's list. Each entry is a line, so a name is found without parsing the others.
pub(super) struct VendorList(String);

#[derive(Deserialize)]
struct Metric {
    formula: Expr,
    unit: String,
}

impl VendorList {
    /// It is empty if the vendor has none.
    pub(super) fn of(identity: &Identity) -> Self {
        Self(uncore_list(identity).unwrap_or_default())
    }

    /// The name of each event, and its text in perf's spelling.
    pub(super) fn events(&self) -> impl Iterator<Item = (&str, &str)> {
        self.entries().filter_map(|(name, value)| Some((name, value.strip_prefix('"')?.strip_suffix('"')?)))
    }

    pub(super) fn event(&self, name: &str) -> Option<Spec> {
        let (_, text) = self.events().find(|(own, _)| own.eq_ignore_ascii_case(name))?;
        Some(text.parse().expect("the tests read the built-in lists"))
    }

    /// `spec`, with the terms of a vendor's event of its PMU in place of that event's name.
    pub(super) fn written_out(&self, mut spec: Spec) -> Spec {
        let kind = |pmu: &str| stem(pmu.strip_prefix("uncore_").unwrap_or(pmu)).to_owned();
        let of_its_pmu = |word: &String| self.event(word).filter(|event| kind(&event.pmu) == kind(&spec.pmu));
        let named = spec.terms.words.iter().enumerate().find_map(|(at, word)| Some((at, of_its_pmu(word)?)));
        if let Some((at, event)) = named {
            spec.terms.words.remove(at);
            spec.terms = spec.terms.over(&event.terms);
        }
        spec
    }

    /// The metrics whose names `is_wanted` accepts.
    pub(super) fn metrics(&self, is_wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = Formula> {
        self.entries().filter(move |(name, value)| value.starts_with('{') && is_wanted(name)).map(
            |(name, value)| {
                let metric = toml::de::ValueDeserializer::parse(value).and_then(Metric::deserialize);
                let Metric { formula, unit } = metric.expect("the tests read the built-in lists");
                Formula {
                    name: name.into(),
                    label: name.into(),
                    unit,
                    expression: formula,
                    ..Formula::default()
                }
            },
        )
    }

    fn entries(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.lines().filter_map(|line| line.strip_prefix('"')?.split_once("\" = "))
    }
}
