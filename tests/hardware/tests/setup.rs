//! `setup`, `status`, `reset` and `doctor` under a real kernel, checked with `msr-tools`.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use hardware_tests::{Machine, NOBODY, Run, built, rawpmc, rdmsr, skip, wrmsr};
use nix::fcntl::{Flock, FlockArg};
use serde_json::Value;

const WATCHDOG: &str = "/proc/sys/kernel/nmi_watchdog";
const RECORD: &str = "/run/rawpmc/cpu1.record";
const GENERATION: &str = "/run/rawpmc/cpu1.generation";
const JOURNAL: &str = "/run/rawpmc/journal.json";
const INTERRUPT: u64 = 1 << 20;
const ENABLE: u64 = 1 << 22;

/// Leaves the test on all but one emulated processor.
macro_rules! once {
    ($machine:expr) => {
        if $machine.profile().is_some_and(|profile| profile != "skylake") {
            skip!("the same on every processor");
        }
    };
}

fn text(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap().trim().into()
}

fn rdpmc_setting() -> String {
    let read = |pmu| fs::read_to_string(format!("/sys/bus/event_source/devices/{pmu}/rdpmc")).ok();
    ["cpu", "cpu_core"].into_iter().find_map(read).unwrap().trim().into()
}

/// Spares a process for each register, which counts in the emulator.
fn peek(cpu: usize, address: u32) -> Option<u64> {
    if !Path::new("/dev/cpu/0/msr").exists() {
        Command::new("modprobe").arg("msr").succeeds();
    }
    let mut bytes = [0; 8];
    File::open(format!("/dev/cpu/{cpu}/msr")).unwrap().read_exact_at(&mut bytes, address.into()).ok()?;
    Some(u64::from_le_bytes(bytes))
}

fn first_selector(machine: &Machine) -> u32 {
    if machine.is_intel() { 0x186 } else { 0xC001_0200 }
}

/// The control registers and settings. `reset` drops an interrupt bit that perf left in a selector.
fn state(machine: &Machine) -> (Vec<Option<u64>>, String, String) {
    let (step, others) = if machine.is_intel() { (1, vec![0x38D, 0x38F]) } else { (2, vec![0xC000_0301]) };
    let (first, mut registers) = (first_selector(machine), Vec::new());
    for cpu in [0].into_iter().chain(machine.cpu_of_each_kind()) {
        registers.extend((0..6).map(|index| peek(cpu, first + step * index).map(|bits| bits & !INTERRUPT)));
        registers.extend(others.iter().map(|&address| peek(cpu, address)));
    }
    (registers, text(WATCHDOG), rdpmc_setting())
}

fn hex(value: &Value) -> u64 {
    u64::from_str_radix(value.as_str().unwrap().trim_start_matches("0x"), 16).unwrap()
}

#[test]
#[ignore = "needs root and a PMU"]
fn setup_writes_what_the_dry_run_announced_and_reset_restores_it() {
    let machine = Machine::take();
    let before = state(&machine);
    let cpus: Vec<_> = machine.cpu_of_each_kind().iter().map(ToString::to_string).collect();
    let setup = format!("setup -c {} --format json", cpus.join(","));
    let plan = rawpmc(&setup).arg("--dry-run").as_nobody().succeeds().json();
    assert!(rawpmc(&setup).succeeds().stderr.contains("nobody"));
    assert_eq!((text(WATCHDOG), rdpmc_setting()), ("0".into(), before.2.clone()));
    assert_eq!(plan["cpus"].as_array().unwrap().len(), cpus.len());
    for cpu in plan["cpus"].as_array().unwrap() {
        let (number, writes) = (cpu["cpu"].to_string().parse().unwrap(), cpu["writes"].as_array().unwrap());
        assert!(writes.len() >= 3, "{cpu}");
        for write in writes {
            assert_eq!(
                rdmsr(number, hex(&write["msr"]).try_into().unwrap()),
                hex(&write["value"]),
                "{write}"
            );
        }
    }
    rawpmc("reset").succeeds();
    assert_eq!(state(&machine), before);
    assert!(!Path::new(RECORD).exists() && !Path::new(JOURNAL).exists());
}

