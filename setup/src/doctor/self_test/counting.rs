//! Tests each back end and each counter on a loop of a known size.

use std::thread;
use std::time::{Duration, Instant};

use rawpmc::{Metrics, metrics_end, metrics_start};
use rawpmc_model::plan::{Assignment, Plan};
use rawpmc_model::processor::{Pmu, Vendor};
use rawpmc_model::report::{Backend, Verdict};
use rawpmc_model::{Counter, CpuList, Encoding, Error, Event, Origin, Request, Ring, Selection};
use rawpmc_read::sys::cpu::spin;

use super::{Finding, Findings, passes_if};
use crate::control::lease::Lease;
use crate::control::{Blueprint, for_this_machine};
use crate::holder::Readers;
use crate::machine::{Machine, kernel};

/// The rounds of the loop. Each is two instructions, one of them a branch.
const ROUNDS: u32 = 100_000;

type Result<T> = std::result::Result<T, Error>;

fn measure(metrics: &mut Metrics, work: impl FnOnce()) {
    metrics_start(metrics);
    work();
    metrics_end(metrics);
}

fn open(backend: Backend, cpu: Option<usize>) -> Result<Metrics> {
    let builder = Metrics::builder().ignore_environment().backend(backend).energy(false);
    if let Some(cpu) = cpu { builder.pin(cpu) } else { builder }.open()
}

/// What [`ROUNDS`] more rounds add to `event`. Interrupts only ever add, so it takes the least of several.
fn of_the_loop(metrics: &mut Metrics, event: &str) -> Option<u64> {
    let mut least = |rounds| {
        let once = |_| {
            measure(metrics, || spin(rounds));
            metrics.get(event)
        };
        (0..9).filter_map(once).min()
    };
    Some(least(2 * ROUNDS)?.saturating_sub(least(ROUNDS)?))
}

fn is_near(count: Option<u64>, expected: u32) -> bool {
    count.is_some_and(|count| count.abs_diff(expected.into()) <= u64::from(expected / 1000))
}

fn shown(count: Option<u64>) -> String {
    count.map_or_else(|| "no".into(), |count| count.to_string())
}

pub(super) fn clock() -> Result<Finding> {
    let mut metrics = open(Backend::Clock, None)?;
    let (outer, mut inner) = (Instant::now(), Duration::ZERO);
    measure(&mut metrics, || {
        let start = Instant::now();
        thread::sleep(Duration::from_millis(50));
        inner = start.elapsed();
    });
    let (time, verdict) = (metrics.elapsed().unwrap_or_default(), metrics.verdict());
    let agrees = (inner.mul_f64(0.99)..outer.elapsed().mul_f64(1.01)).contains(&time);
    Ok(passes_if(
        agrees && verdict == Verdict::Switched,
        format!("a sleep of {inner:.2?} took {time:.2?}, {verdict}"),
    ))
}

pub(super) fn perf(cpu: usize) -> Result<Finding> {
    open(Backend::Perf, Some(cpu)).map(test_back_end)
}

/// As root, this sets `cpu` up for the test. Any other user tests the set-up that is there.
pub(super) fn raw(machine: &dyn Machine, cpu: usize) -> Result<Finding> {
    let request = Request { with_fixed: true, ..Request::default() };
    let blueprints = || for_this_machine(machine, &CpuList::of(cpu), &request, false);
    let take = || Lease::take(machine, blueprints()?, Readers::ROOT, false);
    let lease = machine.is_root().then(take).transpose()?;
    let opened = open(Backend::Raw, Some(cpu)).map(test_back_end);
    lease.map_or(opened.clone(), |lease| lease.release().and(opened.or_else(|error| Ok(failure(&error)))))
}

/// A failed test. Once our own set-up has succeeded, an error on opening is no reason to skip.
fn failure(error: &Error) -> Finding {
    passes_if(false, error.reason().to_string())
}

