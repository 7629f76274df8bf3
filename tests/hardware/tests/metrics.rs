//! The vendors' metrics, through the command and the library.

use std::process::Command;

use hardware_tests::{Machine, Run, built, skip, spin};
use rawpmc::Metrics;
use serde_json::Value;

const LOOP: &str = concat!(env!("OUT_DIR"), "/static-loop");

/// A core's level-1 group, and its share of retiring slots as the vendor defines it.
struct Core {
    group: &'static str,
    retiring: &'static str,
    retired: &'static str,
    /// The slots are this many times this event.
    slots: (f64, &'static str),
}

const GOLDEN_COVE: Core = Core {
    group: "TopdownL1",
    retiring: "tma_retiring",
    retired: "UOPS_RETIRED.SLOTS",
    slots: (1.0, "TOPDOWN.SLOTS"),
};
const GRACEMONT: Core =
    Core { retired: "TOPDOWN_RETIRING.ALL", slots: (5.0, "CPU_CLK_UNHALTED.CORE"), ..GOLDEN_COVE };
const ZEN_4: Core = Core {
    group: "PipelineL1",
    retiring: "retiring",
    retired: "ex_ret_ops",
    slots: (6.0, "ls_not_halted_cyc"),
};

/// Each kind of core of the machine, with one of its CPUs. It is empty for a machine that is not listed here.
fn cores(machine: &Machine) -> Vec<(Core, usize)> {
    let cores = match machine.profile().as_deref() {
        Some("sapphire-rapids") => vec![GOLDEN_COVE],
        Some("alder-lake") => vec![GOLDEN_COVE, GRACEMONT],
        Some("zen4") => vec![ZEN_4],
        _ => Vec::new(),
    };
    cores.into_iter().zip(machine.cpu_of_each_kind()).collect()
}

impl Core {
    #[track_caller]
    fn assert_retiring(&self, shown: Option<f64>, count: impl Fn(&str) -> Option<u64>) {
        let [retired, clock] = [self.retired, self.slots.1].map(|event| count(event).expect(event) as f64);
        let expected = 100.0 * retired / (self.slots.0 * clock);
        assert!(
            expected > 0.0 && (shown.unwrap() / expected - 1.0).abs() < 1e-3,
            "{shown:?}, not {expected}"
        );
    }
}

fn run_on(cpu: usize, options: &str) -> Command {
    let mut command = Command::new("taskset");
    command.args(["-c", &cpu.to_string()]).arg(built("rawpmc")).args([
        "run",
        "--format",
        "json",
        "-o",
        "/dev/stdout",
    ]);
    command.args(options.split_whitespace()).args(["--", LOOP]);
    command
}

#[test]
#[ignore = "needs root and a PMU"]
fn level_1_is_the_vendors_formula_over_the_counts_on_every_back_end() {
    let machine = Machine::take();
    let cores = cores(&machine);
    if cores.is_empty() {
        skip!("this test does not know the processor's formula");
    }
    for (core, cpu) in cores {
        for options in [format!("-M {}", core.group), format!("-c {cpu} -M {}", core.group)] {
            let total = run_on(cpu, &options).succeeds().json()["regions"][0].take();
            assert!(total["metrics"].as_object().unwrap().len() >= 4, "{total}");
            core.assert_retiring(total["metrics"][core.retiring].as_f64(), |name| {
                total["values"][name]["total"].as_u64()
            });
        }
        let mut metrics = Metrics::builder().metrics(core.retiring).pin(cpu).open().unwrap();
        rawpmc::metrics_start(&mut metrics);
        (0..100_000).for_each(|step| _ = std::hint::black_box(step));
        rawpmc::metrics_end(&mut metrics);
        core.assert_retiring(metrics.metric(core.retiring), |name| metrics.get(name));
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_metric_with_more_events_than_counters_is_joined_from_passes() {
    let machine = Machine::take();
    if machine.profile().as_deref() != Some("skylake") {
        skip!("it needs a core with four counters");
    }
    let result = run_on(1, "").env("RAWPMC_METRICS", "tma_memory_bound").succeeds().json();
    assert!(result["executions"].as_u64() > Some(1), "{result}");
    assert!(matches!(result["regions"][0]["metrics"]["tma_memory_bound"], Value::Number(_)), "{result}");

    let benchmark = Metrics::builder().metrics("tma_memory_bound").pin(1).benchmark(spin::<5_000>).unwrap();
    assert!(benchmark.passes() > 1 && benchmark.metric("tma_memory_bound").is_some(), "{benchmark}");
}
