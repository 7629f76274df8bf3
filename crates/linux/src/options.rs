//! What a program asks to have counted, and how the environment overrides it.

use std::path::PathBuf;

use rawpmc_model::processor::Processor;
use rawpmc_model::record::Record;
use rawpmc_model::report::Backend;
use rawpmc_model::uncore::Plan;
use rawpmc_model::{Constants, Error, Request, Result, Ring, Selection};

use crate::energy;
use crate::sys::environment;

/// Turns names into events. It is passed as a pointer so that a program links the event tables only
/// if it has a use for them.
pub type Resolver = fn(&Options, Where<'_>, Ring) -> Result<Selection>;

/// Gives the options for the cores, and the plan for the other PMUs. It is a pointer for the same reason.
pub type UncorePlanner = fn(&Options) -> Result<(Options, Plan)>;

/// Where events are to be counted.
#[derive(Clone, Copy, Debug)]
pub enum Where<'a> {
    /// On a CPU that is set up.
    SetUp {
        /// The CPU.
        cpu: usize,
        /// What `setup` has programmed there.
        record: &'a Record,
    },
    /// On one kind of core.
    Core(&'a Processor),
    /// Only software events can be had.
    NoPmu,
}

/// The choices behind a `Builder`.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Lists of events, separated by commas. With no events, groups or metrics, the default events are counted.
    pub events: Vec<String>,
    /// Lists of groups, separated by commas.
    pub groups: Vec<String>,
    /// Lists of metrics and of the vendor's groups of metrics, separated by commas.
    pub metrics: Vec<String>,
    /// What the constants in formulas stand for. `None` takes those of this machine.
    pub constants: Option<Constants>,
    /// Whether instructions, cycles and reference cycles come first, where there is room for them.
    pub with_fixed: bool,
    /// Table files to load beside the built-in and installed ones.
    pub tables: Vec<PathBuf>,
    /// The ring of events with no suffix. `None` takes the set-up's, or else user mode.
    pub ring: Option<Ring>,
    /// The back end. `None` takes the best that works.
    pub backend: Option<Backend>,
    /// The CPU to move the thread to.
    pub pin: Option<usize>,
    /// Whether to read energy. `None` does as the set-up says.
    pub energy: Option<bool>,
    /// How energy is measured.
    pub energy_options: energy::MeterOptions,
    /// Whether an entry of `events` that this machine cannot count is absent, not an error.
    pub lenient: bool,
    /// Whether [`with_environment`](Self::with_environment) is to change nothing.
    pub ignores_environment: bool,
    /// How names are looked up. It is `None` in a program that cannot name events.
    pub resolver: Option<Resolver>,
    /// How the names of the uncore are told from the others. It is `None` in the same programs.
    pub uncore_planner: Option<UncorePlanner>,
}

impl Options {
    /// Applies `RAWPMC_BACKEND`, `RAWPMC_RING`, `RAWPMC_EVENTS`, `RAWPMC_GROUP` and `RAWPMC_METRICS`.
    pub fn with_environment(mut self) -> Result<Self> {
        if self.ignores_environment {
            return Ok(self);
        }
        let named = |name: &'static str| move |error: Error| error.in_context(name);
        if let Some(backend) = variable("RAWPMC_BACKEND") {
            self.backend = Some(backend.parse().map_err(named("RAWPMC_BACKEND"))?);
        }
        if let Some(ring) = variable("RAWPMC_RING") {
            self.ring = Some(ring.parse().map_err(named("RAWPMC_RING"))?);
        }
        let lists = ["RAWPMC_EVENTS", "RAWPMC_GROUP", "RAWPMC_METRICS"].map(|name| (name, variable(name)));
        if let Some((name, _)) = lists.iter().find(|(_, list)| list.is_some()) {
            if !self.has_tables() {
                return Err(no_tables().in_context(name));
            }
            [self.events, self.groups, self.metrics] = lists.map(|(_, list)| Vec::from_iter(list));
        }
        Ok(self)
    }

    /// What is to be counted. The ring is user mode unless one was chosen.
    pub fn request(&self) -> Request {
        let Self { events, groups, metrics, constants, with_fixed, tables, ring, .. } = self.clone();
        // The machine's constants take several files to read, and only formulas need them.
        let has_formulas =
            !groups.is_empty() || !metrics.is_empty() || events.iter().any(|list| list.contains("topdown-"));
        let constants = constants.or_else(|| has_formulas.then(crate::constants::here)).unwrap_or_default();
        Request { events, groups, metrics, constants, with_fixed, tables, ring: ring.unwrap_or_default() }
    }

    /// The same options for another request, such as one pass of this one.
    pub fn with_request(&self, request: Request) -> Self {
        let Request { events, groups, metrics, constants, with_fixed, tables, ring } = request;
        Self {
            events,
            groups,
            metrics,
            constants: Some(constants),
            with_fixed,
            tables,
            ring: Some(ring),
            ..self.clone()
        }
    }

    /// Whether events, groups or metrics were asked for, in place of the default ones.
    pub fn names_events(&self) -> bool {
        let mut lists = self.events.iter().chain(&self.groups).chain(&self.metrics);
        lists.any(|list| list.bytes().any(|byte| byte != b',' && !byte.is_ascii_whitespace()))
    }

    /// Whether an event that cannot be counted is an error.
    pub fn insists(&self) -> bool {
        self.names_events() && !self.lenient
    }

    /// Whether events can be looked up by name.
    pub fn has_tables(&self) -> bool {
        cfg!(feature = "tables") && self.resolver.is_some()
    }

    /// The part of these options that is left to the cores, and the plan for the rest.
    pub fn plan_uncore(&self) -> Result<(Self, Plan)> {
        match self.uncore_planner.filter(|_| self.names_events()) {
            Some(plan) => plan(self),
            None => Ok((self.clone(), Plan::default())),
        }
    }

    /// The events that were asked for by name.
    pub fn look_up(&self, place: Where<'_>, ring: Ring) -> Result<Selection> {
        self.resolver.ok_or_else(no_tables)?(self, place, ring)
    }
}

/// A variable that is set to more than blanks.
fn variable(name: &str) -> Option<String> {
    Some(environment::variable(name)?.to_string_lossy().into_owned()).filter(|value| !value.trim().is_empty())
}

pub(crate) fn no_tables() -> Error {
    Error::unavailable("this program links no event tables, so it cannot look events up").with_cure(
        "choose the events with `sudo rawpmc setup -e`, or open the counters with \
         `Metrics::builder().open()` and the crate's `tables` feature",
    )
}
