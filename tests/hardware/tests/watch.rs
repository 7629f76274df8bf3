//! Attaching and timelines, held against `perf stat` with the same flags.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::process::{self, Child, Command};
use std::sync::Barrier;
use std::thread;

use hardware_tests::{Machine, Run, built, move_thread, move_to, rawpmc, signature, skip, spin};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sched::sched_getaffinity;
use nix::sys::signal::{Signal, kill};
use nix::sys::stat::Mode;
use nix::unistd::{Pid, gettid, mkfifo};
use serde_json::Value;
use tempfile::TempDir;

const SUBJECT: &str = env!("CARGO_BIN_EXE_run-subject");
/// The CPU of each worker, and its millions of instructions. On the hybrid the CPUs are of different kinds.
const WORK: [(usize, u64); 2] = [(1, 30), (3, 60)];

/// A tool that counts only between `enable` and `disable`.
struct Watcher {
    child: Child,
    fifos: [File; 2],
    directory: TempDir,
}

impl Watcher {
    fn start(command: &mut Command) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let fifos = ["control", "ack"].map(|name| {
            mkfifo(&directory.path().join(name), Mode::S_IRWXU).unwrap();
            File::options().read(true).write(true).open(directory.path().join(name)).unwrap()
        });
        command.args(["-D", "-1", "--control", "fifo:control,ack", "-o", "out"]).env_remove("SUDO_UID");
        let child = command.current_dir(&directory).spawn().unwrap();
        move_thread(Pid::from_raw(child.id().cast_signed()), 0);
        let mut watcher = Self { child, fifos, directory };
        watcher.tell("ping");
        watcher
    }

    fn tell(&mut self, command: &str) {
        self.fifos[0].write_all(format!("{command}\n").as_bytes()).unwrap();
        while poll(&mut [PollFd::new(self.fifos[1].as_fd(), PollFlags::POLLIN)], 1000_u16) != Ok(1) {
            // A panic would leave the workers waiting for their turn.
            if let Some(status) = self.child.try_wait().unwrap() {
                eprintln!("the tool ended with {status}");
                process::exit(1);
            }
        }
        let mut answer = [0; 5];
        self.fifos[1].read_exact(&mut answer).unwrap();
        assert_eq!(&answer, b"ack\n\0");
    }

    fn stop(mut self) -> String {
        kill(Pid::from_raw(self.child.id().cast_signed()), Signal::SIGINT).unwrap();
        self.child.wait().unwrap();
        fs::read_to_string(self.directory.path().join("out")).unwrap()
    }
}

/// The output of each tool for one round of [`WORK`], between two that are not to be counted. `tools` is given
/// the workers' ids.
fn watch<const N: usize>(tools: impl FnOnce([Pid; 2]) -> [Command; N], before: impl FnOnce()) -> [String; N] {
    let (turn, (sender, ids)) = (&Barrier::new(3), std::sync::mpsc::channel());
    let round = || _ = [turn.wait(), turn.wait()];
    thread::scope(|scope| {
        let workers = WORK.map(|(cpu, millions)| {
            let sender = sender.clone();
            scope.spawn(move || {
                move_to(cpu);
                sender.send(gettid()).unwrap();
                for millions in [10, millions, 10] {
                    turn.wait();
                    (0..millions).for_each(|_| spin::<500_000>());
                    turn.wait();
                }
                turn.wait();
            });
            ids.recv().unwrap()
        });
        let mut watchers = tools(workers).map(|mut tool| Watcher::start(&mut tool));
        before();
        for command in ["enable", "disable"] {
            round();
            watchers.iter_mut().for_each(|watcher| watcher.tell(command));
        }
        round();
        let outputs = watchers.map(Watcher::stop);
        turn.wait();
        outputs
    })
}

/// perf scales each kind of core of a hybrid up to the whole time, unless it is told not to.
fn perf(flags: &str) -> Command {
    let mut perf = Command::new("perf");
    perf.args(["stat", "-x", ";", "--no-scale", "-e", "instructions:u"]).args(flags.split_whitespace());
    perf
}

