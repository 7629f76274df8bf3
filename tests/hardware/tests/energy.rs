//! RAPL through the library and `rawpmc energy`. The emulator's wattages are those of its README.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::{MetadataExt, chown};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use hardware_tests::{Machine, NOBODY, Run, built, rawpmc, rdmsr, skip};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

const REGION: &str = env!("CARGO_BIN_EXE_energy-region");
const SOURCES: [&str; 3] = ["msr", "perf", "powercap"];

/// The machine, with the MSR device.
fn machine() -> Machine {
    let machine = Machine::take();
    Command::new("modprobe").arg("msr").succeeds();
    machine
}

/// For tests that need one machine only.
macro_rules! one_machine {
    () => {{
        if std::env::var("VPMU_CPU").is_ok_and(|profile| profile != "skylake") {
            skip!("not specific to a processor");
        }
        machine()
    }};
}

fn emulated_watts(profile: &str) -> &'static [(&'static str, f64)] {
    match profile {
        "haswell" => &[("package", 40.0), ("cores", 25.0), ("graphics", 3.0), ("dram", 7.0)],
        "skylake" => {
            &[("package", 40.0), ("cores", 25.0), ("graphics", 3.0), ("dram", 7.0), ("platform", 65.0)]
        }
        "skylake-server" => &[("package", 40.0), ("dram", 7.0)],
        "sapphire-rapids" => &[("package", 40.0), ("dram", 7.0), ("platform", 65.0)],
        "alder-lake" => &[("package", 40.0), ("cores", 25.0), ("graphics", 3.0), ("platform", 65.0)],
        _ => &[("package", 40.0), ("core", 5.0)],
    }
}

fn region(arguments: &str) -> Command {
    let mut command = Command::new(REGION);
    command.args(arguments.split(' '));
    command
}

