//! From a LIKWID group file to a table with that group. Its events keep LIKWID's spelling, so they are looked up on
//! the processor that uses the table.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rawpmc_model::events::format::FORMAT;
use rawpmc_model::events::likwid::in_place_of;
use rawpmc_model::events::syntax::is_valid_name;
use rawpmc_model::expr::Expr;
use toml::Value;

use super::{ImportOptions, Imported};

const OPERATORS: [char; 7] = ['+', '-', '*', '/', '(', ')', ','];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Section {
    None,
    Events,
    Metrics,
}

#[derive(Default)]
struct Group<'a> {
    description: &'a str,
    /// For each counter in upper case, its event as `-e` takes it. `None` if it is left out.
    counters: BTreeMap<String, Option<String>>,
    events: Vec<String>,
    /// Each metric's line, title and formula.
    metrics: Vec<(usize, String, &'a str)>,
    notes: Vec<String>,
}

/// Whether `text` is meant as a group file, and not as a vendor's JSON.
pub(super) fn is_group(text: &str) -> bool {
    lines(text).any(|(_, line)| ["EVENTSET", "METRICS"].iter().any(|it| it.eq_ignore_ascii_case(line)))
}

/// The lines that say something, with their numbers.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').split(['\n', '\r']).map(str::trim));
    lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
}

pub(super) fn import(path: &Path, text: &str, options: &ImportOptions<'_>) -> Result<Imported> {
    let text = text.replace("\r\n", "\n");
    let place = |line: usize| format!("{}:{line}", path.display());
    let mut group = Group::read(&text, &place)?;
    let name = group_name(path);
    let mut metrics = Vec::<(String, String)>::new();
    for (line, title, formula) in std::mem::take(&mut group.metrics) {
        let Some(formula) = group.formula(&title, formula).with_context(|| place(line))? else { continue };
        let (label, unit) =
            title.strip_suffix(']').and_then(|it| it.rsplit_once('[')).unwrap_or((&title, ""));
        let mut key = format!("{name}.{}", slug(&title));
        if metrics.iter().any(|(known, _)| *known == key) {
            key += &format!("-{}", metrics.len() + 1);
        }
        let [label, unit, formula] = [label.trim(), unit, &formula].map(Value::from);
        metrics.push((key, format!("{{ label = {label}, unit = {unit}, formula = {formula} }}")));
    }
    let file_name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut lines = vec![
        "# Written by `rawpmc import`, from a group of LIKWID's.".into(),
        format!("format = {FORMAT}"),
        format!("source = {}", Value::from(options.source.unwrap_or(&file_name))),
    ];
    lines.extend(
        (!options.models.is_empty()).then(|| format!("models = {}", Value::from(options.models.to_vec()))),
    );
    lines.push("\n[metrics]".into());
    lines.extend(metrics.iter().map(|(key, fields)| format!("{} = {fields}", Value::from(&key[..]))));
    lines.push(format!("\n[groups.{}]", Value::from(&name[..])));
    lines.extend(
        options.with_descriptions.then(|| format!("description = {}", Value::from(group.description))),
    );
    lines.push(format!("events = {}", Value::from(group.events)));
    lines.push(format!("metrics = {}", Value::from(Vec::from_iter(metrics.into_iter().map(|(key, _)| key)))));
    group.notes.push(format!("count it with --table FILE -g {name}; it replaces any group of that name"));
    Ok(Imported { text: lines.join("\n") + "\n", notes: group.notes })
}

fn group_name(path: &Path) -> String {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    stem.replace(|it: char| !it.is_ascii_alphanumeric() && it != '_', "-")
}

