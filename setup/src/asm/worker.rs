//! The child process that runs a snippet.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use nix::sys::prctl;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::Signal;
use nix::unistd::alarm;
use rawpmc::{Metrics, ffi, metrics_end, metrics_start};
use rawpmc_model::report::{Backend, Verdict};
use rawpmc_model::{Code, Error, Reason, Result, Ring};

use super::estimate::CyclesFrom;
use super::job::{Answer, Job, Pass, least_privileged};
use super::sampling::{Routines, Sampled, sample};
use super::snippet::Snippet;
use super::sys;
use crate::user::User;

/// A turn of the loop takes several cycles by itself, and copies that take fewer than this may hide in them.
const FEWEST_CYCLES_IN_A_TURN: f64 = 16.0;
/// An instruction that waits for another takes a cycle. This leaves room for the error.
const LEAST_LATENCY: f64 = 0.9;

/// Does the job in the file `job`, and writes the answer to the file `answer`.
pub(crate) fn work(job: &Path, answer: &Path) -> anyhow::Result<()> {
    let job: Job = serde_json::from_slice(&fs::read(job)?)?;
    let mut file = File::options().write(true).open(answer)?;
    let answer: Answer =
        measure(&job).map_err(|error| (error.reason().cause.clone(), error.reason().cure.clone()));
    Ok(file.write_all(&serde_json::to_vec(&answer)?)?)
}

fn measure(job: &Job) -> Result<Pass> {
    // The counters are opened first, since that may take a privilege which reading them does not.
    let options = job.counting.options()?;
    let empty_region = |metrics: &mut Metrics| {
        metrics_start(metrics);
        metrics_end(metrics);
    };
    let metrics = &mut ffi::open(&options, &empty_region)?;
    give_up_privilege(least_privileged(job.user.as_deref())?.as_ref())
        .map_err(|cause| Error::io("give up the privileges", cause).with_cure("--user NAME"))?;

    let scratch = sys::catch_signals().and_then(|()| sys::map_scratch());
    let scratch = scratch.map_err(|cause| Error::io("prepare for the snippet", cause))?;
    // Where events were named or set up for this pass, another pass counts the cycles if this one does not.
    let may_use_clock = !options.insists() && options.backend != Some(Backend::Raw);
    alarm::set(job.timeout);
    let routines = Routines::sized(&job.snippet, scratch, job.unroll, job.loops)?;
    let Sampled { samples: [single, double], estimate } = sample(metrics, &routines, may_use_clock)?;
    alarm::cancel();

    let (mut report, mut region) = (ffi::into_model(metrics.report("")), double.median_less(&single));
    if let Some(estimate) = &estimate {
        if estimate.cycles.from == CyclesFrom::Clock && region.calls_with(Verdict::Clean) == 0 {
            let reason =
                Code::Noisy.because("the machine is too noisy: the clock ran on while other tasks did");
            region.downgrade(Verdict::Unchecked, &reason.with_cure("a smaller --loop, or an idle CPU"));
        }
        estimate.doubt.iter().for_each(|doubt| region.downgrade(Verdict::Unchecked, doubt));
        if report.ring != Ring::Kernel
            && let Some(reason) =
                too_fast(estimate.cycles.value, &job.snippet, routines.unroll, routines.loops)
        {
            region.downgrade(Verdict::Unchecked, &reason);
        }
    }
    // Only the medians mean something in a difference.
    region.values.iter_mut().for_each(|value| {
        let median = value.median;
        value.summarise(1, |_| median);
    });
    report.regions = vec![region];
    Ok(Pass {
        report: report.to_json(),
        unroll: routines.unroll,
        loops: routines.loops,
        cycles: estimate.map(|estimate| estimate.cycles),
        samples: double.kept.len(),
        cpus: BTreeSet::from_iter(double.kept.iter().filter_map(|sample| sample.cpu)).into_iter().collect(),
    })
}

/// Why these `cycles` of one copy are too few to be what was asked for, if they are.
fn too_fast(cycles: f64, snippet: &Snippet, unroll: u32, loops: u32) -> Option<Reason> {
    let (cause, cure) = if loops > 1 && cycles * f64::from(unroll) < FEWEST_CYCLES_IN_A_TURN {
        ("so few copies may hide behind the loop's own cycles", "a larger --unroll")
    } else if snippet.is_chain && cycles < LEAST_LATENCY * f64::from(snippet.instances) {
        (
            "this is no latency: the core eliminates or folds the instruction, so that copies do not wait",
            "measuring what it adds to a chain of `imul rax, rax` or the like",
        )
    } else {
        return None;
    };
    Some(Code::BelowResolution.because(cause).with_cure(cure))
}

fn give_up_privilege(user: Option<&User>) -> nix::Result<()> {
    user.map(User::assume).transpose()?;
    sys::drop_capabilities()?;
    prctl::set_no_new_privs()?;
    // A snippet's `fork` would be repeated thousands of times, and its crash is no bug to dump a core for.
    setrlimit(Resource::RLIMIT_NPROC, 0, 0)?;
    setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
    // A change of user clears this.
    prctl::set_pdeathsig(Signal::SIGKILL)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_of_under_a_cycle_for_each_instruction_is_in_doubt() {
        let two = |is_chain| Snippet { instances: 2, is_chain, ..Snippet::default() };
        assert!(too_fast(0.34, &two(true), 128, 100).unwrap().cause.contains("no latency"));
        assert!(too_fast(1.98, &two(true), 128, 100).is_none());
        assert!(too_fast(0.34, &two(false), 128, 100).is_none());
        assert!(too_fast(0.34, &two(false), 4, 100).unwrap().cause.contains("hide behind the loop"));
    }
}