fn test_back_end(mut metrics: Metrics) -> Finding {
    let instructions = of_the_loop(&mut metrics, "instructions");
    let cycles = of_the_loop(&mut metrics, "cycles");
    let empty = (0..9).filter_map(|_| {
        measure(&mut metrics, || {});
        metrics.uncorrected("cycles")
    });
    let overhead = empty.min();
    measure(&mut metrics, || thread::sleep(Duration::from_millis(5)));
    let asleep = metrics.verdict();
    passes_if(
        is_near(instructions, 2 * ROUNDS) && cycles > Some(0) && asleep == Verdict::Switched,
        format!(
            "a loop of {} instructions counts {}, in {} cycles; an empty region holds {} cycles; a sleep is {asleep}",
            2 * ROUNDS,
            shown(instructions),
            shown(cycles),
            shown(overhead),
        ),
    )
}

/// Counts branches on every general counter, and on each fixed counter its own event.
pub(super) fn each_counter(machine: &dyn Machine, cpu: usize) -> Result<Findings> {
    let view = kernel::view(machine);
    let processor = machine.processor(cpu, &view)?;
    kernel::require_pmu(machine, &processor, &view)?;
    let plan = on_every_counter(processor.identity.vendor, &processor.pmu.clone().unwrap_or_default());
    let counters: Vec<Counter> = plan.assignments.iter().map(|assignment| assignment.counter).collect();
    let blueprint = Blueprint::new(&processor, plan, Ring::User, false)?;
    let lease = Lease::take(machine, [(cpu, blueprint)].into(), Readers::ROOT, false)?;
    let findings = match open(Backend::Raw, Some(cpu)) {
        Err(error) => vec![(format!("counters/{cpu}"), failure(&error))],
        Ok(mut metrics) => {
            let check = |counter: Counter| {
                let count = of_the_loop(&mut metrics, &counter.to_string());
                (format!("{counter}/{cpu}"), judge_counter(counter, count))
            };
            counters.into_iter().map(check).collect()
        }
    };
    lease.release().map(|()| findings)
}

fn judge_counter(counter: Counter, count: Option<u64>) -> Finding {
    let exactly = |expected, what| {
        passes_if(is_near(count, expected), format!("{} {what} of {expected}", shown(count)))
    };
    match counter {
        Counter::General(_) => exactly(ROUNDS, "branches"),
        Counter::Fixed(0) => exactly(2 * ROUNDS, "instructions"),
        // Counters 1 to 3 count cycles and slots, and must advance. The later ones count lost slots, of which
        // so plain a loop may have none.
        Counter::Fixed(index) => {
            passes_if(count >= Some((index < 4).into()), format!("{} counts", shown(count)))
        }
    }
}

fn on_every_counter(vendor: Vendor, pmu: &Pmu) -> Plan {
    let branches = if vendor == Vendor::Intel { 0xc4 } else { 0xc2 };
    let bits = |mask: u32| (0..32).filter(move |bit| mask >> bit & 1 != 0);
    let general = bits(pmu.general).filter(|&index| !(index == 3 && pmu.tsx_clobbers_counter_3));
    let counters = bits(pmu.fixed).map(Counter::Fixed).chain(general.map(Counter::General));
    let place = |(event, counter): (usize, Counter)| {
        let config = match counter {
            Counter::General(_) => branches,
            Counter::Fixed(index) => (u64::from(index) + 1) << 8,
        };
        let (name, source) = (counter.to_string(), Origin::Hardware(Encoding { config, extra: None }));
        let config = matches!(counter, Counter::General(_)).then_some(config);
        let (extra, fixed_any_thread, merged, leaks) = Default::default();
        let assignment = Assignment { event, counter, config, extra, fixed_any_thread, merged, leaks };
        (Event::new(&name, &name, Ring::User, source), assignment)
    };
    let (events, assignments) = counters.enumerate().map(place).unzip();
    Plan { table: "self-test".into(), selection: Selection { events, ..Selection::default() }, assignments }
}