/// `l2-bandwidth-mbytes-s`, of `L2 bandwidth [MBytes/s]`.
fn slug(title: &str) -> String {
    let words = title.split(|it: char| !it.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    Vec::from_iter(words).join("-").to_ascii_lowercase()
}

impl<'a> Group<'a> {
    fn read(text: &'a str, place: &dyn Fn(usize) -> String) -> Result<Self> {
        let (mut group, mut section) = (Self::default(), Section::None);
        for (number, line) in lines(text) {
            let (first, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
            match (&first.to_ascii_uppercase()[..], rest.trim(), section) {
                ("EVENTSET", "", _) => section = Section::Events,
                ("METRICS", "", _) => section = Section::Metrics,
                ("LONG", "", _) => break,
                ("REQUIRE_NOHT", "", _) => {}
                ("SHORT", words, Section::None) => group.description = words,
                ("SHORT", words, _) if first == "SHORT" => group.description = words,
                (_, _, Section::None) => {}
                (_, event, Section::Events) => {
                    group.add_event(first, event).with_context(|| place(number))?
                }
                (_, _, Section::Metrics) => group.add_metric(number, line).with_context(|| place(number))?,
            }
        }
        let hints = group.notes.join("\n  ");
        ensure!(!group.counters.is_empty(), "{}: no event follows a line `EVENTSET`", place(1));
        ensure!(!group.events.is_empty(), "{}: none of its events is a core's\n  {hints}", place(1));
        Ok(group)
    }

    /// `given` is a counter and its options: `PMC0:EDGEDETECT`.
    fn add_event(&mut self, given: &str, event: &str) -> Result<()> {
        let (text, counter) = (format!("{event}:{given}"), counter_of(given));
        let is_counter = counter.contains(|it: char| it.is_ascii_digit())
            || counter.ends_with("FIX")
            || counter.ends_with("PERF");
        ensure!(
            !event.is_empty() && is_valid_name(&text) && is_counter && !counter.contains('_'),
            "this is not a counter and then an event\n  try: a line such as `PMC0 L1D_REPLACEMENT`"
        );
        let instead = in_place_of(event, &counter);
        let counted = instead.is_none().then(|| text.clone());
        self.events.extend(counted.clone());
        ensure!(self.counters.insert(counter.clone(), counted).is_none(), "{counter} is given two events");
        let note = |cure| format!("what is counted outside a core's counters is left out; try: {cure}");
        self.notes.extend(instead.map(note).filter(|note| !self.notes.contains(note)));
        Ok(())
    }

    /// As in LIKWID, the formula is the last word.
    fn add_metric(&mut self, number: usize, line: &'a str) -> Result<()> {
        let words = Vec::from_iter(line.split_whitespace());
        let (title, formula) = match words.split_last() {
            Some((formula, title @ [.., last]))
                if !last.ends_with(['+', '-', '*', '/', '('])
                    && !formula.starts_with(['+', '*', '/', ')']) =>
            {
                (title.join(" "), *formula)
            }
            _ => bail!(
                "this is not a title and then a formula\n  try: a formula with no spaces, as in `CPI FIXC1/FIXC0`"
            ),
        };
        self.metrics.push((number, title, formula));
        Ok(())
    }

    /// `formula` in a table's notation. `None`, with a note, if it needs what a table's group cannot have.
    fn formula(&mut self, title: &str, formula: &str) -> Result<Option<String>> {
        let (mut words, mut rest) = (Vec::new(), formula);
        while let Some(first) = rest.chars().next() {
            let (word, after) = rest.split_at(word_length(rest));
            let operand = match &word.to_ascii_uppercase()[..] {
                _ if OPERATORS.contains(&first) || word.parse::<f64>().is_ok_and(f64::is_finite) => {
                    Some(word.into())
                }
                "MIN" | "MAX" => Some(word.to_ascii_lowercase()),
                "TIME" => Some("(time / 1e9)".into()),
                "INVERSECLOCK" => Some("(time / 1e9 / tsc)".into()),
                _ => self
                    .counters
                    .get(&counter_of(word))
                    .cloned()
                    .flatten()
                    .map(|event| format!("{{{event}}}")),
            };
            let Some(operand) = operand else {
                self.notes.push(format!(
                    "the metric `{title}` is left out, since `{word}` is none of the counters that are kept"
                ));
                return Ok(None);
            };
            words.push(operand);
            rest = after;
        }
        let text = words.join(" ").replace("( ", "(").replace(" )", ")").replace(" ,", ",");
        match Expr::parse(&text) {
            Ok(_) => Ok(Some(text)),
            Err(expected) => bail!("the formula `{formula}` lacks {expected}"),
        }
    }
}

fn counter_of(given: &str) -> String {
    given.split(':').next().unwrap_or_default().to_ascii_uppercase()
}

/// The length of the operator, number or name that `text` begins with. A sign is part of a number's exponent.
fn word_length(text: &str) -> usize {
    let is_number = text.starts_with(|first: char| first.is_ascii_digit() || first == '.');
    let ends = |&(at, character): &(usize, char)| match character {
        '+' | '-' if is_number && text[..at].ends_with(['e', 'E']) => false,
        _ => OPERATORS.contains(&character) || matches!(character, '^' | '%'),
    };
    text.char_indices().find(ends).map_or(text.len(), |(at, _)| at.max(1))
}
