//! `setup` keeps a CPU's counters from perf and from other users, until `reset`.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{fs, panic, thread};

use hardware_tests::*;
use nix::sys::resource::{Resource, setrlimit};
use rawpmc::{Backend, Metrics, Verdict};

const THIRD_USER: u32 = 4321;

fn open_on(cpu: usize) -> Result<Metrics, rawpmc::Error> {
    Metrics::builder().backend(Backend::Raw).pin(cpu).open()
}

#[track_caller]
fn assert_exact(metrics: &mut Metrics) {
    assert_eq!(median_of(metrics, "instructions", spin::<1000>), 2001, "{metrics}");
}

/// The `/proc` directories of all living processes of the command.
fn our_processes() -> Vec<String> {
    let is_ours = |directory: &String| {
        let stat = fs::read_to_string(format!("{directory}/stat")).unwrap_or_default();
        stat.contains("(rawpmc) ") && !stat.contains("(rawpmc) Z")
    };
    let directories = fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().path().display().to_string());
    directories.filter(is_ours).collect()
}

fn eventually(what: &str, holds: impl Fn() -> bool) {
    let holds_soon = |_| {
        thread::sleep(Duration::from_millis(20));
        holds()
    };
    assert!((0..1500).any(holds_soon), "{what}");
}

fn rdpmc_setting() -> (String, String) {
    let paths = ["cpu", "cpu_core"].map(|pmu| format!("/sys/bus/event_source/devices/{pmu}/rdpmc"));
    paths.into_iter().find_map(|path| Some((fs::read_to_string(&path).ok()?.trim().into(), path))).unwrap()
}

fn bare_rdpmc_works_for(user: u32) -> bool {
    Command::new(built("bare-rdpmc")).uid(user).gid(user).outcome().status == Some(0)
}

