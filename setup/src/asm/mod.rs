//! Measuring a snippet of machine code.
//!
//! A *routine* runs some *copies* of the snippet in a loop. A routine of N copies is subtracted from one of 2 N, which
//! cancels all else. The command plans the passes, and a *worker* process with no privilege measures each.

mod assembler;
mod chains;
mod estimate;
mod fault;
mod first_values;
mod job;
mod operands;
mod outcome;
mod routine;
mod sampling;
mod snippet;
mod sys;
mod worker;

use std::time::Duration;

use nix::unistd::gettid;
use rawpmc::ffi::bench;
use rawpmc_linux::affinity::{self, Confinement};
use rawpmc_linux::options::Options;
use rawpmc_linux::perf::core_groups;
use rawpmc_model::events::syntax;
use rawpmc_model::report::Backend;
use rawpmc_model::{CpuList, Error, Formula};

pub(crate) use self::assembler::{Assembler, Syntax};
pub(crate) use self::chains::{latency, throughput};
use self::job::{Counting, Pass};
pub(crate) use self::job::{Job, least_privileged};
pub(crate) use self::outcome::Outcome;
pub(crate) use self::snippet::{MOST_BYTES, Snippet, parse_hex};
pub(crate) use self::worker::work;
use crate::child::Waiter;
use crate::run::{RunOptions, SetUp};

const CYCLES: &str = "cycles";

/// Measures `job` in as many passes as `wanted` needs. With a `cpu`, `options` say how to set that up.
pub(crate) fn measure(
    job: Job,
    mut wanted: Options,
    cpu: Option<usize>,
    options: &RunOptions,
) -> anyhow::Result<Outcome> {
    // From here on a signal waits until the machine has been put back.
    let mut passes = Passes { waiter: Waiter::new()?, job, done: Vec::new(), formulas: Vec::new() };
    let names_cycles = wanted.events.iter().flat_map(|list| syntax::split(list)).any(is_cycles);
    if let Some(cpu) = cpu {
        wanted.events.extend((wanted.names_events() && !names_cycles).then(|| CYCLES.into()));
        let mut set_up = SetUp::new(options, &wanted)?;
        passes.formulas = set_up.formulas().to_vec();
        // A reader that names no event gets all that its CPU is set up for.
        let whatever_is_set_up = Options { backend: Some(Backend::Raw), ..Options::default() };
        for pass in 0..set_up.passes() {
            set_up.during(pass, || passes.make(&whatever_is_set_up, Some(&CpuList::of(cpu))))??;
        }
    } else {
        let _confinement = keep_to_one_kind_of_core()?;
        if core_groups().is_empty() {
            let events = wanted.events.iter().flat_map(|list| syntax::split(list));
            wanted.events = events.filter(|event| !is_cycles(event)).map(String::from).collect();
        }
        let (planned, formulas) = bench::passes(&wanted)?;
        passes.formulas = formulas;
        planned.iter().try_for_each(|pass| passes.make(pass, None))?;
        if passes.done.iter().all(|pass| pass.cycles.is_none()) {
            let (events, ring, backend) = (vec![CYCLES.into()], wanted.ring, planned[0].backend);
            passes.make(&Options { events, ring, backend, lenient: true, ..Options::default() }, None)?;
        }
    }
    Ok(Outcome::of(passes.job.snippet, &passes.done, passes.formulas)?)
}

fn is_cycles(event: &str) -> bool {
    event.trim().eq_ignore_ascii_case(CYCLES)
}

/// On a hybrid, keeps this thread and its children to the fastest kind of core that they may use.
fn keep_to_one_kind_of_core() -> Result<Option<Confinement>, Error> {
    let allowed = affinity::allowed(gettid())?;
    let others = core_groups().into_iter().filter(|kind| kind.has_any_of(&allowed)).skip(1);
    let others: CpuList =
        others.filter_map(|kind| kind.cpus).flat_map(|it| Vec::from_iter(it.iter())).collect();
    (!others.is_empty()).then(|| affinity::avoid(gettid(), others)).transpose()
}

struct Passes {
    waiter: Waiter,
    job: Job,
    done: Vec<Pass>,
    /// The metrics of all passes, among which are those that are too large for one.
    formulas: Vec<Formula>,
}

impl Passes {
    /// A worker reports an endless loop by itself. It is killed if it has still not ended this much later.
    const GRACE: Duration = Duration::from_secs(10);

    fn make(&mut self, options: &Options, cpus: Option<&CpuList>) -> anyhow::Result<()> {
        self.job.counting = Counting::of(options);
        let limit = Duration::from_secs(self.job.timeout.into()) + Self::GRACE;
        let pass = self.job.give_to_worker(&mut self.waiter, cpus, limit)?;
        // All passes must do the same work.
        (self.job.unroll, self.job.loops) = (Some(pass.unroll), Some(pass.loops));
        self.done.push(pass);
        Ok(())
    }
}