fn regions(command: &mut Command) -> Vec<Value> {
    serde_json::from_value(command.succeeds().json()).unwrap()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

fn seconds(region: &Value) -> f64 {
    number(&region["values"]["time"]["total"]) / 1e9
}

fn first_package(region: &Value) -> &Value {
    region["energy"].get("package").unwrap_or(&region["energy"]["package-0"])
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

#[track_caller]
fn assert_near(what: &str, found: f64, expected: f64, percent: f64) {
    println!("{what}: {found:.4} against {expected:.4}");
    assert!((found / expected - 1.0).abs() * 100.0 <= percent, "{what}: {found}, not {expected}");
}

fn spawn(command: &mut Command) -> Child {
    command.stdout(Stdio::piped()).spawn().unwrap()
}

/// What `perf stat` makes of one second, in watts.
fn perf_stat() -> Vec<(&'static str, f64)> {
    let domains =
        [("package", "pkg"), ("cores", "cores"), ("graphics", "gpu"), ("dram", "ram"), ("platform", "psys")];
    let is_offered = |event: &str| Path::new(&format!("/sys/devices/power/events/energy-{event}")).exists();
    let offered: Vec<_> = domains.into_iter().filter(|(_, event)| is_offered(event)).collect();
    let events = offered.iter().map(|(_, event)| format!("-epower/energy-{event}/"));
    let rows =
        Command::new("perf").args(["stat", "-C0", "-x,"]).args(events).args(["sleep", "1"]).succeeds().stderr;
    let watts = rows.lines().map(|row| {
        let field = |index| row.split(',').nth(index).and_then(|field| field.parse::<f64>().ok()).expect(row);
        field(0) / field(3) * 1e9
    });
    offered.iter().map(|(domain, _)| *domain).zip(watts).collect()
}

/// Each source's totals over the same second.
fn totals_and_perf_stat() -> ([Value; 3], Vec<(&'static str, f64)>) {
    // On CPU 0 no read has to wait for another CPU, which a busy host may have descheduled.
    let watches = SOURCES.map(|source| {
        let arguments = ["energy", "-d1", "--format=json", "--source", source];
        spawn(Command::new("taskset").args(["-c", "0"]).arg(built("rawpmc")).args(arguments))
    });
    let by_perf = perf_stat();
    let total = |watch: Child| {
        serde_json::from_slice::<Value>(&watch.wait_with_output().unwrap().stdout).unwrap()["regions"][0]
            .take()
    };
    (watches.map(total), by_perf)
}

#[test]
#[ignore = "needs root and a PMU"]
fn each_source_gives_each_domains_wattage_and_agrees_with_perf_stat() {
    let machine = machine();
    let (totals, mut by_perf) = totals_and_perf_stat();
    let Some(profile) = machine.profile() else {
        // Real power varies, and the measurements overlap only roughly.
        for (source, total) in SOURCES.iter().zip(&totals) {
            assert_near(source, number(&first_package(total)["watts"]), by_perf[0].1, 25.0);
        }
        return;
    };
    for &(domain, expected) in emulated_watts(&profile) {
        let peer =
            |by_perf: &[(&str, f64)]| by_perf.iter().find(|(name, _)| *name == domain).map(|row| row.1);
        for (source, total) in SOURCES.iter().zip(&totals) {
            if (domain, *source) == ("core", "perf") {
                assert!(total["unavailable"]["core"].is_string(), "Linux 6.12 has no event for it: {total}");
                continue;
            }
            let (what, watts) = (format!("{domain} by {source}"), number(&total["energy"][domain]["watts"]));
            assert_near(&what, watts, expected, 2.0);
            // A stall between its count and its clock throws `perf stat` off.
            for _ in 0..8 {
                if peer(&by_perf).is_some_and(|peer| (watts / peer - 1.0).abs() > 0.02) {
                    by_perf = perf_stat();
                }
            }
            peer(&by_perf)
                .into_iter()
                .for_each(|peer| assert_near(&format!("{what}, perf stat"), watts, peer, 2.0));
        }
    }
    assert_eq!(
        totals[0]["energy"].as_object().unwrap().len(),
        emulated_watts(&profile).len(),
        "{}",
        totals[0]
    );
}

#[test]
#[ignore = "needs root and a PMU"]
fn energy_wrap_inside_a_region_gives_the_right_joules() {
    let machine = one_machine!();
    let to_go = || (1 << 32) - rdmsr(1, 0x611);
    let Some(wait) =
        machine.profile().map(|_| to_go() as f64 / (40.0 * 16_384.0)).filter(|&wait| wait < 60.0)
    else {
        skip!("needs vpmu's --energy-wrap");
    };
    let region = &regions(&mut region(&format!("plain {:.0} 1", (wait + 0.2) * 1e6)))[0];
    assert!(to_go() > 1 << 31, "the counter did not wrap");
    assert_near("joules", number(&first_package(region)["joules"]), 40.0 * seconds(region), 2.0);
}

#[test]
#[ignore = "needs root and a PMU"]
fn energy_changes_no_instruction_count() {
    let _machine = one_machine!();
    let counts = ["off", "plain", "aligned"].map(|mode| {
        let regions = regions(&mut region(&format!("{mode} 0 5")));
        let is_metered =
            first_package(&regions[0]).is_object() || regions[0]["unavailable"]["package"].is_string();
        assert_eq!(is_metered, mode != "off");
        median(regions.iter().map(|region| number(&region["values"]["instructions"]["total"])))
    });
    assert_eq!(counts, [1000.0; 3]);
}

#[test]
#[ignore = "needs root and a PMU"]
fn energy_costs_one_system_call_for_each_domain_at_each_end() {
    let _machine = one_machine!();
    let [without, with] = ["off", "plain"].map(|mode| {
        let outcome = Command::new("strace").args([REGION, mode, "0", "1"]).succeeds();
        let inside = outcome.stderr.lines().skip_while(|line| !line.starts_with("write(2, \"before"));
        inside.take_while(|line| !line.starts_with("write(2, \"after")).count()
    });
    // Only a long region has a figure for each domain.
    let domains = regions(&mut region("plain 200000 1"))[0]["energy"].as_object().unwrap().len();
    assert!(without > 0 && domains > 0);
    assert_eq!(with - without, 2 * domains);
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_20_us_region_has_no_value() {
    let _machine = one_machine!();
    let regions = regions(&mut region("plain 20 5"));
    let mut reasons = regions.iter().filter_map(|region| region["unavailable"]["package"].as_str());
    assert!(reasons.any(|reason| reason.starts_with("below resolution")), "{regions:?}");
}

#[test]
#[ignore = "needs root and a PMU"]
fn an_aligned_3_ms_region_comes_within_a_tenth() {
    let machine = one_machine!();
    let watts = match machine.profile() {
        Some(_) => 40.0,
        None => number(&first_package(&regions(&mut region("plain 1000000 1"))[0])["watts"]),
    };
    let regions = regions(&mut region("aligned 3000 21"));
    // A region that is descheduled lasts longer, so each is held against its own time.
    let error = |region| (number(&first_package(region)["joules"]) / (watts * seconds(region)) - 1.0).abs();
    assert_near("1 + median error", 1.0 + median(regions.iter().map(error)), 1.0, 10.0);
}

#[test]
#[ignore = "needs root and a PMU"]
fn an_ordinary_user_gets_counters_and_the_cure_for_energy() {
    let mut machine = one_machine!();
    machine.set_paranoid(2);
    let region = &regions(region("plain 0 1").as_nobody())[0];
    assert!(number(&region["values"]["instructions"]["total"]) >= 1000.0);
    assert!(region["unavailable"]["package"].as_str().unwrap().contains("setup --energy-group"), "{region}");
    rawpmc("energy -d 0.01").as_nobody().fails_saying("setup --energy-group");
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_command_keeps_its_status_inherits_no_counter_and_is_traced_and_plotted() {
    let _machine = one_machine!();
    let directory = tempfile::tempdir().unwrap();
    let mut energy = rawpmc("energy --trace t.csv --plot p.svg -o r.json -- sh -c");
    let outcome = energy.arg("ls -l /proc/self/fd; sleep 0.1; exit 7").current_dir(&directory).outcome();
    assert_eq!(outcome.status, Some(7), "{outcome:?}");
    assert!(!outcome.stdout.contains("/dev/cpu") && !outcome.stdout.contains("anon_inode"), "{outcome:?}");

    let read = |name| fs::read_to_string(directory.path().join(name)).unwrap();
    let saved: Value = serde_json::from_str(&read("r.json")).unwrap();
    // A row that comes too soon has an empty field. Its energy is in the next row, unless it is the last.
    let (mut joules, mut covered, mut seconds) = (0.0, 0.0, 0.0);
    for row in read("t.csv").lines().skip(1) {
        let fields: Vec<_> = row.split(',').collect();
        seconds = fields[0].parse().unwrap();
        if !fields[1].is_empty() {
            (joules, covered) = (joules + fields[1].parse::<f64>().unwrap(), seconds);
        }
    }
    assert!(seconds - covered < 0.011, "the last {} s have no figure", seconds - covered);
    let total = number(&first_package(&saved["regions"][0])["joules"]);
    // A part of the total is known only to one update of RAPL at each end.
    let percent = if covered < seconds { 100.0 * 0.002 / covered } else { 0.01 };
    assert_near("the trace's sum", joules, total * covered / seconds, percent);
    assert!(read("p.svg").contains("package"));
}

#[test]
#[ignore = "needs root and a PMU"]
fn an_interrupt_ends_the_live_view_with_totals_and_is_passed_to_a_command() {
    let _machine = one_machine!();
    for (arguments, status) in [("energy -i 0.05", 0), ("energy --trace /dev/stdout -- sleep 60", 130)] {
        let mut child = spawn(&mut rawpmc(arguments));
        let (mut out, mut text) = (BufReader::new(child.stdout.take().unwrap()), String::new());
        out.read_line(&mut text).unwrap();
        kill(Pid::from_raw(child.id().cast_signed()), Signal::SIGINT).unwrap();
        out.read_to_string(&mut text).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(status));
        assert!(text.contains("Energy: package"), "{text}");
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn under_sudo_the_command_and_the_files_are_the_callers() {
    let _machine = one_machine!();
    let directory = tempfile::tempdir().unwrap();
    chown(&directory, Some(NOBODY), None).unwrap();
    let mut energy = rawpmc("energy --trace t.csv --plot p.svg -o r.json -- touch made");
    energy.current_dir(&directory).env("SUDO_UID", NOBODY.to_string()).succeeds();
    for name in ["t.csv", "p.svg", "r.json", "made"] {
        let metadata = directory.path().join(name).metadata().unwrap();
        assert_eq!(metadata.uid(), NOBODY, "{name}");
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn gaps_finds_the_update_interval() {
    let machine = one_machine!();
    let directory = tempfile::tempdir().unwrap();
    let found = rawpmc("energy gaps -n 200 --format json").current_dir(&directory).succeeds().json();
    let percent = if machine.profile().is_some() { 2.0 } else { 10.0 };
    assert_near("mean gap", number(&found["mean_gap"]["microseconds"]), 1e6 / 1024.0, percent);
    let file = fs::read_to_string(directory.path().join("gaps.csv")).unwrap();
    let ticks: u64 = file.lines().map(|line| line.parse::<u64>().unwrap()).sum();
    assert_near("gaps.csv", ticks as f64 / 200.0, number(&found["mean_gap"]["ticks"]), 0.001);
}

#[test]
#[ignore = "needs root and a PMU"]
fn no_pmu_energy_says_that_there_is_no_rapl() {
    let _machine = machine();
    let directory = tempfile::tempdir().unwrap();
    for arguments in ["energy gaps", "energy -- true"] {
        assert_eq!(rawpmc(arguments).current_dir(&directory).fails_saying("no RAPL").status, Some(1));
    }
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 0);
}
