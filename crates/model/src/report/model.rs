//! The one result model, of which every output is a function.

use std::fmt;
use std::str::FromStr;

use rawpmc_read::sys::tsc::nanoseconds;

use super::machine::Machine;
use super::metric_tree::MetricTree;
use super::passes::{Pass, Totals};
use super::period::Period;
use super::point::Point;
use super::revision::Revision;
use super::runs::{Origin, Run};
use super::value::Value;
use super::verdict::{Verdict, Verdicts};
use crate::error::{Error, Result};
use crate::event::{Absent, Ring, Selection};
use crate::formula::Formula;
use crate::names::{TIME, TSC, find_named};
use crate::reason::{Code, Reason, joined};

/// Where counts come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// Counters that `rawpmc setup` programmed: everything on one CPU.
    Raw,
    /// The kernel's `perf_event_open`: the counters follow the thread.
    Perf,
    /// No counters: time, page faults and context switches.
    Clock,
    /// Callgrind, under `rawpmc run --simulate`: exact and modelled counts, and no time.
    Simulated,
}

impl Backend {
    /// `raw`, `perf`, `clock` or `simulated`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Raw => "raw",
            Self::Perf => "perf",
            Self::Clock => "clock",
            Self::Simulated => "simulated",
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Backend {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        [Self::Raw, Self::Perf, Self::Clock, Self::Simulated]
            .into_iter()
            .find(|backend| backend.name().eq_ignore_ascii_case(text.trim()))
            .ok_or_else(|| {
                Error::invalid(format_args!("`{text}` is not a back end")).with_cure("raw, perf or clock")
            })
    }
}

/// Results, ready to print or save. `Display` gives the table for people, with no final newline.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    /// Where the counts come from.
    pub backend: Backend,
    /// The ring of events that have no suffix.
    pub ring: Ring,
    /// Where it was measured. `None` stands for this machine, which is described only on saving.
    pub machine: Option<Machine>,
    /// The command line that was measured, if the results are a whole command's.
    pub command: Option<String>,
    /// Its label and its commit.
    pub revision: Revision,
    /// How many runs of the program the results add up. The processes of one job make one run.
    pub runs: u64,
    /// How often `rawpmc` executed the command for these results, with all passes and warm-ups.
    pub executions: Option<u64>,
    /// Whether the total was counted for only a part of the time. Its named regions were counted throughout.
    pub is_gated: bool,
    /// Whether `--region` has left regions out.
    pub is_narrowed: bool,
    /// Whether the calls are the iterations of a benchmark. It chose their number, and knows only their mean.
    pub is_benchmark: bool,
    /// The measurements that `rawpmc report` merged into it.
    pub merged_from: Vec<Origin>,
    /// Why a better back end was not used, errata, and the like.
    pub notes: Vec<String>,
    /// The events that the user of `rawpmc run` named. The others were counted for a metric, or by default.
    pub named_events: Vec<String>,
    /// The derived metrics.
    pub formulas: Vec<Formula>,
    /// The top-down tree that some of those metrics form, in a result of `explain`.
    pub metric_tree: Option<MetricTree>,
    /// The points, in a result of `run -L`.
    pub sweep: Vec<Point>,
    /// Each parent comes before its children.
    pub regions: Vec<Region>,
    /// How the first region's figures came about over time, in a result of `run -I`.
    pub timeline: Vec<Period>,
}

impl Report {
    /// A report of one run, with no region yet.
    pub fn new(backend: Backend, ring: Ring) -> Self {
        Self {
            backend,
            ring,
            machine: None,
            command: None,
            revision: Revision::default(),
            runs: 1,
            executions: None,
            is_gated: false,
            is_narrowed: false,
            is_benchmark: false,
            merged_from: Vec::new(),
            notes: Vec::new(),
            named_events: Vec::new(),
            formulas: Vec::new(),
            metric_tree: None,
            sweep: Vec::new(),
            regions: Vec::new(),
            timeline: Vec::new(),
        }
    }

