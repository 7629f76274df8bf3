//! The figures that an overview can show.

use indexmap::IndexMap;

use super::rows::Row;
use super::style::Style;
use crate::event::Ring;
use crate::formula::Formula;
use crate::names::{INSTRUCTIONS, TIME, TOTAL, TSC, UNCORE_TIME, answers_to, find_named};
use crate::report::{Backend, Region, Report, Scope, TopDown, Value, Verdict};
use crate::text::{duration, percent};

/// The counts that are nanoseconds.
const DURATIONS: [&str; 4] = [TIME, "task-clock", "cpu-clock", UNCORE_TIME];
const CYCLES_PER_WALL_TIME: &str = "cycles / time";
/// The clock rates that are too low if their time has some in which the cycles were not counted.
const CYCLES_PER_TIME: [&str; 3] = ["cycles / task-clock", "cycles / cpu-clock", CYCLES_PER_WALL_TIME];
/// How the label of a count ends if it is of user mode only.
const USER_MODE: &str = " (user)";
/// What stands before a figure that may be too low.
pub(super) const AT_LEAST: char = '≥';

/// A ratio that needs no group: its name, heading, label and unit, and its formulas, the best first.
type Headline = ([&'static str; 4], &'static [&'static str]);

const HEADLINES: [Headline; 4] = [
    (["cpus", "CPUs", "CPUs Used", ""], &["task-clock / time", "cpu-clock / time"]),
    (
        ["ghz", "GHz", "GHz", ""],
        &["cycles / ref-cycles * tsc / time", CYCLES_PER_TIME[0], CYCLES_PER_TIME[1], CYCLES_PER_TIME[2]],
    ),
    (["ipc", "IPC", "IPC", ""], &["instructions / cycles"]),
    (["branch-miss-rate", "Branch Misses", "Branch Miss Rate", "%"], &["100 * branch-misses / branches"]),
];

#[derive(Clone)]
pub(super) struct Figure<'a> {
    /// What `--columns` calls it.
    pub name: String,
    /// What stands above it in a table, and before it in a list.
    pub heading: String,
    pub label: String,
    pub kind: Kind,
    report: &'a Report,
}

#[derive(Clone, PartialEq)]
pub(super) enum Kind {
    Calls,
    /// How the time varies from run to run.
    Spread,
    Share,
    Threads,
    Imbalance,
    /// A report that has only the formulas of one of [`HEADLINES`].
    Headline(Box<Report>),
    Metric,
    Bottleneck,
    Joules,
    Watts(String),
    /// An event, or the time.
    Value,
}

pub(super) struct Cell {
    pub text: String,
    pub estimated: bool,
    /// How it varies from run to run, or nothing.
    pub spread: String,
}

impl Report {
    /// Its formulas, less the `ghz` of the group `ipc`. That divides by the wall time, so it is no clock rate for
    /// work that sleeps or has several threads, and the headline takes its place.
    fn own_formulas(&self) -> impl Iterator<Item = &Formula> {
        self.formulas.iter().filter(|it| it.name != "ghz" || it.expression != CYCLES_PER_WALL_TIME.into())
    }

    /// Whether the ratio `name` of [`HEADLINES`] is to be worked out. A simulation has no time and no real predictor.
    fn needs_headline(&self, name: &str) -> bool {
        self.backend != Backend::Simulated && self.own_formulas().all(|formula| formula.name != name)
    }

    /// What a plot shows beside the counts: the [headlines](Self::headlines), and then the metrics.
    pub fn plotted_formulas(&self) -> Vec<Formula> {
        self.headlines().into_iter().chain(self.own_formulas().cloned()).collect()
    }

    /// The formulas of the ratios that need no group, as far as they are right for a whole command and it has none
    /// of that name. Of several with one name, the best comes first.
    pub fn headlines(&self) -> Vec<Formula> {
        let is_right = |text: &&&str| {
            !CYCLES_PER_TIME.contains(text) || self.ring == Ring::All && **text != CYCLES_PER_WALL_TIME
        };
        let lacking = HEADLINES.iter().filter(|([name, ..], _)| self.needs_headline(name));
        let formulas = lacking.flat_map(|&([name, _, label, unit], texts)| {
            texts.iter().filter(is_right).map(move |&text| Formula {
                name: name.into(),
                label: label.into(),
                unit: unit.into(),
                expression: text.into(),
                ..Formula::default()
            })
        });
        formulas.collect()
    }
}

/// Every figure that `report` has or lacks for a reason, in the order of showing.
pub(super) fn all(report: &Report) -> Vec<Figure<'_>> {
    let mut all = IndexMap::new();
    let mut add = |name: &str, heading: &str, label: &str, kind| {
        let new = || Figure { name: name.into(), heading: heading.into(), label: label.into(), kind, report };
        all.entry(name.to_owned()).or_insert_with(new);
    };
    for (label, kind) in [
        ("Calls", Kind::Calls),
        ("Time", Kind::Value),
        ("Spread", Kind::Spread),
        ("Bottleneck", Kind::Bottleneck),
        ("Share", Kind::Share),
        ("Threads", Kind::Threads),
        ("Imbalance", Kind::Imbalance),
    ] {
        add(&label.to_lowercase(), label, label, kind);
    }
    let ring = if has_other_ring(report) { format!(" ({})", report.ring) } else { String::new() };
    for ([name, heading, label, unit], formulas) in HEADLINES {
        let [heading, label] =
            [heading, label].map(|text| format!("{text}{}", if name == "ipc" { &ring[..] } else { "" }));
        let formula = |&text: &&str| Formula {
            name: text.into(),
            unit: unit.into(),
            expression: text.into(),
            ..Formula::default()
        };
        let own = Report {
            formulas: formulas.iter().map(formula).collect(),
            ..Report::new(report.backend, report.ring)
        };
        if report.needs_headline(name) {
            add(name, &heading, &label, Kind::Headline(Box::new(own)));
        }
    }
    for Formula { name, label, .. } in report.own_formulas() {
        add(name, name, if label.is_empty() { name } else { label }, Kind::Metric);
    }
    for energy in report.regions.iter().flat_map(|region| &region.energy) {
        let (domain, scope, watts) = (&energy.domain, energy.scope(), format!("{}-watts", energy.domain));
        add(domain, domain, &format!("Energy: {domain} ({scope})"), Kind::Joules);
        add(&watts, &watts, &format!("Power: {domain}"), Kind::Watts(domain.clone()));
    }
    for value in report.regions.iter().flat_map(|region| &region.values) {
        // A name with terms is long, and its label is what the user called it.
        let heading = if value.name.contains("name=") { value.shown_name() } else { &value.name };
        let mark = match () {
            () if report.is_modelled(&value.name) => " (modelled)",
            () if lacks_kernel_mode(value) => USER_MODE,
            () => "",
        };
        add(&value.name, &format!("{heading}{mark}"), value.shown_name(), Kind::Value);
    }
    for absent in report.regions.iter().flat_map(|region| &region.unavailable) {
        add(&absent.name, &absent.name, &absent.name, Kind::Value);
    }
    all.into_values().collect()
}

/// Whether only its label tells that `value` is of user mode, as for page faults that are counted without privilege.
fn lacks_kernel_mode(value: &Value) -> bool {
    value.label.ends_with(USER_MODE) && !value.name.contains([':', '/'])
}

/// Whether cycles or instructions were also counted in another ring than that of the ratios, as by `cycles:k`.
fn has_other_ring(report: &Report) -> bool {
    let is_operand = |word| [INSTRUCTIONS, "cycles", "cpu-cycles"].contains(&word);
    report.regions.iter().flat_map(|region| &region.values).any(|value| {
        value.ring.is_some_and(|ring| ring != report.ring) && value.name.split([':', '/']).any(is_operand)
    })
}

pub(super) fn find<'f, 'a>(all: &'f [Figure<'a>], name: &str) -> Option<&'f Figure<'a>> {
    find_named(all, name.trim(), |&figure| (&figure.name, &figure.label))
}

