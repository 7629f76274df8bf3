//! What the reader must know of an overview's figures. Each thing is said once, for all the regions that it affects.

use indexmap::{IndexMap, IndexSet};

use super::figures::{Figure, Kind};
use super::rows::Row;
use super::{choice, listed};
use crate::names::UNCORE_TIME;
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
    let is_expected = choice::is_missed(report);
    let is_missed = |name: &str| if are_chosen { is_shown(name) } else { is_expected(name) };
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
    let mut others = Vec::from_iter(absences.sentences("Absent", rows));
    // A ratio of the overview's own is in no result, so none has a reason for its absence.
    for figure in figures.iter().filter(|it| matches!(it.kind, Kind::Headline(_)) && !it.is_in_any(rows)) {
        if !absences.0.values().flat_map(IndexMap::keys).any(|name| figure.rests_on(name)) {
            others.extend(
                figure.events().map(|events| format!("Absent: {}: it needs -e {events}", figure.name)),
            );
        }
    }
    others.extend(scopes(rows, figures));
    others.extend(notes(report));
    Remarks { doubted, doubts, others }
}

/// Notes that say the same of several events, as `EVENT: TEXT`, become one.
fn notes(report: &Report) -> impl Iterator<Item = String> {
    let is_event = |name| report.regions.iter().any(|region| region.lists(name));
    let mut events: IndexMap<&str, Vec<&str>> = IndexMap::new();
    for note in &report.notes {
        match note.split_once(": ").filter(|&(name, _)| is_event(name)) {
            Some((name, text)) => events.entry(text).or_default().push(name),
            None => _ = events.entry(note).or_default(),
        }
    }
    events.into_iter().map(|(text, names)| match names.is_empty() {
        true => format!("Note: {text}"),
        false => format!("Note: {}: {text}", names.join(", ")),
    })
}

/// Names the figures of a table that cover more than the regions' own threads. In a list, their labels say so.
fn scopes(rows: &[Row<'_>], figures: &[Figure<'_>]) -> Option<String> {
    let mut shared = IndexSet::new();
    for Row { region, .. } in rows.iter().filter(|_| rows.len() > 1) {
        shared
            .extend(region.values.iter().filter_map(|it| Some((&it.name, &it.sharing.as_ref()?.scope[..]))));
        shared.extend(region.energy.iter().map(|energy| (&energy.domain, energy.scope())));
    }
    let mut names: IndexMap<_, Vec<_>> = IndexMap::new();
    for figure in figures {
        if let Some((_, scope)) =
            shared.iter().find(|(name, _)| *name != UNCORE_TIME && figure.rests_on(name))
        {
            names.entry(scope).or_default().push(figure.name.clone());
        }
    }
    let clauses = names.iter().map(|(scope, names)| format!("{scope} for {}", listed(names, usize::MAX)));
    (!names.is_empty()).then(|| format!("Scope: {}", Vec::from_iter(clauses).join("; ")))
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

/// The regions of the rows at `places`, unless that is all of them. Rows may share a name, as in each point of a
/// sweep. That name then serves only if they are all meant.
fn named(rows: &[Row<'_>], places: &[usize]) -> Option<String> {
    let short = |at: usize| rows[at].name.trim_start();
    let meant = IndexSet::<_>::from_iter(places.iter().copied());
    let others = IndexSet::<_>::from_iter((0..rows.len()).filter(|at| !meant.contains(at)).map(short));
    let name = |&at: &usize| match others.contains(short(at)) {
        true => format!("`{}`", rows[at].region.title()),
        false => format!("`{}`", short(at)),
    };
    let names = Vec::from_iter(IndexSet::<_>::from_iter(places.iter().map(name)));
    (!others.is_empty()).then(|| listed(&names, MOST_NAMED))
}
