//! Named regions on real counters.

use std::process::Command;

use hardware_tests::*;
use serde_json::Value;

/// What `spin::<1000>` executes.
const SPIN: u64 = 2001;

fn on(cpus: &str, program: &str) -> Command {
    let mut command = Command::new("taskset");
    command.args(["-c", cpus]).arg(program).as_nobody();
    command
}

fn workload(cpus: &str, name: &str) -> Outcome {
    on(cpus, env!("CARGO_BIN_EXE_region-workloads")).arg(name).succeeds()
}

fn set_up(mut machine: Machine, cpus: &str) -> Machine {
    machine.set_paranoid(2);
    rawpmc(&format!("setup -c {cpus}")).succeeds();
    machine
}

fn all<'a>(report: &'a Value, name: &'a str) -> impl Iterator<Item = &'a Value> {
    report["regions"].as_array().unwrap().iter().filter(move |region| region["name"] == name)
}

#[track_caller]
fn instructions(report: &Value, name: &str, statistic: &str) -> u64 {
    let region = all(report, name).next().unwrap_or_else(|| panic!("no `{name}` in {report}"));
    region["values"]["instructions"][statistic].as_u64().unwrap_or_else(|| panic!("{region}"))
}

macro_rules! skip_other_profiles {
    ($machine:expr) => {
        if $machine.profile().is_some_and(|profile| profile != "skylake") {
            skip!("the same on every processor");
        }
    };
}

