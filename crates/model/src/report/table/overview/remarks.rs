//! What the reader must know of an overview's figures. Each thing is said once, for all the regions that it affects.

use indexmap::{IndexMap, IndexSet};

use super::figures::{FIXED_EVENTS, Figure, has_default_events, is_implied};
use super::listed;
use super::rows::Row;
use crate::names::answers_to;
use crate::reason::{Code, Reason};
use crate::report::{Doubt, Report};

/// How many regions a sentence names.
const MOST_NAMED: usize = 4;

pub(super) struct Remarks {
    /// For each row, whether one of the `doubts` is about its verdicts.
    pub doubted: Vec<bool>,
    /// The sentences on figures that may be wrong.
    pub doubts: Vec<String>,
    /// What is absent, and the notes.
    pub others: Vec<String>,
}

/// `are_chosen` says that the user named the `figures`, and so wants to hear of no others.
pub(super) fn of(report: &Report, rows: &[Row<'_>], figures: &[Figure<'_>], are_chosen: bool) -> Remarks {
    let is_shown = |name: &str| figures.iter().any(|figure| figure.rests_on(name));
    let is_default = has_default_events(report);
    let is_missed = |name: &str| match name {
        _ if are_chosen => is_shown(name),
        _ if is_default => !is_implied(name) || FIXED_EVENTS[..2].contains(&name),
        _ if FIXED_EVENTS.contains(&name) => {
            let operands = report.formulas.iter().flat_map(|formula| formula.expression.names());
            operands.chain(report.named_events.iter().map(|it| &it[..])).any(|it| answers_to(name, it))
        }
        _ => true,
    };
    let mut verdicts: IndexMap<Doubt, Vec<usize>> = IndexMap::new();
    let (mut marks, mut absences) = (Findings::default(), Findings::default());
    for (at, Row { region, .. }) in rows.iter().enumerate() {
        report.doubt(region).into_iter().for_each(|doubt| verdicts.entry(doubt).or_default().push(at));
        let values = region.values.iter().map(|value| (&value.name, value.marks()));
        for (name, own) in values.chain(region.energy.iter().map(|it| (&it.domain, &it.marks[..]))) {
            own.iter().filter(|_| is_shown(name)).for_each(|mark| marks.add(mark, name, at));
        }
        // The sentence on its verdict says why an invalid region has nothing.
        for absent in report.absent(region).iter().filter(|it| !region.is_invalid() && is_missed(&it.name)) {
            if absent.reason.code != Code::Invalid || report.doubt(region).is_none() {
                absences.add(&absent.reason, &absent.name, at);
            }
        }
    }
    let mut doubted = vec![false; rows.len()];
    verdicts.values().flatten().for_each(|&at| doubted[at] = true);
    let sentence = |(doubt, places): (&Doubt, &Vec<usize>)| match rows.len() {
        1 => doubt.sentence(""),
        _ => format!(
            "* {}",
            doubt.sentence(&format!(" of {}", named(rows, places).unwrap_or("all regions".into())))
        ),
    };
    let doubts = verdicts.iter().map(sentence).chain(marks.sentences("Doubtful", rows)).collect();
    let energy =
        rows.iter().flat_map(|row| &row.region.energy).filter(|it| rows.len() > 1 && is_shown(&it.domain));
    let scopes = IndexSet::<_>::from_iter(energy.map(|it| format!("{} is the {}", it.domain, it.scope())));
    let scopes =
        (!scopes.is_empty()).then(|| format!("Energy: {}.", listed(&Vec::from_iter(scopes), usize::MAX)));
    let notes = report.notes.iter().map(|note| format!("Note: {note}"));
    Remarks {
        doubted,
        doubts,
        others: absences.sentences("Absent", rows).chain(scopes).chain(notes).collect(),
    }
}

/// For each reason, the figures and the rows that it applies to.
#[derive(Default)]
struct Findings(IndexMap<Reason, IndexMap<String, Vec<usize>>>);

impl Findings {
    fn add(&mut self, reason: &Reason, name: &str, row: usize) {
        self.0.entry(reason.clone()).or_default().entry(name.into()).or_default().push(row);
    }

    fn sentences(&self, word: &str, rows: &[Row<'_>]) -> impl Iterator<Item = String> {
        let mut groups: IndexMap<_, Vec<&str>> = IndexMap::new();
        for (reason, figures) in &self.0 {
            figures.iter().for_each(|(name, places)| groups.entry((reason, places)).or_default().push(name));
        }
        groups.into_iter().map(move |((reason, places), names)| {
            let place = named(rows, places).map(|regions| format!(" in {regions}")).unwrap_or_default();
            format!("{word}{place}: {}: {reason}", names.join(", "))
        })
    }
}

/// The regions of the rows at `places`, unless that is all of them.
fn named(rows: &[Row<'_>], places: &[usize]) -> Option<String> {
    let names = Vec::from_iter(places.iter().map(|&at| format!("`{}`", rows[at].name.trim_start())));
    (places.len() < rows.len()).then(|| listed(&names, MOST_NAMED))
}
