//! `rawpmc explain` and `rawpmc::explain`, under the rates of `rates/explain/`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use hardware_tests::{Machine, Run, built, rawpmc, skip, spin, use_rates};
use serde_json::Value;

const SUBJECT: &str = env!("CARGO_BIN_EXE_two-bottlenecks");
const FIGURES: &str = include_str!("../rates/explain/figures.txt");

/// For each kind of core: a CPU, its name in `figures.txt`, and the nodes that `chase` and `guess` end at.
fn cores(machine: &Machine) -> Vec<(usize, String, [&'static str; 2])> {
    let big = ["tma_mem_latency", "tma_branch_mispredicts"];
    match (machine.profile().unwrap_or_default(), &machine.cpu_of_each_kind()[..]) {
        (profile, _) if profile.is_empty() => Vec::new(),
        (profile, &[core, atom]) => {
            vec![
                (core, format!("{profile}/core"), big),
                (atom, format!("{profile}/atom"), ["tma_mem_scheduler", big[1]]),
            ]
        }
        (profile, _) if profile == "zen4" => {
            vec![(1, profile, ["backend_bound_memory", "bad_speculation_mispredicts"])]
        }
        (profile, _) => vec![(1, profile, big)],
    }
}

fn explain(command: &mut Command) -> Value {
    let outcome = command.env_remove("SUDO_UID").succeeds();
    serde_json::from_str(&outcome.stderr).unwrap_or_else(|cause| panic!("{cause}: {outcome:?}"))
}

fn region<'a>(result: &'a Value, name: &str) -> &'a Value {
    let mut regions = result["regions"].as_array().unwrap().iter();
    regions.find(|region| region["name"] == name).unwrap_or_else(|| panic!("no {name} in {result}"))
}

/// Checks that `region` has `bottleneck` on its path, and that its nodes have the independent figures of `set`.
#[track_caller]
fn check(region: &Value, core: &str, set: usize, bottleneck: &str) {
    assert!(region["path"].as_array().unwrap().contains(&bottleneck.into()), "{core}: {region}");
    let lines = FIGURES.lines().map(|line| Vec::from_iter(line.split_whitespace()));
    let mut compared = Vec::new();
    for line in lines.filter(|line| line.first() == Some(&core)) {
        if let Some(share) = region["metrics"][line[1]].as_f64() {
            assert!((share - line[2 + set].parse::<f64>().unwrap()).abs() < 0.1, "{share} for {line:?}");
            compared.push(line[1]);
        }
    }
    assert!(compared.contains(&bottleneck), "{core}: {compared:?}");
}

#[test]
#[ignore = "needs root and a PMU"]
fn each_region_gets_its_own_path_without_root() {
    let mut machine = Machine::take();
    machine.set_paranoid(2);
    if machine.profile().is_none() {
        skip!("it needs the emulator's rates");
    }
    for (cpu, core, [dram, mispredicts]) in cores(&machine) {
        let mut command = Command::new("taskset");
        command
            .args(["-c", &cpu.to_string()])
            .arg(built("rawpmc"))
            .args(["explain", "--format", "json", SUBJECT]);
        let result = explain(command.as_nobody());
        check(region(&result, "chase"), &core, 0, dram);
        check(region(&result, "guess"), &core, 1, mispredicts);
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn one_bottleneck_takes_few_executions_and_the_result_says_how_many() {
    let mut machine = Machine::take();
    machine.set_paranoid(2);
    let Some((cpu, core, [dram, _])) = cores(&machine).pop() else { skip!("it needs the emulator's rates") };
    let directory = tempfile::tempdir().unwrap();
    fs::set_permissions(directory.path(), Permissions::from_mode(0o777)).unwrap();
    let is_sapphire_rapids = core == "sapphire-rapids";
    for is_raw in [true].into_iter().chain(is_sapphire_rapids.then_some(false)) {
        let log = directory.path().join(is_raw.to_string());
        let mut command = rawpmc(&format!(
            "explain --format json {}",
            if is_raw { format!("-c {cpu}") } else { String::new() }
        ));
        command.args(["sh", "-c", "echo >>$1; exec $0 chase", SUBJECT]).arg(&log);
        let result = explain(if is_raw { &mut command } else { command.as_nobody() });
        check(region(&result, "chase"), &core, 0, dram);
        let executions = fs::read(log).unwrap().len();
        assert_eq!(result["executions"], executions);
        assert!(executions <= 6 || core == "skylake", "{executions} on {core}");
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_closure_is_explained_in_one_process() {
    let machine = Machine::take();
    let Some((cpu, _, [_, mispredicts])) = cores(&machine).pop() else {
        skip!("it needs the emulator's rates")
    };
    use_rates(1);
    let explanation = rawpmc::Metrics::builder().pin(cpu).explain(None, spin::<5_000>);
    use_rates(0);
    let explanation = explanation.unwrap();
    assert_eq!(explanation.path().last(), Some(&mispredicts), "{explanation}");
    assert!(explanation.share(mispredicts).is_some_and(|share| share > 40.0), "{explanation}");
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_command_that_fails_is_not_executed_again() {
    let _machine = Machine::take();
    let outcome = rawpmc("explain sh -c").arg("echo once; exit 7").outcome();
    assert_eq!((outcome.status, &outcome.stdout[..]), (Some(7), "once\n"));
    assert!(outcome.stderr.contains("--ignore-failure"), "{outcome:?}");
}