/// perf's count for each of its rows, whose name is empty if there is only one.
fn perfs_rows(output: &str) -> BTreeMap<String, u64> {
    let mut rows = BTreeMap::new();
    for cells in output.lines().map(|line| Vec::from_iter(line.split(';'))) {
        let Some(at) = cells.iter().position(|cell| cell.contains("instructions")).filter(|&at| at >= 2)
        else {
            continue;
        };
        let name = if at > 2 { cells[0] } else { "" };
        let name = name.replace("CPU", "cpu ").replace("-D0-C", " core ");
        let name = name.strip_prefix('S').map_or(name.clone(), |rest| format!("socket {rest}"));
        *rows.entry(name).or_default() += cells[at - 2].parse().unwrap_or(0);
    }
    rows
}

fn lines(output: &str) -> Vec<Value> {
    output.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("{output}"))).collect()
}

/// The total of each part, after checking that the intervals add up to it exactly.
fn totals(output: &str) -> BTreeMap<String, Value> {
    let (totals, intervals): (Vec<_>, Vec<_>) =
        lines(output).into_iter().partition(|line| line["kind"] == "total");
    let totals = Vec::from_iter(totals.into_iter().filter(|total| total["region"] == "total"));
    for total in &totals {
        let own = || intervals.iter().filter(|line| line["part"] == total["part"]);
        for (event, count) in total["counts"].as_object().unwrap() {
            let sum: Option<u64> = own().map(|line| line["counts"][event].as_u64()).sum();
            // An estimate also covers the intervals in which its event had no turn.
            let is_scaled = sum.is_none() && total["estimated"].get(event).is_some();
            assert!(is_scaled || sum == count.as_u64(), "{event}: {output}");
        }
    }
    totals.into_iter().map(|total| (total["part"].as_str().unwrap_or_default().into(), total)).collect()
}

#[track_caller]
fn assert_near(count: &Value, expected: u64, what: &str) {
    assert!(
        count.as_u64().is_some_and(|count| count.abs_diff(expected) <= expected / 200),
        "{what}: {count}, not {expected}"
    );
}

