//! Intervals as CSV: a row for each interval and region, and a column for each figure.

use rawpmc_model::report::{Region, TIME, spreadsheet_safe};

use super::interval::{Interval, Names, doubts, seconds};

const FIRST: [&str; 6] = ["kind", "start", "end", "region", "part", TIME];
const LAST: [&str; 4] = ["verdict", "counted_share", "marks", "notes"];

pub(super) fn heading(names: &Names) -> String {
    let energy =
        names.domains.iter().flat_map(|domain| [format!("{domain}_joules"), format!("{domain}_watts")]);
    let figures =
        names.counts.iter().chain(&names.metrics).cloned().chain(energy).map(|name| spreadsheet_safe(&name));
    text([FIRST.map(String::from).into_iter().chain(figures).chain(LAST.map(String::from)).collect()])
}

/// `kind` is `interval` or `total`. A figure that is absent leaves its cell empty. The notes of the report go with
/// its first region.
pub(super) fn rows(kind: &str, interval: &Interval, names: &Names) -> String {
    let row = |(index, region): (usize, &Region)| {
        let count = |name: &str| region.value(name).map(|value| value.total.to_string()).unwrap_or_default();
        let number = |number: Option<f64>| number.map(|number| number.to_string()).unwrap_or_default();
        let [start, end] = [interval.start, interval.end].map(|time| format!("{:.9}", seconds(time)));
        let path = Vec::from_iter(region.parents.iter().chain([&region.name]).cloned()).join(" > ");
        let [path, part] = [&path, region.thread().unwrap_or_default()].map(spreadsheet_safe);
        let mut row = vec![kind.into(), start, end, path, part, count(TIME)];
        row.extend(names.counts.iter().map(|name| count(name)));
        row.extend(
            names.metrics.iter().map(|name| number(interval.report.metric(region, name).map(|it| it.value))),
        );
        for energy in names.domains.iter().map(|domain| region.domain(domain)) {
            row.extend([energy.map(|it| it.joules), energy.map(|it| it.watts)].map(number));
        }
        let least_share = region.values.iter().filter_map(|value| value.counted_share).reduce(f64::min);
        let marks = spreadsheet_safe(&doubts(region).join("; "));
        let notes =
            if index == 0 { spreadsheet_safe(&interval.report.notes.join(". ")) } else { String::new() };
        row.extend([region.verdicts.worst().name().into(), number(least_share), marks, notes]);
        row
    };
    text(interval.report.regions.iter().enumerate().map(row))
}

fn text(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut writer = csv::Writer::from_writer(Vec::new());
    rows.into_iter()
        .try_for_each(|row| writer.write_record(row))
        .expect("the rows are alike, and memory takes them");
    String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into_owned()
}
