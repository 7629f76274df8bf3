//! The tables and sentences that the text and the page both have.

use indexmap::IndexMap;
use rawpmc_model::Reason;
use rawpmc_model::report::Grid;
use rawpmc_model::report::text::{duration, figure, percent, quantity};

use crate::roofline::finding::{Finding, Position};
use crate::roofline::placement::{Placed, Roofline};
use crate::roofline::point::Origin;
use crate::roofline::roof::Roof;

/// Of more names than this that share a remark, the rest are only counted.
const MOST_NAMES: usize = 5;

impl Roofline {
    pub(super) fn heading(&self) -> String {
        let measurement = &self.ceilings.measurement;
        let cpus = measurement.cpus.as_ref().map(|cpus| format!(" of CPU {cpus}"));
        let processor = measurement.processor.as_ref().map(|processor| format!(", {processor}"));
        format!("Ceilings{}{}", cpus.unwrap_or_default(), processor.unwrap_or_default())
    }

    /// The rate of `roof` with its unit. A disturbed one is only a lower bound.
    pub(super) fn rate(&self, roof: Roof, rate: f64) -> String {
        let mark = if self.ceilings.measurement.disturbed.contains_key(&roof) { "≥ " } else { "" };
        format!("{mark}{}", quantity(rate, roof.unit()))
    }

    pub(super) fn ceilings_grid(&self) -> Grid {
        let measurement = &self.ceilings.measurement;
        let mut rows = vec![["Roof", "Ceiling", "Best kernel", "Working set"].map(String::from).to_vec()];
        for (roof, &rate) in Roof::all().filter_map(|roof| self.ceilings.rates.get_key_value(&roof)) {
            let kernel = measurement.kernels.get(roof).cloned().unwrap_or_default();
            let bytes = measurement.working_sets.get(roof).map_or(String::new(), |&bytes| size(bytes));
            rows.push(vec![roof.to_string(), self.rate(*roof, rate), kernel, bytes]);
        }
        let disturbed =
            Roof::all().filter_map(|roof| Some((roof.to_string(), measurement.disturbed.get(&roof)?)));
        let disturbed =
            remarks(disturbed).map(|(names, reason)| format!("≥ marks a lower bound. {names}: {reason}"));
        let absent =
            measurement.absent.iter().map(|(roof, reason)| format!("{roof} has no ceiling: {reason}"));
        Grid { rows, footnotes: disturbed.chain(absent).collect() }
    }

    /// A row for each level of each region that has a place.
    pub(super) fn regions_grid(&self) -> Grid {
        let headings =
            ["", "Region", "Time", "GFLOP/s", "Level", "FLOP/byte", "GB/s", "Bytes are", "Roof", "Reached"];
        let rows = Vec::from_iter(self.findings().flat_map(|(placed, finding)| rows(placed, finding)));
        let headings = (!rows.is_empty()).then(|| headings.map(String::from).to_vec());
        Grid { rows: headings.into_iter().chain(rows).collect(), footnotes: Vec::new() }
    }

    pub(super) fn sentences(&self) -> Vec<String> {
        self.findings().map(|(placed, finding)| finding.sentence(&placed.name)).collect()
    }

    /// The marks of the regions, why others have no place, and the notes.
    pub(super) fn remarks(&self) -> Vec<String> {
        let quoted = |placed: &Placed| format!("`{}`", placed.name);
        let marks =
            self.findings().flat_map(|(placed, it)| it.point.marks.iter().map(|mark| (quoted(placed), mark)));
        let marks = remarks(marks).map(|(names, reason)| format!("{names}: {reason}"));
        let unplaced =
            self.regions.iter().filter_map(|placed| Some((quoted(placed), placed.finding.as_ref().err()?)));
        let unplaced = remarks(unplaced).map(|(names, reason)| format!("no place for {names}: {reason}"));
        marks.chain(unplaced).chain(self.notes.iter().cloned()).collect()
    }
}

/// Only the first row has what does not depend on the level.
#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "the time was an integer")]
fn rows(placed: &Placed, finding: &Finding) -> Vec<Vec<String>> {
    let point = &finding.point;
    let letter = placed.letter.map(String::from).unwrap_or_default();
    let time = duration(point.nanoseconds as u64);
    let mut before = [letter, placed.name.clone(), time, figure(point.gflops())];
    let mut after = match finding.position() {
        Position::Above => ["?".into(), "?".into()],
        _ => [finding.roof.to_string(), percent(finding.share)],
    };
    let rows = point.bytes.iter().map(|(&level, bytes)| {
        let origin = if bytes.origin == Origin::Declared { "declared" } else { "counted" };
        let intensity = point.intensity(level).map(figure).unwrap_or_default();
        let own = [level.to_string(), intensity, figure(bytes.total / point.nanoseconds), origin.into()];
        [&std::mem::take(&mut before)[..], &own, &std::mem::take(&mut after)].concat()
    });
    rows.collect()
}

/// Each reason once, with the names that it holds for.
fn remarks<'a>(
    all: impl Iterator<Item = (String, &'a Reason)>,
) -> impl Iterator<Item = (String, &'a Reason)> {
    let mut names = IndexMap::<_, Vec<_>>::new();
    all.for_each(|(name, reason)| names.entry(reason).or_default().push(name));
    names.into_iter().map(|(reason, names)| match names.split_at_checked(MOST_NAMES) {
        Some((first, rest @ [_, _, ..])) => (format!("{} and {} more", first.join(", "), rest.len()), reason),
        _ => (names.join(", "), reason),
    })
}

fn size(bytes: usize) -> String {
    if bytes < 10 << 20 { format!("{} KiB", bytes >> 10) } else { format!("{} MiB", bytes >> 20) }
}
