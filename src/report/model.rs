//! The one result model, of which every output is a function.

use std::collections::BTreeMap;

use crate::event::{Absent, Ring};
use crate::formula::Formula;

/// The value of every region that holds its wall time in nanoseconds.
pub const TIME: &str = "time";
/// The value that holds a region's length in ticks of the time-stamp counter.
pub const TSC: &str = "tsc";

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
}

/// Whether a sample can be trusted. Later variants are worse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Verdict {
    /// Nothing disturbed it.
    Clean,
    /// The thread left its CPU for a while. `raw` counts then include other tasks' work.
    Switched,
    /// A check could not be made.
    Unchecked,
    /// The counters did not measure this region, so it has no counts.
    Invalid,
}

/// Results, ready to print or save.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Report {
    #[doc(hidden)]
    pub backend: Backend,
    #[doc(hidden)]
    pub ring: Ring,
    /// `None` until it is needed: saving fills it in.
    #[doc(hidden)]
    pub machine: Option<Machine>,
    /// Why a better back end was not used, errata, and the like.
    #[doc(hidden)]
    pub notes: Vec<String>,
    #[doc(hidden)]
    pub formulas: Vec<Formula>,
    /// Each parent comes before its children.
    #[doc(hidden)]
    pub regions: Vec<Region>,
}

impl Report {
    #[doc(hidden)]
    pub fn new(backend: Backend, ring: Ring) -> Self {
        Self { backend, ring, machine: None, notes: Vec::new(), formulas: Vec::new(), regions: Vec::new() }
    }
}

impl std::fmt::Display for Report {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{self:#?}")
    }
}

/// Where a result was measured.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Machine {}

/// All calls of one region, on one thread or merged.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Region {
    /// The user's text.
    pub name: String,
    /// The names of the regions around it, outermost first.
    pub parents: Vec<String>,
    /// The thread's name or number, where threads are kept apart.
    pub thread: Option<String>,
    /// The CPU, if it is known to be one.
    pub cpu: Option<usize>,
    /// How often it ran, whatever the verdict.
    pub calls: u64,
    /// How many calls had each verdict.
    pub verdicts: BTreeMap<Verdict, u64>,
    /// Why calls were not clean.
    pub reasons: Vec<String>,
    /// The events in the order asked for, then [`TIME`] and [`TSC`].
    pub values: Vec<Value>,
    /// Energy by domain.
    pub energy: Vec<Energy>,
    /// Events and domains that have no value.
    pub unavailable: Vec<Absent>,
}

/// One event's counts in one region, with the cost of reading removed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Value {
    /// The name that the user gave.
    pub name: String,
    /// The name for people.
    pub label: String,
    /// The sum over the calls that gave a count.
    pub total: u64,
    /// `total` with the cost of reading left in.
    pub uncorrected: u64,
    /// How many calls the minimum, median, percentile and maximum describe.
    pub count: u64,
    /// The smallest call.
    pub min: u64,
    /// The middle call.
    pub median: u64,
    /// The 99th percentile.
    pub p99: u64,
    /// The largest call.
    pub max: u64,
    /// Whether it was scaled up from the part of the time for which it had a counter.
    pub estimated: bool,
    /// Each call in order, if they were kept.
    pub samples: Vec<u64>,
}

impl Value {
    /// The value of a region that ran once.
    pub fn single(name: &str, label: &str, count: u64, uncorrected: u64) -> Self {
        Self {
            name: name.into(),
            label: label.into(),
            total: count,
            uncorrected,
            count: 1,
            min: count,
            median: count,
            p99: count,
            max: count,
            ..Self::default()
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
    pub mark: Option<String>,
}