/// Both tools watch the same work at once. `millions` is how much of it `flags` cover.
fn assert_agreement(flags: &str, millions: u64, before: impl FnOnce()) {
    let tools = |[first, _]: [Pid; 2]| {
        let flags = flags.replace("PID", &process::id().to_string()).replace("TID", &first.to_string());
        // The second tool is a child of this process, and so part of what the first counts with `-p`. perf is idle.
        [rawpmc(&format!("run -e instructions --no-fixed -I 1000 --format json {flags}")), perf(&flags)]
    };
    let [ours, theirs] = watch(tools, before);
    let (mut theirs, ours) = (perfs_rows(&theirs), totals(&ours));
    theirs.insert(String::new(), theirs.values().sum());
    // Whole CPUs have the tools' own work too, but not a round that was not to be counted.
    let count = ours[""]["counts"]["instructions"].as_u64().unwrap();
    assert!((millions..millions + 10).contains(&(count / 1_000_000)), "{flags}: {count}");
    assert_eq!(ours[""]["verdict"], "clean", "{flags}: {ours:?}");
    for (part, count) in theirs.into_iter().filter(|(part, count)| part.is_empty() || *count > 10_000_000) {
        println!("{flags} [{part}]: perf {count}, rawpmc {}", ours[&part]["counts"]["instructions"]);
        assert_near(&ours[&part]["counts"]["instructions"], count, &format!("{flags}, {part}"));
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn each_target_and_each_kind_of_row_agrees_with_perf() {
    let machine = Machine::take();
    if machine.profile().is_none() {
        skip!("only the emulator's CPUs are otherwise idle");
    }
    let cases =
        [("-p PID --per-thread", 90), ("-a -A", 90), ("-t TID", 30), ("-C 3", 60), ("-a --per-socket", 90)];
    // Only the first two depend on the processor.
    let count = if machine.profile().as_deref() == Some("skylake") { cases.len() } else { 2 };
    for &(flags, millions) in &cases[..count] {
        assert_agreement(flags, millions, || ());
    }
}

/// The emulated machine has not mounted them.
fn cgroups() -> &'static Path {
    let root = Path::new("/sys/fs/cgroup");
    if !root.join("cgroup.procs").exists() {
        Command::new("mount").args(["-t", "cgroup2", "none"]).arg(root).succeeds();
        // The kernel gives perf's controller to the groups below only once another has been enabled, as systemd does.
        fs::write(root.join("cgroup.subtree_control"), "+pids").unwrap();
    }
    root
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_cpp_program_has_the_same_targets() {
    let machine = Machine::take();
    if machine.profile().is_none() {
        skip!("only the emulator's CPUs are otherwise idle");
    }
    let output =
        Command::new("taskset").args(["-c", "1"]).arg(built("c/attach")).arg(cgroups()).succeeds().stdout;
    let counts = lines(&output);
    counts[..5].iter().for_each(|count| assert_near(count, 20_000_000, &output));
    assert!(counts[5..].iter().all(|count| count.as_u64().unwrap() < 100_000), "{output}");
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_cgroup_has_only_its_own_tasks_as_with_perf() {
    let machine = Machine::take();
    if machine.profile().is_none() {
        skip!("it would move this process to another cgroup");
    }
    let root = cgroups();
    fs::create_dir_all(root.join("watched")).unwrap();
    let move_into =
        |name| fs::write(root.join(name).join("cgroup.procs"), process::id().to_string()).unwrap();
    let mut outsider =
        Command::new("taskset").args(["-c", "1", SUBJECT, "plain", "1000000"]).spawn().unwrap();
    assert_agreement("-a -G watched", 90, || move_into("watched"));
    move_into("");
    outsider.kill().and_then(|()| outsider.wait()).unwrap();
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_commands_timeline_agrees_with_perf_and_keeps_its_regions() {
    let _machine = Machine::take();
    // With -I, perf may lose what was counted after its last interval.
    let theirs: u64 = perfs_rows(&perf("").args([SUBJECT, "plain", "60"]).succeeds().stderr).values().sum();
    let ours =
        rawpmc(&format!("run -e instructions -I 50 --format json -- {SUBJECT} plain 60")).succeeds().stderr;
    assert_near(&totals(&ours)[""]["counts"]["instructions"], theirs, "-I");
    for options in ["", "-c 1"] {
        let run =
            format!("run -e instructions -I 50 --format json --user root {options} -- {SUBJECT} regions 60");
        // On a busy host, other tasks may take enough of the CPU to make a try invalid.
        let mut tries = (0..5).map(|_| rawpmc(&run).succeeds().stderr);
        let output = tries.find(|output| !output.contains("other tasks had over")).expect("a quiet try");
        // The library's own work is left out, apart from what of it was under way at the end of an interval.
        let total = totals(&output)[""]["counts"]["instructions"].as_u64().unwrap();
        assert!(total.abs_diff(theirs) < 2_000_000, "{output}");
        let region = lines(&output).into_iter().find(|line| line["region"] == "work").unwrap();
        assert_near(&region["counts"]["instructions"], 60_000_000, options);
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn events_that_do_not_fit_take_turns_and_give_the_share_that_was_counted() {
    let machine = Machine::take();
    let configs = Vec::from_iter((1..=12).map(|umask| umask << 8 | 0x24));
    let events = Vec::from_iter(configs.iter().map(|config| format!("r{config:x}"))).join(",");
    let tool = |[_, second]: [Pid; 2]| {
        [rawpmc(&format!("run -e {events} --no-fixed -I 100 --format json -t {second}"))]
    };
    let [output] = watch(tool, || ());
    let total = &totals(&output)[""];
    assert_eq!(total["verdict"], "unchecked", "{output}");
    for config in configs {
        let (name, expected) = (format!("r{config:x}"), 60e6 * signature(config, 0) as f64);
        assert!((0.05..0.95).contains(&total["estimated"][&name].as_f64().unwrap()), "{total}");
        let ratio = total["counts"][&name].as_f64().unwrap() / expected;
        assert!(machine.profile().is_none() || (0.4..2.5).contains(&ratio), "{total}");
    }
}

#[test]
#[ignore = "needs root and a PMU"]
fn the_energy_of_the_intervals_adds_up_to_the_total() {
    let machine = Machine::take();
    let output = rawpmc("run -a --energy -I 200 --interval-count 3 --format json").succeeds().stderr;
    let package = if output.contains("package-0") { "package-0" } else { "package" };
    let joules = Vec::from_iter(lines(&output).iter().map(|line| line["joules"][package].as_f64().unwrap()));
    assert!((joules[..3].iter().sum::<f64>() - joules[3]).abs() < 1e-9, "{output}");
    let watts = lines(&output)[3]["watts"][package].as_f64().unwrap();
    assert!(machine.profile().is_none() || (38.0..42.0).contains(&watts), "{output}");
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_cpu_that_is_set_up_is_refused_and_no_process_is_moved_off_it() {
    let _machine = Machine::take();
    rawpmc("setup -c 1").succeeds();
    rawpmc("run -a -e instructions --timeout 10").fails_saying("perf gets no counter on CPU 1");
    let mut sleeper = Command::new("sleep").arg("1000").spawn().unwrap();
    let watcher = Watcher::start(&mut rawpmc(&format!("run -p {}", sleeper.id())));
    let may_use_it = sched_getaffinity(Pid::from_raw(sleeper.id().cast_signed())).unwrap().is_set(1);
    watcher.stop();
    sleeper.kill().and_then(|()| sleeper.wait()).unwrap();
    assert_eq!(may_use_it, Ok(true));
}

#[test]
#[ignore = "needs root and a PMU"]
fn a_cpu_that_goes_offline_is_named_and_an_ordinary_user_is_told_the_cure() {
    let mut machine = Machine::take();
    let offline =
        "echo 0 > /sys/devices/system/cpu/cpu2/online; echo 1 > /sys/devices/system/cpu/cpu2/online";
    let outcome = rawpmc("run -a --user root -- sh -c").arg(offline).succeeds();
    assert!(outcome.stderr.contains("CPU 2 went offline"), "{outcome:?}");
    machine.set_paranoid(2);
    rawpmc("run -a --timeout 10").as_nobody().fails_saying("perf_event_paranoid=0");
}

#[test]
#[ignore = "needs root and a PMU"]
fn events_that_suit_one_kind_of_core_are_answered_with_its_cpus() {
    if Machine::take().profile().as_deref() != Some("alder-lake") {
        skip!("it needs to know the CPUs of a hybrid");
    }
    rawpmc("run -a -g topdown --timeout 10").fails_saying("-C 0-1");
    rawpmc("run -C 0-1 -g topdown --timeout 10").succeeds();
}

#[test]
#[ignore = "needs root and a PMU"]
fn details_reach_the_regions_and_the_software_events_stay_the_totals() {
    let _machine = Machine::take();
    let output = rawpmc(&format!("run -d --format json -- {SUBJECT} regions 1")).succeeds().stderr;
    let result: Value = serde_json::from_str(&output[output.find('{').unwrap()..]).unwrap();
    let has = |region: usize, event: &str| result["regions"][region]["values"].get(event).is_some();
    assert!(has(0, "task-clock") && has(0, "L1-dcache-loads") && has(1, "L1-dcache-loads"), "{output}");
    assert!(!has(1, "task-clock") && !has(1, "page-faults"), "{output}");
}