    /// A report with the selection's formulas and notes, and no region yet.
    pub fn of_selection(backend: Backend, ring: Ring, selection: &Selection) -> Self {
        Self {
            notes: selection.notes.clone(),
            formulas: selection.formulas.clone(),
            ..Self::new(backend, ring)
        }
    }
}

/// The threads that a [`Region`] covers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Scope {
    /// All that ran it. The report has no part for a single thread.
    #[default]
    Whole,
    /// All that ran it. The report also has each thread's part, so the two must never be added up.
    SumOfThreads,
    /// The thread with this name or number.
    Thread(String),
    /// Every thread of the process during each call, whether it entered the region or not.
    Process,
}

/// All calls of one region, on one thread or merged.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Region {
    /// The name that the user gave it.
    pub name: String,
    /// The names of the regions around it, outermost first.
    pub parents: Vec<String>,
    /// Which threads made the calls.
    pub scope: Scope,
    /// The CPU, if it is known to be one.
    pub cpu: Option<usize>,
    /// How often it ran, whatever the verdict.
    pub calls: u64,
    /// How many calls had each verdict.
    pub verdicts: Verdicts,
    /// Why calls were not clean, and what the counts leave out.
    pub reasons: Vec<Reason>,
    /// The events in the order asked for, then [`TIME`] and [`TSC`].
    pub values: Vec<Value>,
    /// Energy by domain.
    pub energy: Vec<Energy>,
    /// Events and domains that have no value.
    pub unavailable: Vec<Absent>,
    /// Its totals in each pass, where there were several. `values` has each event from its first valid pass.
    pub passes: Vec<Pass>,
    /// Its totals in each run that called it, where the result has several and they are known.
    pub runs: Vec<Run>,
}

impl Region {
    /// One call, with no values yet.
    pub fn single(name: &str, verdict: Verdict, reason: Option<Reason>) -> Self {
        let (verdicts, reasons) = (Verdicts::from_iter([(verdict, 1)]), Vec::from_iter(reason));
        Self { name: name.into(), calls: 1, verdicts, reasons, ..Self::default() }
    }

    /// Adds the time and the ticks of the TSC, with and without the cost of reading removed.
    pub fn push_times(&mut self, ticks: u64, uncorrected: u64) {
        self.values.push(Value::single(TIME, "Time (ns)", nanoseconds(ticks), nanoseconds(uncorrected)));
        self.values.push(Value::single(TSC, "TSC Ticks", ticks, uncorrected));
    }

    /// Adds `values` after its other events, and before the time.
    pub fn add_events(&mut self, values: Vec<Value>) {
        let end = self.events().count();
        self.values.splice(end..end, values);
    }

    /// The name of its thread, if it is one thread's part.
    pub fn thread(&self) -> Option<&str> {
        if let Scope::Thread(name) = &self.scope { Some(name) } else { None }
    }

    /// The value that `name` stands for. Another's label or spelling does not stand in for an absent event.
    pub fn value(&self, name: &str) -> Option<&Value> {
        find_named(&self.values, name, |&value| (&value.name, &value.label))
            .filter(|value| value.name == name || self.unavailable.iter().all(|absent| absent.name != name))
    }

    /// The value of the first of `names` that it has.
    pub fn first_of(&self, names: &[&str]) -> Option<&Value> {
        names.iter().find_map(|name| self.value(name))
    }

    /// The energy of `domain`, in any letter case.
    pub fn domain(&self, domain: &str) -> Option<&Energy> {
        find_named(&self.energy, domain, |&energy| (&energy.domain, ""))
    }

    /// The reason for which `name` has no value, if one was given.
    pub fn why_absent(&self, name: &str) -> Option<&Reason> {
        Some(&Absent::find(&self.unavailable, name)?.reason)
    }

