//! What is counted in each pass, and by which method.

use rawpmc_linux::options::Options;
use rawpmc_model::plan::Core;
use rawpmc_model::report::Backend;
use rawpmc_model::{CpuList, Error, Event, Request, Ring, Selection};

use super::isolation;
use super::options::RunOptions;
use super::passes::{Kinds, split, with_branches};
use super::perf::PerfPasses;
use super::raw::{self, RawPasses};
use crate::machine::{Host, kernel};
use crate::simulate::Simulator;

pub(super) struct Plan {
    pub(super) backend: Backend,
    pub(super) ring: Ring,
    /// The events, formulas and notes of all passes together.
    pub(super) whole: Selection,
    pub(super) passes: usize,
    /// Whether `--once` has put the events of several passes into one.
    pub(super) is_multiplexed: bool,
    /// With `-c`, the CPUs that the command is pinned to.
    pub(super) cpus: Option<CpuList>,
    pub(super) cores: Vec<Core>,
    pub(super) method: Method,
}

pub(super) enum Method {
    /// Events that follow the command.
    Perf(PerfPasses),
    /// The registers of the CPUs that the command is pinned to.
    Raw(RawPasses),
    /// Callgrind, which counts all its events in one pass.
    Simulated(Box<Simulator>),
}

impl Plan {
    /// With `-c`, this sets the CPUs up. They are put back when the plan is dropped.
    pub(super) fn new(options: &RunOptions, wanted: &Options, kinds: Kinds) -> Result<Self, Error> {
        if options.is_simulated {
            return Simulator::new(wanted).map(Self::simulated);
        }
        let Some(cpus) = &options.cpus else { return Self::through_perf(options, wanted, kinds) };
        kernel::require_root(&Host, "run -c")?;
        let cpus = cpus.resolve(&Host)?;
        let cores = raw::cores_of(&cpus)?;
        let mut whole = raw::common_selection(&wanted.request(), &cores)?;
        let mut requests = split(&wanted.request(), &mut whole, &cores)?;
        if !wanted.names_events() {
            // Nobody asked for another execution, so default events that do not fit are left out.
            requests.truncate(1);
            requests = with_branches(&wanted.request(), &whole, &cores).map_or(requests, |wider| vec![wider]);
        }
        if options.once && requests.len() > 1 {
            let cause =
                format!("the events need {} passes, and with -c they cannot take turns", requests.len());
            return Err(Error::invalid(cause).with_cure("fewer events, no --once, or no -c"));
        }
        let method = Method::Raw(RawPasses::new(&cpus, &requests, &whole.absent, options)?);
        whole.notes.push(format!("the total is all that CPU {cpus} did meanwhile"));
        whole.notes.extend(isolation::notes(options));
        let (ring, passes) = (wanted.request().ring, requests.len());
        Ok(Self {
            backend: Backend::Raw,
            ring,
            whole,
            passes,
            is_multiplexed: false,
            cpus: Some(cpus),
            cores,
            method,
        })
    }

    fn simulated(simulator: Simulator) -> Self {
        Self {
            backend: Backend::Simulated,
            ring: Ring::User,
            whole: Simulator::selection(),
            passes: 1,
            is_multiplexed: false,
            cpus: None,
            cores: Vec::new(),
            method: Method::Simulated(Box::new(simulator)),
        }
    }

    /// With no PMU, or no right to it, only hardware events that were named are an error.
    fn through_perf(options: &RunOptions, wanted: &Options, kinds: Kinds) -> Result<Self, Error> {
        let (mut perf, unsplit) = PerfPasses::new(wanted, kinds)?;
        let (cores, mut whole) = (perf.cores(), unsplit.clone());
        // The default events get one execution. That needs no plan, and so no event table is loaded.
        let mut requests = if wanted.names_events() {
            split(&wanted.request(), &mut whole, &cores)?
        } else {
            vec![wanted.request()]
        };
        let is_multiplexed = options.once && requests.len() > 1;
        if is_multiplexed {
            (requests, whole) = (vec![wanted.request()], unsplit);
        }
        if let Err(refusal) = perf.replace(&requests) {
            whole = perf.do_without(refusal)?;
            requests.truncate(1);
        }
        let backend =
            if whole.events.iter().any(Event::is_hardware) { Backend::Perf } else { Backend::Clock };
        let (ring, passes) = (wanted.request().ring, requests.len());
        Ok(Self {
            backend,
            ring,
            whole,
            passes,
            is_multiplexed,
            cpus: None,
            cores,
            method: Method::Perf(perf),
        })
    }

    /// Makes a pass of each request, in place of those that were planned.
    pub(super) fn replace_passes(&mut self, requests: &[Request]) -> Result<(), Error> {
        self.passes = requests.len();
        match &mut self.method {
            Method::Perf(passes) => passes.replace(requests),
            Method::Raw(passes) => passes.replace(requests),
            Method::Simulated(_) => Err(Error::invalid("a simulation has only its own events")),
        }
    }
}
