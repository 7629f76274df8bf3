//! `-g memory` and other PMUs outside the cores, under the kernel's own drivers.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::process::Command;
use std::time::Duration;

use hardware_tests::*;
use serde_json::Value;

const PMUS: &str = "/sys/bus/event_source/devices";

/// The total that a `rawpmc run` prints.
fn total(command: &mut Command) -> Value {
    let mut report: Value = serde_json::from_str(&command.succeeds().stderr).unwrap();
    report["regions"][0].take()
}

fn run(arguments: &str) -> Command {
    rawpmc(&format!("run --format json {arguments}"))
}

fn sleep(options: &str, length: Duration) -> Command {
    run(&format!("{options} -- sleep {}", length.as_secs_f64()))
}

#[track_caller]
fn figure(region: &Value, name: &str) -> f64 {
    let figure = region["values"][name]["total"].as_f64().or(region["metrics"][name].as_f64());
    figure.unwrap_or_else(|| panic!("no {name} in {region}"))
}

#[track_caller]
fn assert_absent(region: &Value, name: &str, words: &str) {
    assert!(region["unavailable"][name].to_string().contains(words), "{name}, `{words}`: {region}");
    assert!(region["metrics"]["dram-bytes"].is_null() && figure(region, "instructions") > 0.0, "{region}");
}

/// The GB/s that `perf stat -a` counts, with each box named by itself.
fn perf_gb_per_s(length: Duration) -> f64 {
    let names = Vec::from_iter(fs::read_dir(PMUS).unwrap().map(|pmu| pmu.unwrap().file_name()));
    let boxes = |stem| names.iter().filter_map(move |name| name.to_str().filter(|it| it.starts_with(stem)));
    let mut events = Vec::from_iter(boxes("amd_umc_").map(|pmu| format!("{pmu}/event=0xa/")));
    events.extend(boxes("uncore_imc_free_running_").map(|pmu| format!("{pmu}/event=0xff,umask=0x10/")));
    if events.is_empty() {
        events = ["0x07", "0x47"].map(|event| format!("amd_df/event={event},umask=0x38/")).into();
    }
    let mut perf = Command::new("perf");
    perf.args(["stat", "-a", "-x", ";", "-e", &events.join(","), "sleep", &length.as_secs_f64().to_string()]);
    let rate = |line: &str| {
        let cells = Vec::from_iter(line.split(';'));
        let bytes = if cells[1] == "MiB" { f64::from(1 << 20) } else { 64.0 };
        bytes * cells[0].parse::<f64>().unwrap() / cells[3].parse::<f64>().unwrap()
    };
    perf.succeeds().stderr.lines().map(rate).sum()
}

#[test]
#[ignore = "needs root and a PMU"]
fn the_bytes_are_those_of_the_model_and_of_perf_stat() {
    let machine = Machine::take();
    let Some(dram) = Dram::of(&machine) else { skip!("needs the emulator's memory controllers") };
    assert_within_one_percent(|length| {
        let total = total(&mut sleep("-g memory", length));
        let (time, rate) = (figure(&total, "time"), figure(&total, "dram-gb-per-s"));
        let mut figures =
            vec![("GB/s".into(), rate, dram.gb_per_s()), ("perf".into(), rate, perf_gb_per_s(length))];
        let mut expect =
            |name: String, per_ns: f64| figures.push((name.clone(), figure(&total, &name), per_ns * time));
        let all = dram.sockets.iter().fold([0.0; 2], |sum, socket| [sum[0] + socket[0], sum[1] + socket[1]]);
        let sockets = dram.sockets.iter().enumerate().filter(|_| dram.sockets.len() > 1);
        for (suffix, [reads, writes]) in
            sockets.map(|(at, it)| (format!("-socket{at}"), *it)).chain([(String::new(), all)])
        {
            expect(format!("dram-bytes{suffix}"), reads + writes);
            if dram.has_directions {
                expect(format!("dram-read-bytes{suffix}"), reads);
                expect(format!("dram-write-bytes{suffix}"), writes);
            }
        }
        if !machine.is_intel() {
            // Two L3s count 1 + 2 times as fast as the first, and four 1 + 2 + 3 + 4 times.
            let factor = if dram.sockets.len() == 1 { 3.0 } else { 10.0 };
            expect("llc-misses".into(), 0.005 * factor);
            expect("llc-references".into(), 0.05 * factor);
        }
        assert!(figure(&total, "instructions") > 0.0, "{total}");
        figures
    });
}