#[test]
#[ignore = "needs root and a PMU"]
fn perf_does_not_zero_the_watchdogs_counter_after_setup() {
    let mut machine = Machine::take();
    once!(machine);
    if !machine.is_intel() {
        skip!("it knows Intel's registers only");
    }
    // Then no change of this setting makes perf clear its counters early.
    machine.set("/sys/bus/event_source/devices/cpu/rdpmc", "2");
    rawpmc("setup -c 1").succeeds();
    Command::new("taskset").args(["-c", "1", "true"]).succeeds();
    assert!(peek(1, 0x30A).unwrap() > 1 << 30);
}

#[test]
#[ignore = "needs root and a PMU"]
fn any_user_can_read_the_record_whatever_the_umask_and_none_can_hold_up_root() {
    let machine = Machine::take();
    once!(machine);
    Command::new("sh")
        .args(["-c", "umask 077; exec $0 setup -c 1 --allow all"])
        .arg(built("rawpmc"))
        .succeeds();
    let mode = |name: &str| fs::metadata(format!("/run/rawpmc/{name}")).unwrap().mode() & 0o777;
    let modes = ["", "cpu1.record", "cpu1.generation", "readers.lock", "setup.lock"].map(mode);
    assert_eq!(modes, [0o755, 0o644, 0o644, 0o644, 0o600]);
    let generation = || u64::from_le_bytes(fs::read(GENERATION).unwrap().try_into().unwrap());
    let (published, file) = (generation(), fs::metadata(GENERATION).unwrap().ino());
    assert_eq!(rawpmc_linux::set_up::load_record(1).unwrap().unwrap().generation, published);
    assert_eq!(rawpmc("status --format json").as_nobody().succeeds().json()["cpus"][0]["state"], "unchecked");

    let reader = Flock::lock(File::open("/run/rawpmc/readers.lock").unwrap(), FlockArg::LockShared).unwrap();
    assert!(rawpmc("reset").succeeds().stderr.contains("rdpmc stays allowed"));
    assert_eq!((rdpmc_setting().as_str(), generation()), ("2", published + (1 << 32)));
    assert_eq!(fs::metadata(GENERATION).unwrap().ino(), file);
    drop(reader);
    rawpmc("reset").succeeds();
    assert!(!Path::new(JOURNAL).exists());
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_counter_in_use_needs_force_and_status_names_a_changed_register() {
    let mut machine = Machine::take();
    once!(machine);
    machine.set(WATCHDOG, "0");
    let selector = first_selector(&machine);
    let original = peek(1, selector).unwrap() & !INTERRUPT;
    wrmsr(1, selector, 0x43_00C0);
    let refusal = rawpmc("setup -c 1").outcome();
    let forced = rawpmc("setup -c 1 --force").outcome();
    wrmsr(1, selector, 0);
    let status = rawpmc("status").outcome();
    rawpmc("reset").succeeds();
    let restored = peek(1, selector);
    wrmsr(1, selector, original);
    assert!(refusal.status == Some(1) && refusal.stderr.contains("in use by someone else"), "{refusal:?}");
    assert_eq!((forced.status, status.status, restored), (Some(0), Some(1), Some(0x43_00C0)));
    assert!(status.stderr.contains(&format!("({selector:#x}) holds 0x0")), "{status:?}");
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_setup_that_fails_half_way_undoes_itself() {
    let machine = Machine::take();
    let before = state(&machine);
    // CPU 0 is done by the time that CPU 1 turns out to ignore what is written.
    let script = "mount --bind /dev/zero /dev/cpu/1/msr && exec $0 setup -c 0-1";
    Command::new("unshare")
        .args(["-m", "sh", "-c", script])
        .arg(built("rawpmc"))
        .fails_saying("CPU 1 did not keep");
    assert_eq!(state(&machine), before);
    assert!(!Path::new(JOURNAL).exists());
}

#[test]
#[ignore = "needs root and a PMU"]
fn reset_undoes_a_setup_that_was_killed() {
    let machine = Machine::take();
    let (before, selector) = (state(&machine), first_selector(&machine));
    let mut setup = rawpmc("setup -c all").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while peek(1, selector).unwrap() & (ENABLE | INTERRUPT) != ENABLE && setup.try_wait().unwrap().is_none() {
        thread::sleep(Duration::from_millis(1));
    }
    setup.kill().unwrap();
    setup.wait().unwrap();
    assert_ne!(state(&machine), before);
    rawpmc("reset").succeeds();
    assert_eq!(state(&machine), before);
}

#[test]
#[ignore = "needs root and a PMU"]
fn setups_at_the_same_time_do_not_interleave() {
    let machine = Machine::take();
    once!(machine);
    let before = state(&machine);
    thread::scope(|scope| {
        for arguments in ["setup -c 0-1 -e branches", "setup -c 0-1 -e branch-misses --ring all"] {
            scope.spawn(|| rawpmc(arguments).succeeds());
        }
    });
    let status = rawpmc("status --format json").succeeds().json();
    assert_eq!(status["cpus"][0]["ring"].as_str().unwrap(), status["cpus"][1]["ring"]);
    rawpmc("reset").succeeds();
    assert_eq!(state(&machine), before);
}

#[test]
#[ignore = "needs root and a PMU"]
fn each_obstacle_has_its_own_message_and_changes_nothing() {
    let mut machine = Machine::take();
    once!(machine);
    let before = state(&machine);
    rawpmc("setup").as_nobody().fails_saying("only root");
    rawpmc("setup -c 1,4000").fails_saying("there is no CPU 4000");
    rawpmc("setup -e branchs").fails_saying("branches");
    rawpmc("setup -e r1,r2,r3,r4,r5,r6,r7,r8,r9,r10,r11").fails_saying("too many events");
    machine.set("/sys/module/msr/parameters/allow_writes", "off");
    rawpmc("setup").fails_saying("allow_writes=off");
    assert_eq!(state(&machine), before);
    machine.set("/sys/devices/system/cpu/cpu1/online", "0");
    rawpmc("setup").fails_saying("CPU 1 is offline");
    assert!(!Path::new(JOURNAL).exists());
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_group_can_read_energy_until_reset() {
    let machine = Machine::take();
    once!(machine);
    let energy = "/sys/class/powercap/intel-rapl:0/energy_uj";
    if !Path::new(energy).exists() {
        skip!("no powercap");
    }
    let can_read = || Command::new("cat").arg(energy).as_nobody().outcome().status == Some(0);
    let outcome = rawpmc(&format!("setup --energy --energy-group {NOBODY}")).succeeds();
    assert!(outcome.stderr.contains("CVE-2020-8694") && can_read());
    assert!(rawpmc_linux::set_up::load_record(1).unwrap().unwrap().energy);
    assert_eq!(fs::metadata("/dev/cpu/1/msr").unwrap().mode() & 0o077, 0);
    rawpmc("reset").succeeds();
    assert!(!can_read() && fs::metadata(energy).unwrap().gid() == 0);
}

#[test]
#[ignore = "needs root and a PMU"]
fn locked_down_setup_is_refused_and_doctor_says_why() {
    let machine = Machine::take();
    let before = state(&machine);
    rawpmc("setup").fails_saying("lockdown");
    assert_eq!(state(&machine), before);
    assert!(!Path::new(JOURNAL).exists());
    assert!(rawpmc("doctor").succeeds().stdout.contains("kernel lockdown forbids"));
}

#[test]
#[ignore = "needs root and a PMU"]
fn locked_down_kernels_can_still_share_energy() {
    let _machine = Machine::take();
    let energy = || rawpmc("energy -- true").as_nobody().outcome().status;
    rawpmc(&format!("setup -c 1 --energy-group {NOBODY}")).fails_saying("lockdown");
    assert_eq!(energy(), Some(1));
    assert!(
        rawpmc(&format!("setup --energy-group {NOBODY}")).succeeds().stderr.contains("no CPU was set up")
    );
    assert_eq!(energy(), Some(0));
    rawpmc("reset").succeeds();
    assert_eq!(energy(), Some(1));
}

#[test]
#[ignore = "needs root and a PMU"]
fn no_pmu_setup_is_refused_but_a_dry_run_and_doctor_work() {
    let _machine = Machine::take();
    rawpmc("setup").fails_saying("no PMU in this virtual machine");
    assert!(!Path::new("/run/rawpmc").exists());
    assert!(rawpmc("setup --dry-run").as_nobody().succeeds().stdout.contains("0x41412e"));
    assert!(rawpmc("doctor").as_nobody().succeeds().stdout.contains("no PMU in this virtual machine"));
}