#[test]
#[ignore = "needs root and a PMU"]
fn every_form_counts_exactly_and_no_bookkeeping() {
    let _machine = set_up(Machine::take(), "1");
    for (cpus, backend) in [("1", "raw"), ("0,2-3", "perf")] {
        let report = workload(cpus, "forms").json();
        assert_eq!(report["backend"], backend);
        for form in ["guard", "closure", "by name"] {
            assert_eq!(instructions(&report, &format!("{form}, empty"), "median"), 0, "{form} on {backend}");
            assert_eq!(
                instructions(&report, &format!("{form}, nops"), "median"),
                1000,
                "{form} on {backend}"
            );
        }
        let nested = ["outer", "inner", "innermost"].map(|name| instructions(&report, name, "median"));
        assert_eq!(nested, [3000, 1000, 0], "on {backend}");
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn entering_and_leaving_stays_within_its_instructions() {
    let machine = Machine::take();
    skip_other_profiles!(machine);
    rawpmc("setup -c 1").succeeds();
    for (events, limit, nested_limit) in [("", 370, 600), ("instructions,cycles,ref-cycles", 305, 490)] {
        let costs = on("1", env!("CARGO_BIN_EXE_region-cost")).env("RAWPMC_EVENTS", events).succeeds().json();
        assert_eq!(costs["backend"], "raw");
        for form in ["guard", "closure", "by-name", "alternating"] {
            assert!((85..=limit).contains(&costs[form].as_u64().unwrap()), "{form}: {costs}");
        }
        assert!(costs["nested"].as_u64().unwrap() <= nested_limit, "{costs}");
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn one_long_call_in_a_thousand_and_first_calls_leave_the_statistics_right() {
    let machine = Machine::take();
    skip_other_profiles!(machine);
    let _machine = set_up(machine, "1");
    let report = workload("2", "outlier").json();
    assert_eq!(instructions(&report, "work", "median"), 201);
    assert!((20_001..20_020).contains(&instructions(&report, "work", "max")), "{report}");
    assert_eq!(instructions(&workload("1", "first-calls").json(), "outer", "median"), 1000);
}

#[test]
#[ignore = "needs root and a PMU"]
fn four_threads_count_the_same_each_and_add_up() {
    let mut machine = Machine::take();
    machine.set_paranoid(2);
    let report = workload("0-3", "threads").json();
    let (sums, threads): (Vec<_>, Vec<_>) = all(&report, "work").partition(|it| it["thread"].is_null());
    assert_eq!((sums.len(), threads.len(), &sums[0]["calls"]), (1, 4, &200.into()));
    let count =
        |region: &Value, statistic: &str| region["values"]["instructions"][statistic].as_u64().unwrap();
    for thread in &threads {
        assert_eq!(count(thread, "median"), SPIN);
        assert!(count(thread, "total").abs_diff(50 * SPIN) <= SPIN / 2, "{thread}");
    }
    assert_eq!(count(sums[0], "total"), threads.iter().map(|thread| count(thread, "total")).sum::<u64>());
}

#[test]
#[ignore = "needs root and a PMU"]
fn threads_take_a_set_up_cpu_each_and_are_not_added_to_those_on_perf() {
    let machine = Machine::take();
    skip_other_profiles!(machine);
    let _machine = set_up(machine, "1,2");
    let report = workload("0-3", "threads-on-1-2").json();
    let mut places: Vec<_> = all(&report, "work")
        .map(|it| (it["thread"].as_str().expect("there is no sum").ends_with("perf"), it["cpu"].as_u64()))
        .collect();
    places.sort_unstable();
    assert_eq!(places, [(false, Some(1)), (false, Some(2)), (true, None), (true, None)]);
    assert!(all(&report, "work").all(|it| it["values"]["instructions"]["median"] == SPIN), "{report}");
    assert!(report["notes"].to_string().contains("no sum"), "{report}");
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_move_invalidates_the_regions_around_it_and_a_forked_child_counts_afresh() {
    let machine = Machine::take();
    skip_other_profiles!(machine);
    rawpmc("setup -c 1").succeeds();
    let report = workload("1", "moved").json();
    assert_eq!(instructions(&report, "work", "median"), SPIN);
    for region in all(&report, "outer").chain(all(&report, "move")) {
        assert_eq!((&region["verdicts"]["invalid"], &region["values"]), (&1.into(), &serde_json::json!({})));
        assert!(region["reasons"].to_string().contains("ran on CPU 2"), "{region}");
    }
    assert_eq!(report["regions"].as_array().unwrap().len(), 3);

    let output = workload("1", "fork").stdout;
    let (child, parent) = output.split_once('\n').unwrap();
    let child: Value = serde_json::from_str(child).unwrap();
    assert_eq!(instructions(&child, "child's", "median"), SPIN);
    assert_eq!((&child["backend"], &child["regions"][0]["parents"]), (&"raw".into(), &serde_json::json!([])));
    assert!(parent.contains("parent's") && !parent.contains("child's"), "{parent}");
}

#[test]
#[ignore = "needs root and a PMU"]
fn energy_adds_up_over_calls_and_costs_no_counts() {
    let machine = Machine::take();
    let report = Command::new(env!("CARGO_BIN_EXE_region-workloads")).arg("energy").succeeds().json();
    let package = |name| all(&report, name).next().unwrap()["energy"]["package"].clone();
    let (joules, watts) =
        (package("sleep")["joules"].as_f64().unwrap(), package("sleep")["watts"].as_f64().unwrap());
    assert!(joules / watts >= 0.2, "{report}");
    if machine.profile().is_some() {
        assert!((36.0..44.0).contains(&watts), "{watts}");
    }
    assert_eq!(instructions(&report, "nops", "min"), 1000);
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_benchmark_counts_more_events_than_counters_exactly() {
    let mut machine = Machine::take();
    machine.set_paranoid(2);
    let configs = (1..=9).map(|umask| umask << 8 | 0x24);
    let names: Vec<String> = configs.clone().map(|config| format!("r{config:x}")).collect();
    let builder = rawpmc::Metrics::builder().events("instructions").events(&names.join(","));
    let result = as_nobody(|_| builder.benchmark(thousand_nops)).unwrap();
    assert!(result.passes() >= 2 && !result.to_string().contains("estimated"), "{result}");
    assert!((result.get("instructions").unwrap() - 1000.0).abs() <= 2.0, "{result}");
    if let Some(profile) = machine.profile() {
        for (name, config) in names.iter().zip(configs) {
            let expected = result.get("instructions").unwrap() * signature(config, 0) as f64;
            assert!((result.get(name).unwrap() / expected - 1.0).abs() < 1e-9, "{name}: {result}");
        }
        assert!(profile != "skylake" || result.passes() == 3, "{result}");
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_groups_sum_is_for_one_iteration_or_operation_even_if_it_fits_no_pass() {
    let machine = Machine::take();
    if machine.profile().is_none() {
        skip!("only the emulator counts flops in any code");
    }
    // Efficiency cores have no such events.
    move_to(machine.cpu_of_each_kind()[0]);
    // On Skylake, the NMI watchdog leaves `flops-per-cycle` one counter too few.
    let flops = || rawpmc::Metrics::builder().group("flops");
    let result = flops().benchmark(thousand_nops).unwrap();
    let each = result.metric("flop").unwrap() / result.get("instructions").unwrap_or(1000.0);
    assert!(result.metric("flops-per-cycle").is_some(), "{result}");

    let (mut counters, mut table) =
        (flops().open_for(rawpmc::Target::ThreadAndChildren).unwrap(), Vec::new());
    let mut rows = rawpmc::Rows::with(&mut counters).to(&mut table);
    drop((rows.row(20_000_000, &[]), spin::<10_000_000>()));
    drop(rows);
    let table = String::from_utf8(table).unwrap();
    let mut lines = table.lines().filter(|line| !line.starts_with('#')).map(str::split_whitespace);
    let (_, cell) = lines.next().unwrap().zip(lines.next().unwrap()).find(|it| it.0 == "flop").unwrap();
    // The row's events may take turns, so its figure is rough.
    let ratio = cell.trim_start_matches('~').parse::<f64>().unwrap() / each;
    assert!((0.1..10.0).contains(&ratio), "{table}{result}");
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_row_counts_all_threads_per_operation() {
    let mut machine = Machine::take();
    machine.set_paranoid(2);
    let table = as_nobody(|_| {
        let mut table = Vec::new();
        let mut rows = rawpmc::Rows::new().unwrap().to(&mut table);
        let row = rows.row(1_000_000, &[("name", &"spin")]);
        std::thread::scope(|scope| (0..2).for_each(|_| drop(scope.spawn(spin::<1_000_000>))));
        drop(row);
        drop(rows);
        String::from_utf8(table).unwrap()
    });
    let lines: Vec<_> =
        table.lines().filter(|line| !line.starts_with('#')).map(str::split_whitespace).collect();
    let cell = |heading| {
        let (_, text) = lines[0].clone().zip(lines[1].clone()).find(|cell| cell.0 == heading).expect(heading);
        text.parse::<f64>().unwrap_or_else(|_| panic!("{table}"))
    };
    assert!((4.0..4.04).contains(&cell("instructions")), "{table}");
    assert!(cell("CPUs") > 0.0 && cell("GHz") > 0.0, "{table}");
    assert!(machine.profile().is_none() || (cell("IPC") - 1.0 / 3.0).abs() < 0.001, "{table}");
}