#[test]
#[ignore = "needs root and a PMU"]
fn events_in_perfs_spelling_and_the_vendors_are_summed_over_their_boxes() {
    let machine = Machine::take();
    let Some(dram) = Dram::of(&machine) else { skip!("needs the emulator's uncore") };
    // Each event has its count in a nanosecond. The TSC is counted on each of four CPUs.
    let mut events = vec![("msr/event=0/", 4.0 * 2.5)];
    events.extend_from_slice(match (machine.is_intel(), dram.sockets.len()) {
        (true, _) => &[
            ("uncore_imc/event=0x22/", 0.03),
            ("imc_free_running_1/data_write/", 0.008),
            ("UNC_M_CAS_COUNT_WR", 0.012),
        ],
        (false, 1) => &[("amd_l3/event=4,umask=1/", 0.015), ("amd_l3/event=4,umask=0xfe,cpu=2/", 0.09)],
        (false, _) => &[("llc-misses", 0.05), ("amd_umc_3/event=0xa/", 0.056), ("umc_cas_cmd.wr", 0.04)],
    });
    let options = String::from_iter(events.iter().map(|(event, _)| format!("-e {event} ")));
    assert_within_one_percent(|length| {
        let total = total(&mut sleep(&options, length));
        let time = figure(&total, "uncore-time");
        events.iter().map(|&(event, rate)| (event, figure(&total, event), rate * time)).collect()
    });
}

#[test]
#[ignore = "needs root and a PMU"]
fn each_live_row_has_the_bandwidth_of_its_interval() {
    let machine = Machine::take();
    let Some(dram) = Dram::of(&machine) else { skip!("needs the emulator's memory controllers") };
    assert_within_one_percent(|length| {
        let outcome = run(&format!("-a -g memory -I {} --interval-count 2", length.as_millis())).succeeds();
        let lines = outcome.stdout.lines().chain(outcome.stderr.lines());
        let rows = Vec::from_iter(lines.map(|line| serde_json::from_str::<Value>(line).unwrap()));
        assert_eq!(Vec::from_iter(rows.iter().map(|row| &row["kind"])), ["interval", "interval", "total"]);
        rows.iter().map(|row| ("GB/s", figure(row, "dram-gb-per-s"), dram.gb_per_s())).collect()
    });
}

#[test]
#[ignore = "needs root and a PMU"]
fn channels_that_take_turns_at_the_counters_give_an_estimate() {
    let machine = Machine::take();
    if machine.profile().as_deref() != Some("zen3") {
        skip!("needs a data fabric with four counters");
    }
    let others = String::from_iter((1..5).map(|event| format!("-e amd_df/event={event}/ ")));
    assert_within_one_percent(|length| {
        let total = total(&mut sleep(&format!("-g memory {others}"), length));
        assert_eq!(total["values"]["dram-accesses"]["estimated"], true, "{total}");
        vec![("GB/s", figure(&total, "dram-gb-per-s"), 2.688)]
    });
}