impl Figure<'_> {
    pub fn is_count(&self) -> bool {
        self.kind == Kind::Value && self.name != TIME
    }

    pub fn is_a_mean_of_runs(&self) -> bool {
        matches!(self.kind, Kind::Headline(_) | Kind::Metric | Kind::Joules)
    }

    /// Whether it shows `name`, or is computed from it.
    pub fn rests_on(&self, name: &str) -> bool {
        let formula = match &self.kind {
            Kind::Headline(own) => own.formulas.first(),
            Kind::Metric => Formula::find(&self.report.formulas, &self.name),
            Kind::Watts(domain) => return domain == name,
            _ => None,
        };
        self.name == name || formula.is_some_and(|it| it.expression.names().any(|it| answers_to(name, it)))
    }

    /// The events of its best formula, as a list for `-e`, if it is one of [`HEADLINES`].
    pub fn events(&self) -> Option<String> {
        let Kind::Headline(own) = &self.kind else { return None };
        let events = own.formulas.first()?.expression.names().filter(|name| ![TIME, TSC].contains(name));
        Some(Vec::from_iter(events).join(","))
    }

    pub fn is_in_any(&self, rows: &[Row<'_>]) -> bool {
        rows.iter().any(|row| self.cell(row, Style::default(), true).is_some())
    }

    /// `None` if `row` lacks the figure. A table needs it `short`.
    pub fn cell(&self, row: &Row<'_>, style: Style, short: bool) -> Option<Cell> {
        let region = row.region;
        let mut cell = Cell { text: String::new(), estimated: false, spread: String::new() };
        cell.text = match &self.kind {
            Kind::Calls => style.count(row.calls(), false),
            Kind::Spread => spread(&row.over_runs(region.value(TIME)?))?,
            Kind::Share => percent(row.share?),
            Kind::Threads => {
                // A thread counts once for each run.
                let runs = if row.is_per_run() { row.divisor() } else { self.report.runs.max(1) as f64 };
                format!("{:.0}", region.value(TIME)?.across_threads.as_ref()?.results as f64 / runs)
            }
            Kind::Imbalance if row.is_per_run() => style.quantity(row.median_imbalance()?, ""),
            Kind::Imbalance if self.report.runs > 1 => return None,
            Kind::Imbalance => style.quantity(region.imbalance_in_one_run()?, ""),
            Kind::Headline(own) => {
                // The wall time of several threads is no measure of their cycles.
                let has_one_clock =
                    region.scope != Scope::Process && region.name != TOTAL && !self.report.is_point(region);
                let suits = |formula: &&Formula| has_one_clock || formula.name != CYCLES_PER_WALL_TIME;
                let metric = own.formulas.iter().filter(suits).find_map(|it| own.metric(region, &it.name))?;
                let is_too_low = self.has_uncounted_time(region, &metric.formula.name);
                cell.estimated = metric.estimated;
                let number = match &metric.formula.unit[..] {
                    "" => format!("{:.2}", metric.value),
                    unit => style.quantity(metric.value, unit),
                };
                if is_too_low { format!("{AT_LEAST}{number}") } else { number }
            }
            Kind::Metric => {
                let metric = self.report.metric_per(region, &self.name, row.divisor())?;
                cell.estimated = metric.estimated;
                style.quantity(metric.value, &metric.formula.unit)
            }
            Kind::Bottleneck if self.report.metric_tree.is_some() => {
                self.report.explanation(region)?.path().pop()?.into()
            }
            Kind::Bottleneck => TopDown::of(&self.report.metrics(region))?.bottleneck?.into(),
            Kind::Joules => style.quantity(row.joules(&self.name)?, "J"),
            Kind::Watts(domain) => style.quantity(region.domain(domain)?.watts, "W"),
            Kind::Value => {
                let value = region.value(&self.name)?;
                let runs = row.over_runs(value);
                (cell.estimated, cell.spread) = (value.estimated, spread(&runs).unwrap_or_default());
                match DURATIONS.contains(&&*self.name) && (self.name == TIME || short && style.is_terminal) {
                    true => duration(runs.median),
                    false => style.count(runs.median, short),
                }
            }
        };
        Some(cell)
    }

    /// Whether `formula` divides the cycles by a time that has the other ring in it, or a wait for the CPU.
    fn has_uncounted_time(&self, region: &Region, formula: &str) -> bool {
        CYCLES_PER_TIME.contains(&formula) && self.report.ring != Ring::All
            || formula == CYCLES_PER_WALL_TIME && region.calls_with(Verdict::Clean) < region.calls
    }
}

fn spread(runs: &Value) -> Option<String> {
    Some(format!("±{}", percent(runs.spread()?)))
}
