//! Intervals as JSON Lines: an object for each interval and region.

use std::collections::BTreeMap;

use rawpmc_model::report::{Region, json_line};
use serde::Serialize;

use super::interval::{Interval, doubts, seconds};

type Figures<'a, T> = BTreeMap<&'a str, T>;

#[derive(Serialize)]
struct Line<'a> {
    kind: &'a str,
    start: f64,
    end: f64,
    region: &'a str,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    parents: &'a [String],
    part: Option<&'a str>,
    counts: Figures<'a, u64>,
    metrics: Figures<'a, f64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    joules: Figures<'a, f64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    watts: Figures<'a, f64>,
    verdict: &'a str,
    /// The counts that are estimates, each with the share of the time that was counted, if that is known.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    estimated: Figures<'a, Option<f64>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    marks: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    unavailable: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    notes: &'a [String],
}

/// `kind` is `interval` or `total`. A line explains the absence of the names for which `is_missed` holds. The notes
/// of the report go with its first region.
pub(super) fn lines(kind: &str, interval: &Interval, is_missed: impl Fn(&str) -> bool) -> String {
    let report = &interval.report;
    let line = |(index, region): (usize, &Region)| {
        let estimates = region.values.iter().filter(|value| value.estimated);
        let absent = report.absent(region).into_iter().filter(|absent| is_missed(&absent.name));
        json_line(&Line {
            kind,
            start: seconds(interval.start),
            end: seconds(interval.end),
            region: &region.name,
            parents: &region.parents,
            part: region.thread(),
            counts: region.values.iter().map(|value| (&value.name[..], value.total)).collect(),
            metrics: report.metrics(region).iter().map(|it| (&it.formula.name[..], it.value)).collect(),
            joules: region.energy.iter().map(|energy| (&energy.domain[..], energy.joules)).collect(),
            watts: region.energy.iter().map(|energy| (&energy.domain[..], energy.watts)).collect(),
            verdict: region.verdicts.worst().name(),
            estimated: estimates.map(|value| (&value.name[..], value.counted_share)).collect(),
            marks: doubts(region),
            unavailable: absent.map(|it| (it.name, it.reason.to_string())).collect(),
            notes: if index == 0 { &report.notes } else { &[] },
        })
        .expect("every key is a string")
    };
    report.regions.iter().enumerate().map(line).collect()
}