/// Runs `body` while `perf record -a` does.
fn beside_perf_record(body: impl FnOnce()) {
    let mut perf = Command::new("perf");
    perf.args("record -a -F 50 -B -N --no-bpf-event --synth no -o /dev/shm/perf.data -- sh -c".split(' '));
    perf.arg("echo; read end").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut perf: Child = perf.spawn().unwrap();
    let started = BufReader::new(perf.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    let outcome = panic::catch_unwind(panic::AssertUnwindSafe(body));
    drop(perf.stdin.take());
    perf.wait().unwrap();
    assert_eq!(started, 1, "perf record did not start");
    outcome.unwrap();
}

#[test]
#[ignore = "needs root and a PMU"]
fn only_the_caller_of_sudo_can_read_and_reset_leaves_nothing() {
    let mut machine = Machine::take();
    machine.set_paranoid(3);
    assert!(rawpmc("setup -c 1").succeeds().stderr.contains("only nobody can read"));
    let sort = |user| {
        let mut sort = Command::new("taskset");
        sort.args(["-c", "1"]).arg(built("examples/sort")).arg("1000").uid(user).gid(user).succeeds().stdout
    };
    assert!(sort(NOBODY).contains("Back end raw") && sort(0).contains("Back end raw"));
    let refusal = sort(THIRD_USER);
    assert!(refusal.contains("Back end clock") && refusal.contains("--allow 4321"), "{refusal}");
    assert!(!bare_rdpmc_works_for(THIRD_USER));

    let [holder] = &our_processes()[..] else { panic!("{:?}", our_processes()) };
    let status = fs::read_to_string(format!("{holder}/status")).unwrap();
    for line in ["CapPrm:\t0000000000000000", "NoNewPrivs:\t1", "Uid:\t65533\t65533\t65533"] {
        assert!(status.contains(line), "{status}");
    }
    rawpmc("reset").succeeds();
    eventually("the holder ends", || our_processes().is_empty());
    assert!(!Path::new("/run/rawpmc/cpu1.socket").exists());
    let counted =
        Command::new("perf").args("stat -x, -C 1 -e instructions true".split(' ')).succeeds().stderr;
    assert!(counted.lines().any(|line| line.starts_with(|first: char| first.is_ascii_digit())), "{counted}");
}

#[test]
#[ignore = "needs root and a PMU"]
fn allow_names_another_user_or_all_and_plain_root_allows_root() {
    let mut machine = Machine::take();
    machine.set_paranoid(3);
    let nobody_can_open = || as_nobody(|_| open_on(1).is_ok());
    rawpmc("setup -c 1").env_remove("SUDO_UID").succeeds();
    assert!(!nobody_can_open() && open_on(1).is_ok());
    rawpmc("setup -c 1 --allow all").succeeds();
    as_nobody(|_| drop(open_on(1).unwrap()));
    assert!(bare_rdpmc_works_for(THIRD_USER));
    rawpmc("setup -c 1 --allow daemon").succeeds();
    assert!(!nobody_can_open() && !bare_rdpmc_works_for(THIRD_USER));
    assert_eq!(rawpmc("status --format json").succeeds().json()["cpus"][0]["allow"], "1");
    rawpmc("setup -c 1 --allow no-such-user").fails_saying("there is no user");
}

#[test]
#[ignore = "needs root and a PMU"]
fn counts_stay_exact_beside_perf_record_perf_stat_and_the_watchdog() {
    let mut machine = Machine::take();
    machine.set_paranoid(3);
    for cpu in machine.cpu_of_each_kind() {
        rawpmc(&format!("setup -c {cpu}")).succeeds();
        let mut metrics = open_on(cpu).unwrap();
        let on = |cpu: usize, line: &str| {
            Command::new("taskset").args(["-c", &cpu.to_string(), "sh", "-c", line]).succeeds()
        };
        beside_perf_record(|| {
            assert_exact(&mut metrics);
            as_nobody(|_| assert_exact(&mut open_on(cpu).unwrap()));
        });
        let visitor = on(cpu, "perf stat -e instructions:u,branches:uD true").stderr;
        assert!(visitor.contains("not counted"), "{visitor}");
        on(0, "echo 1 >/proc/sys/kernel/nmi_watchdog; echo 0 >/proc/sys/kernel/nmi_watchdog");
        assert_exact(&mut metrics);
        rawpmc("status").succeeds();
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn one_process_holds_all_cpus_of_a_setup_and_lets_go_of_each_by_itself() {
    let _machine = Machine::take();
    rawpmc("setup -c 1-2").succeeds();
    assert_eq!(our_processes().len(), 1);
    let mut metrics = open_on(2).unwrap();
    rawpmc("reset -c 1").succeeds();
    let stat = Command::new("perf").args("stat -x, -A -C 1,2 -e r00c0 true".split(' ')).succeeds().stderr;
    let is_counted = |cpu| stat.lines().any(|line| line.starts_with(cpu) && !line.contains("not counted"));
    assert!(is_counted("CPU1") && !is_counted("CPU2"), "{stat}");
    assert_exact(&mut metrics);
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_killed_holder_voids_open_readers_refuses_new_ones_and_shows_in_status() {
    let _machine = Machine::take();
    rawpmc("setup -c 1").succeeds();
    let mut metrics = open_on(1).unwrap();
    let holder = our_processes().remove(0);
    Command::new("sh").args(["-c", "kill -KILL ${0#/proc/}", &holder]).succeeds();
    eventually("the holder dies", || {
        !Path::new(&format!("{holder}/task")).read_dir().is_ok_and(|all| all.count() > 1)
    });
    measure(&mut metrics, thousand_nops);
    assert_eq!((metrics.verdict(), metrics.get("instructions")), (Verdict::Invalid, None));
    assert!(metrics.reason().unwrap().contains("was killed"), "{metrics}");
    assert!(open_on(1).unwrap_err().to_string().contains("was killed"));
    assert!(
        rawpmc("status --format json").as_nobody().fails_saying("was killed").stdout.contains("holder-died")
    );
    rawpmc("setup -c 1").succeeds();
    assert_exact(&mut open_on(1).unwrap());
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_cpu_that_was_offline_is_no_longer_set_up() {
    let mut machine = Machine::take();
    rawpmc("setup -c 1").succeeds();
    let mut metrics = open_on(1).unwrap();
    for state in ["0", "1"] {
        machine.set("/sys/devices/system/cpu/cpu1/online", state);
    }
    eventually("the holder ends", || our_processes().is_empty());
    move_to(1);
    measure(&mut metrics, thousand_nops);
    assert!(
        metrics.get("instructions").is_none() && metrics.reason().unwrap().contains("offline"),
        "{metrics}"
    );
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_pinned_event_of_someone_else_is_refused_unless_forced() {
    let _machine = Machine::take();
    let beside_pinned_event = |options: &str| {
        let mut perf = Command::new("perf");
        perf.args("stat -C 1 -e r00c4:D".split(' ')).arg(built("rawpmc")).args(options.split(' ')).outcome()
    };
    let refusal = beside_pinned_event("setup -c 1 -e instructions").stderr;
    assert!(refusal.contains("error:") && refusal.contains("--force"), "{refusal}");
    assert!(!Path::new("/run/rawpmc/journal.json").exists());
    assert!(beside_pinned_event("setup -c 1 --force").stderr.contains("perf may spoil"));
}

#[test]
#[ignore = "needs root and a PMU"]
fn rdpmc_goes_back_by_itself_once_the_last_reader_has_ended() {
    let _machine = Machine::take();
    let before = rdpmc_setting();
    rawpmc("setup -c 1 --allow all").succeeds();
    let reader = open_on(1).unwrap();
    assert!(rawpmc("reset").succeeds().stderr.contains("rdpmc stays allowed"));
    assert_eq!(rdpmc_setting().0, "2");
    drop(reader);
    eventually("all is put back", || our_processes().is_empty());
    assert_eq!((rdpmc_setting(), Path::new("/run/rawpmc/journal.json").exists()), (before, false));
}

#[test]
#[ignore = "needs root and a PMU"]
fn rdpmc_being_off_is_noticed_by_a_process_that_can_start_no_other() {
    let mut machine = Machine::take();
    rawpmc("setup -c 1").succeeds();
    let open_with_no_clone = |check: fn(Result<Metrics, rawpmc::Error>)| {
        in_forked_child(|| {
            nix::unistd::setuid(NOBODY.into()).unwrap();
            setrlimit(Resource::RLIMIT_NPROC, 0, 0).unwrap();
            check(open_on(1));
        });
    };
    open_with_no_clone(|opened| assert_exact(&mut opened.unwrap()));
    machine.set(&rdpmc_setting().1, "0");
    open_with_no_clone(|opened| assert!(opened.unwrap_err().to_string().contains("switched off")));
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_set_up_with_no_holder_is_read_and_vouches_for_no_region_that_slept() {
    let _machine = Machine::take();
    rawpmc("setup -c 1 --allow all").succeeds();
    fs::rename("/run/rawpmc/cpu1.socket", "/run/rawpmc/aside").unwrap();
    let opened = open_on(1);
    fs::rename("/run/rawpmc/aside", "/run/rawpmc/cpu1.socket").unwrap();
    let mut metrics = opened.unwrap();
    assert_exact(&mut metrics);
    measure(&mut metrics, || thread::sleep(Duration::from_millis(5)));
    assert_eq!(metrics.verdict(), Verdict::Unchecked);
}