#[test]
#[ignore = "needs root and a PMU"]
fn without_privilege_the_cores_are_counted_and_the_setting_is_named() {
    let mut machine = Machine::take();
    if Dram::of(&machine).is_none() {
        skip!("needs the emulator's memory controllers");
    }
    machine.set_paranoid(2);
    assert_absent(&total(run("-g memory -- true").as_nobody()), "dram-gb-per-s", "perf_event_paranoid=0");
    let doctor = rawpmc("doctor").as_nobody().succeeds().stdout;
    assert!(doctor.contains("warning  memory") && doctor.contains("perf_event_paranoid=0"), "{doctor}");
    machine.set_paranoid(0);
    assert!(figure(&total(run("-g memory -- sleep 0.1").as_nobody()), "dram-bytes") > 0.0);
}

#[test]
#[ignore = "needs root and a PMU"]
fn without_the_driver_or_its_registers_the_cores_are_counted_and_there_is_no_zero() {
    let machine = Machine::take();
    if machine.profile().as_deref() != Some("alder-lake") {
        skip!("it unloads a module and changes the host bridge");
    }
    let modprobe = |words: &str| Command::new("modprobe").args(words.split(' ')).succeeds();
    let bridge = File::options().write(true).open("/sys/bus/pci/devices/0000:00:00.0/config").unwrap();
    let enable_registers = |on: bool| bridge.write_all_at(&[on.into()], 0x48).unwrap();
    let measure = || run("-g memory -- sleep 0.2");

    modprobe("-r intel_uncore");
    let (unloaded, doctor) = (total(&mut measure()), rawpmc("doctor").outcome().stdout);
    enable_registers(false);
    modprobe("intel_uncore");
    let silent = total(&mut measure());
    modprobe("-r intel_uncore");
    enable_registers(true);
    modprobe("intel_uncore");

    assert_absent(&unloaded, "dram-gb-per-s", "sudo modprobe intel_uncore");
    assert!(doctor.contains("warning  memory") && doctor.contains("sudo modprobe intel_uncore"), "{doctor}");
    assert_absent(&silent, "dram-reads", "counted nothing");
}

#[test]
#[ignore = "needs root and a PMU"]
fn doctor_lists_the_pmus_and_the_traffic_of_other_work() {
    let machine = Machine::take();
    let Some(dram) = Dram::of(&machine) else { skip!("needs the emulator's uncore") };
    let pmu = match (machine.is_intel(), dram.has_directions) {
        (true, _) => "uncore_imc_free_running (2 boxes)".into(),
        (false, true) => format!("amd_l3, amd_umc ({} boxes)", 2 * dram.sockets.len()),
        (false, false) => "amd_df, amd_l3".into(),
    };
    let doctor = rawpmc("doctor").succeeds().stdout;
    assert!(doctor.contains(&pmu) && doctor.contains("other work now moves"), "{doctor}");
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_c_program_counts_by_itself_or_with_the_counters_of_run() {
    let machine = Machine::take();
    let Some(dram) = Dram::of(&machine) else { skip!("needs the emulator's memory controllers") };
    let program = built("c/memory");
    // Under `run` it has no privilege, and so must use the descriptors of `run` even if it names the group.
    let under_run = |words: &[&str]| {
        let mut command = rawpmc("run -g memory -o /dev/null --");
        command.arg(&program).args(words).envs(["SUDO_UID", "SUDO_GID"].map(|it| (it, NOBODY.to_string())));
        command
    };
    let mut alone = Command::new(&program);
    alone.arg("memory");
    for command in [&mut alone, &mut under_run(&[]), &mut under_run(&["memory"])] {
        assert_within_one_percent(|length| {
            let stdout = command.env("NAP_MS", length.as_millis().to_string()).succeeds().stdout;
            let figures: Value = serde_json::from_str(stdout.lines().next().unwrap()).unwrap();
            assert!(figures["region"]["caveat"].to_string().contains("lower bound"), "{figures}");
            ["handle", "region"]
                .map(|key| (key, figures[key]["gb-per-s"].as_f64().unwrap(), dram.gb_per_s()))
                .into()
        });
    }
    let refused = alone.env("NAP_MS", "1").as_nobody().outcome();
    assert!(refused.stdout.contains("forbids counting for the whole machine"), "{refused:?}");
}