    /// The names of its values, its energy domains, and those that are absent.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let values = self.values.iter().map(|value| &value.name[..]);
        let domains = self.energy.iter().map(|energy| &energy.domain[..]);
        values.chain(domains).chain(self.unavailable.iter().map(|absent| &absent.name[..]))
    }

    /// Whether `name` stands for one of its values, or for something that is absent from it.
    pub fn lists(&self, name: &str) -> bool {
        find_named(self.names(), name, |&own| (own, "")).is_some()
    }

    /// The values other than [`TIME`] and [`TSC`].
    pub fn events(&self) -> impl Iterator<Item = &Value> {
        self.values.iter().filter(|value| value.name != TIME && value.name != TSC)
    }

    /// The total of each value.
    pub(super) fn totals(&self) -> Totals {
        self.values.iter().map(|value| (value.name.clone(), value.total)).collect()
    }

    /// The time of its longest thread, or else process, over the mean. In a sum of runs, noise would pass for that.
    pub(super) fn imbalance_in_one_run(&self) -> Option<f64> {
        let time = self.value(TIME)?;
        let processes = time.across.as_ref().filter(|across| across.results > 1);
        time.across_threads.as_deref().or(processes)?.imbalance(time.total)
    }

    /// Its values, as those of one pass.
    pub(super) fn as_pass(&self) -> Pass {
        Pass { totals: self.totals(), estimated: self.values.iter().any(|value| value.estimated) }
    }

    /// Whether it is known that no other task ran while its thread was switched out. A file of the first
    /// release does not say who ran meanwhile.
    pub fn switched_to_no_other_task(&self) -> bool {
        let has = |code| self.reasons.iter().any(|reason| reason.code == code);
        has(Code::Switched) && !has(Code::SharedCpu) && !has(Code::Unknown)
    }

    /// How many calls had `verdict`.
    pub fn calls_with(&self, verdict: Verdict) -> u64 {
        self.verdicts[verdict]
    }

    /// Whether it has calls, and all of them are invalid.
    pub fn is_invalid(&self) -> bool {
        self.calls > 0 && self.calls_with(Verdict::Invalid) == self.calls
    }

    /// Makes the verdict of every call no better than `verdict`.
    pub fn downgrade(&mut self, verdict: Verdict, reason: &Reason) {
        self.verdicts = self.verdicts.at_best(verdict);
        if !self.reasons.contains(reason) {
            self.reasons.push(reason.clone());
        }
    }

    /// Makes every call invalid, and drops its values.
    pub fn invalidate(&mut self, reason: &Reason) {
        self.reasons.clear();
        self.passes.clear();
        self.downgrade(Verdict::Invalid, reason);
        let lost = self.values.drain(..).filter(|value| ![TIME, TSC].contains(&&*value.name));
        let absent = |value: Value| Absent::new(&value.name, Code::Invalid.because("the run is invalid"));
        self.unavailable.extend(lost.map(absent));
    }

    /// How many calls were not clean.
    pub fn disturbed(&self) -> u64 {
        self.calls.saturating_sub(self.calls_with(Verdict::Clean))
    }

    /// Whether `name` is its name or its title.
    pub fn is_called(&self, name: &str) -> bool {
        self.name == name || self.title() == name
    }

    /// Its name after those of the regions around it, and its thread: `solve > sort [worker]`.
    pub fn title(&self) -> String {
        let path: String = self.parents.iter().flat_map(|parent| [parent, " > "]).collect();
        match self.thread() {
            Some(thread) => format!("{path}{} [{thread}]", self.name),
            None => path + &self.name,
        }
    }
}

/// One RAPL domain's energy in one region.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Energy {
    /// `package`, `package-1`, `dram` and so on.
    pub domain: String,
    /// The sum over all calls.
    pub joules: f64,
    /// The mean power.
    pub watts: f64,
    /// The power of the idle machine, if it was measured.
    pub idle_watts: Option<f64>,
    /// Why the figure may be wrong: below resolution, a possible wrap, filtering.
    pub marks: Vec<Reason>,
}

impl Energy {
    /// All its marks on one line, if it has any.
    pub fn mark(&self) -> Option<String> {
        (!self.marks.is_empty()).then(|| joined(&self.marks))
    }

    /// What the domain covers, which is always more than the measured thread.
    pub fn scope(&self) -> &'static str {
        match self.domain.split('-').next() {
            Some("core") => "whole core",
            Some("cores") => "cores of the whole package",
            Some("graphics") => "graphics of the whole package",
            Some("dram") => "memory of the whole package",
            Some("platform") => "whole machine",
            _ => "whole package",
        }
    }
}
