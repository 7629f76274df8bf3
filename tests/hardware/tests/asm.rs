//! `rawpmc asm`, through perf, on a CPU that is set up, and with `-c`.

use std::fs;
use std::process::Command;

use hardware_tests::{Machine, Run, built, rawpmc, signature, skip};
use serde_json::Value;

const THREE: &str = "add rax, rbx; imul rcx, rcx; mov rdx, [rsi]";

fn asm(options: &str, snippet: &str) -> Command {
    let mut command = rawpmc(&format!("asm --format json --timeout 100 {options}"));
    command.arg(snippet);
    command
}

/// Twelve raw events, each with its selector.
fn twelve() -> impl Iterator<Item = (String, u64)> {
    (1..=12).map(|umask| (format!("r{umask:02x}24"), umask << 8 | 0x24))
}

#[track_caller]
fn assert_exact(result: &Value, backend: &str, instructions: f64) {
    assert_eq!(
        (&result["backend"], &result["cycles_from"]),
        (&backend.into(), &"counter".into()),
        "{result}"
    );
    assert_eq!(result["per_copy"]["instructions"], instructions, "{result}");
    assert_eq!(result["per_copy"]["cycles"], 3.0 * instructions, "{result}");
    assert_eq!(result["verdict"], "clean", "{result}");
}

#[test]
#[ignore = "needs root and a PMU"]
fn three_instructions_count_three_and_twelve_events_follow_the_rule_on_raw_and_perf() {
    let mut machine = Machine::take();
    if machine.profile().is_none() {
        skip!("the counts follow the emulator's rule");
    }
    machine.set_paranoid(2);
    let events = Vec::from_iter(twelve().map(|(name, _)| name)).join(",");
    let on_cpus = machine.cpu_of_each_kind().into_iter().map(|cpu| (format!("-c {cpu}"), "raw"));
    for (options, backend) in on_cpus.chain([(String::new(), "perf")]) {
        let measure = |events: &str| {
            let mut command = asm(&format!("{options} {events}"), THREE);
            if backend == "perf" { command.as_nobody() } else { &mut command }.succeeds().json()
        };
        assert_exact(&measure(""), backend, 3.0);
        let result = measure(&format!("-e {events}"));
        assert_exact(&result, backend, 3.0);
        assert!(result["passes"].as_u64().unwrap() > 1);
        for (name, config) in twelve() {
            assert_eq!(result["per_copy"][&name], 3.0 * signature(config, 0) as f64, "{name} {options}");
        }
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn root_counts_where_users_may_not_and_a_user_reads_a_cpu_that_is_set_up() {
    let mut machine = Machine::take();
    if machine.profile().is_none() {
        skip!("the counts follow the emulator's rule");
    }
    machine.set_paranoid(3);
    assert_exact(&asm("--latency", "imul rax, rbx").succeeds().json(), "perf", 1.0);
    assert_eq!(asm("", THREE).as_nobody().succeeds().json()["cycles_from"], "clock");
    rawpmc("setup -c 1").succeeds();
    let mut pinned = Command::new("taskset");
    pinned.args(["-c", "1"]).arg(built("rawpmc")).args(asm("--throughput", "imul rax, rbx").get_args());
    assert_exact(&pinned.as_nobody().succeeds().json(), "raw", 1.0);
}

#[test]
#[ignore = "needs root and a PMU"]
fn ports_has_an_event_for_each_port_or_says_that_the_core_has_none() {
    let machine = Machine::take();
    // The selectors are those of Intel's lists for the two cores.
    let (first, config, count) = match machine.profile().as_deref() {
        Some("skylake") => ("UOPS_DISPATCHED_PORT.PORT_0", 0x01a1, 8),
        Some("alder-lake") => ("UOPS_DISPATCHED.PORT_0", 0x01b2, 7),
        Some("zen4") => return drop(asm("-g ports", THREE).fails_saying("execution ports")),
        _ => skip!("the ports of this processor are not listed here"),
    };
    let figures = asm("-g ports", THREE).succeeds().json()["per_copy"].take();
    assert_eq!(figures[first], 3.0 * signature(config, 0) as f64);
    assert_eq!(figures.as_object().unwrap().keys().filter(|name| name.contains(".PORT_")).count(), count);
}

#[test]
#[ignore = "needs root and a PMU"]
fn the_machine_is_put_back_after_a_fault_and_an_endless_loop() {
    let _machine = Machine::take();
    let state = || {
        let files = ["/proc/sys/kernel/nmi_watchdog", "/sys/bus/event_source/devices/cpu/rdpmc"];
        (files.map(|file| fs::read_to_string(file).ok()), rawpmc("status").outcome().stdout)
    };
    let before = state();
    asm("-c 1", "mov eax, 107; syscall; mov al, [rax]").fails_saying("address 0xfffe ");
    assert_eq!(state(), before);
    asm("-c 1 --timeout 1", "1: jmp 1b").fails_saying("did not end");
    assert_eq!(state(), before);
}
