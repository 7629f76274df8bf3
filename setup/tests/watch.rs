//! Attaching and timelines with software events, which need no PMU. None of it changes the machine.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Output, Stdio};
use std::sync::Barrier;
use std::thread;

use memmap2::{Advice, MmapMut};
use nix::sys::signal::{Signal, kill};
use nix::sys::stat::Mode;
use nix::unistd::{Pid, Uid, gettid, mkfifo};
use serde_json::Value;
use tempfile::TempDir;

const FAULTS: &str = "-e page-faults --no-fixed";

/// Leaves the test unless this user may use perf as `perf_event_paranoid` of at most `$level` allows.
macro_rules! needs_perf {
    ($level:expr) => {
        let paranoid = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").ok();
        let is_filtered = fs::read_to_string("/proc/self/status").unwrap().contains("Seccomp:\t2");
        let allows =
            |text: String| Uid::effective().is_root() || text.trim().parse::<i32>().unwrap() <= $level;
        if is_filtered || !paranoid.is_some_and(allows) {
            let _ = write!(std::io::stdout(), "SKIPPED (perf is not allowed) ");
            return;
        }
    };
}

/// A directory to work in, with two FIFOs for `--control`.
struct Scratch {
    directory: TempDir,
    fifos: [File; 2],
}

impl Scratch {
    fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let fifos = ["control", "ack"].map(|name| {
            mkfifo(&directory.path().join(name), Mode::S_IRWXU).unwrap();
            File::options().read(true).write(true).open(directory.path().join(name)).unwrap()
        });
        Self { directory, fifos }
    }

    /// `rawpmc run`, after the shell has done `before`.
    fn after(&self, before: &str, arguments: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", &format!("{before}\nexec \"$0\" run {arguments}"), env!("CARGO_BIN_EXE_rawpmc")]);
        command.current_dir(&self.directory).stdin(Stdio::null()).env_remove("SUDO_UID");
        command
    }

    fn run(&self, arguments: &str) -> Output {
        self.after("", arguments).output().unwrap()
    }

    /// It returns once the events are open.
    fn attach(&self, arguments: &str) -> Child {
        let child =
            self.after("", &format!("--control fifo:control,ack {arguments}")).stderr(Stdio::null()).spawn();
        self.tell("ping");
        child.unwrap()
    }

    fn tell(&self, command: &str) {
        (&self.fifos[0]).write_all(format!("{command}\n").as_bytes()).unwrap();
        let mut answer = [0; 5];
        (&self.fifos[1]).read_exact(&mut answer).unwrap();
        assert_eq!(&answer, b"ack\n\0");
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.directory.path().join(name)).unwrap()
    }

    fn result(&self) -> Value {
        serde_json::from_str(&self.read("out.json")).unwrap()
    }
}

fn interrupt(mut child: Child) {
    kill(Pid::from_raw(child.id().cast_signed()), Signal::SIGINT).unwrap();
    assert!(child.wait().unwrap().success());
}

fn cause_faults(pages: usize) {
    let mut memory = MmapMut::map_anon(pages * 4096).unwrap();
    let _ = memory.advise(Advice::NoHugePage);
    memory.chunks_mut(4096).for_each(|page| *std::hint::black_box(&mut page[0]) = 1);
}

fn faults(region: &Value) -> u64 {
    region["values"]["page-faults"]["total"].as_u64().unwrap_or_else(|| panic!("{region}"))
}

fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

#[test]
fn a_thread_is_counted_only_while_the_control_has_enabled_it() {
    needs_perf!(2);
    let scratch = Scratch::new();
    let rawpmc = scratch.attach(&format!("{FAULTS} -t {} -D -1 -o out.json", gettid()));
    for (pages, command) in
        [(3000, "enable"), (200, "enable"), (300, "disable"), (3000, "enable"), (500, "bogus")]
    {
        cause_faults(pages);
        scratch.tell(command);
    }
    interrupt(rawpmc);
    let result = scratch.result();
    assert!((1000..1200).contains(&faults(&result["regions"][0])), "{result}");
    assert!(result["notes"].to_string().contains("ignored `bogus`"), "{result}");
}

#[test]
fn each_thread_of_a_process_has_its_row_and_the_rows_add_up() {
    needs_perf!(2);
    let (scratch, turn) = (Scratch::new(), &Barrier::new(3));
    let (rawpmc, workers) = thread::scope(|scope| {
        let workers = [1000, 3000].map(|pages| {
            scope.spawn(move || {
                _ = [turn.wait(), turn.wait()];
                cause_faults(pages);
                (gettid(), pages as u64)
            })
        });
        turn.wait();
        let rawpmc = scratch.attach(&format!("{FAULTS} -p {} --per-thread -o out.json", std::process::id()));
        turn.wait();
        (rawpmc, workers.map(|worker| worker.join().unwrap()))
    });
    interrupt(rawpmc);
    let result = scratch.result();
    let (total, parts) = result["regions"].as_array().unwrap().split_first().unwrap();
    assert_eq!(faults(total), parts.iter().map(faults).sum::<u64>());
    for (thread, pages) in workers {
        let part =
            parts.iter().find(|part| part["thread"].as_str().unwrap().ends_with(&format!("-{thread}")));
        assert!((pages..pages + 200).contains(&faults(part.unwrap())), "{result}");
    }
}

#[test]
fn a_process_that_ends_gives_its_counts_so_far() {
    needs_perf!(2);
    let scratch = Scratch::new();
    let mut shell =
        Command::new("sh").args(["-c", "read go; ls / >/dev/null"]).stdin(Stdio::piped()).spawn().unwrap();
    let mut rawpmc = scratch.attach(&format!("{FAULTS} -p {} -o out.json", shell.id()));
    drop(shell.stdin.take());
    // The shell has not been reaped yet, and has ended all the same.
    assert!(rawpmc.wait().unwrap().success() && shell.wait().unwrap().success());
    let result = scratch.result();
    assert!(faults(&result["regions"][0]) > 20 && result["notes"].to_string().contains("ended"), "{result}");
}

#[test]
fn the_intervals_of_a_command_leave_no_gap_and_add_up_in_every_form() {
    needs_perf!(2);
    let scratch = Scratch::new();
    let run = |file| {
        let script = "'for i in 1 2 3 4 5; do sleep 0.02; done; exit 3'";
        let output =
            scratch.run(&format!("-e page-faults,task-clock --no-fixed -I 10 -o {file} -- sh -c {script}"));
        assert_eq!(output.status.code(), Some(3), "{output:?}");
        scratch.read(file)
    };
    // Each row has its start, its end, and then its counts. The last is the total.
    let check = |rows: Vec<[f64; 5]>| {
        let (total, intervals) = rows.split_last().unwrap();
        assert!(
            intervals[0][0] == 0.0 && intervals.windows(2).all(|pair| pair[0][1] == pair[1][0]),
            "{rows:?}"
        );
        for column in 2..5 {
            assert!(
                total[column] > 0.0 && intervals.iter().map(|row| row[column]).sum::<f64>() == total[column],
                "{rows:?}"
            );
        }
    };
    let names = ["start", "end", "time", "page-faults", "task-clock"];
    let row =
        |line: &Value, counts| names.map(|name| line[name].as_f64().or(line[counts][name].as_f64()).unwrap());
    check(run("out.jsonl").lines().map(|line| row(&serde_json::from_str(line).unwrap(), "counts")).collect());

    let text = run("out.csv");
    let records = csv::Reader::from_reader(text.as_bytes())
        .into_deserialize::<std::collections::HashMap<String, String>>();
    check(records.map(|record| names.map(|name| record.as_ref().unwrap()[name].parse().unwrap())).collect());

    let result: Value = serde_json::from_str(&run("out.json")).unwrap();
    let mut rows =
        Vec::from_iter(result["timeline"].as_array().unwrap().iter().map(|period| row(period, "totals")));
    rows.push(names.map(|name| result["regions"][0]["values"][name]["total"].as_f64().unwrap_or(0.0)));
    check(rows);

    let page = run("out.html");
    assert!(
        page.contains("<h2>Timeline</h2>") && page.contains("CPUs Used") && page.contains(" per second"),
        "{page}"
    );
}

#[test]
fn rows_arrive_while_it_counts_and_a_closed_pipe_ends_it() {
    needs_perf!(2);
    let scratch = Scratch::new();
    let arguments = format!("{FAULTS} -t {} -I 10 -o -", gettid());
    let mut rawpmc = scratch.after("", &arguments).stdout(Stdio::piped()).spawn().unwrap();
    let lines = Vec::from_iter(BufReader::new(rawpmc.stdout.take().unwrap()).lines().take(4).flatten());
    assert!(lines[0].contains("Seconds") && lines[0].contains("page-faults"), "{lines:?}");
    assert!(lines[3].split_whitespace().last().unwrap().parse::<u64>().is_ok(), "{lines:?}");
    assert!(rawpmc.wait().unwrap().success());
}

#[test]
fn each_cpu_has_its_row_and_the_count_of_intervals_is_kept() {
    needs_perf!(0);
    let output = Scratch::new()
        .run("-a --per-cpu -e context-switches --no-fixed -I 10 --interval-count 3 --format json");
    let lines =
        Vec::from_iter(stderr(&output).lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    let cpus = fs::read_to_string("/proc/cpuinfo")
        .unwrap()
        .lines()
        .filter(|line| line.starts_with("processor"))
        .count();
    assert_eq!(lines.len(), 4 * (1 + cpus), "{output:?}");
    for rows in lines.chunks(1 + cpus) {
        let switches = |line: &Value| line["counts"]["context-switches"].as_u64().unwrap();
        assert_eq!(switches(&rows[0]), rows[1..].iter().map(switches).sum::<u64>());
    }
}

#[test]
fn many_threads_get_the_hard_limit_on_descriptors_or_the_cure() {
    needs_perf!(2);
    let (scratch, end) = (Scratch::new(), &Barrier::new(65));
    let arguments = format!("{FAULTS} -p {} -o out.json -- sh -c 'ulimit -Sn'", std::process::id());
    let [raised, refused] = thread::scope(|scope| {
        (0..64).for_each(|_| _ = scope.spawn(|| end.wait()));
        let outputs =
            ["ulimit -Sn 64", "ulimit -n 64"].map(|limit| scratch.after(limit, &arguments).output());
        end.wait();
        outputs.map(Result::unwrap)
    });
    assert!(raised.status.success() && raised.stdout == b"64\n", "{raised:?}");
    assert!(refused.stdout.is_empty() && stderr(&refused).contains("try: ulimit -n"), "{refused:?}");
}

#[test]
fn a_command_that_ends_within_the_delay_has_no_counts() {
    needs_perf!(2);
    let scratch = Scratch::new();
    assert!(scratch.run(&format!("{FAULTS} -D 1000000 -o out.json -- true")).status.success());
    let total = &scratch.result()["regions"][0];
    assert!(
        total["values"]["page-faults"].is_null()
            && total["unavailable_codes"]["page-faults"] == "not-measured",
        "{total}"
    );
}

#[test]
fn the_time_that_was_counted_leaves_the_warm_ups_out() {
    needs_perf!(2);
    let scratch = Scratch::new();
    // Only the warm-up turns the counting on.
    let script = "'test -e warm || { touch warm; echo enable >control; head -c 5 ack >/dev/null; }'";
    let output =
        scratch.run(&format!("{FAULTS} -w 1 -D -1 --control fifo:control,ack -o out.json -- sh -c {script}"));
    assert!(output.status.success(), "{output:?}");
    let result = scratch.result();
    assert!(result["gated"] == true && result["notes"].to_string().contains("on for 0 ns of"), "{result}");
}

#[test]
fn each_point_of_a_sweep_has_the_events_of_d_or_the_reason() {
    needs_perf!(2);
    let scratch = Scratch::new();
    assert!(scratch.run("-d -L n 1,2 -o out.json -- true {n}").status.success());
    let point = &scratch.result()["regions"][1];
    assert!(["values", "unavailable"].iter().any(|key| !point[key]["LLC-loads"].is_null()), "{point}");
}

#[test]
fn a_timeline_without_privilege_says_which_page_faults_it_lacks() {
    needs_perf!(2);
    if fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap().trim() != "2" {
        let _ = write!(std::io::stdout(), "SKIPPED (perf_event_paranoid is not 2) ");
        return;
    }
    let mut command = Command::new("setpriv");
    command.args(Uid::effective().is_root().then_some("--bounding-set=-perfmon,-sys_admin"));
    command
        .args([env!("CARGO_BIN_EXE_rawpmc"), "run", "-I", "1000", "--format", "csv"])
        .env_remove("SUDO_UID");
    let text = stderr(&command.args(FAULTS.split(' ')).arg("true").output().unwrap());
    assert!(text.lines().last().unwrap().contains("page faults inside system calls"), "{text}");
}

#[test]
fn a_wrong_column_is_an_error_and_costs_neither_the_intervals_nor_the_totals() {
    needs_perf!(2);
    let scratch = Scratch::new();
    let output = scratch.run(&format!("{FAULTS} -I 1000 --columns icp -o out.txt -- true"));
    assert!(!output.status.success() && stderr(&output).contains("no figure `icp`"), "{output:?}");
    let text = scratch.read("out.txt");
    assert!(text.contains("page-faults") && text.contains("Page Faults"), "{text}");
}

#[test]
fn the_events_in_braces_are_recorded_as_named_with_their_suffix() {
    needs_perf!(2);
    let scratch = Scratch::new();
    let output = scratch.run("-e '{minor-faults,major-faults}:u' --no-fixed -o out.json -- true");
    assert!(output.status.success(), "{output:?}");
    assert_eq!(scratch.result()["named_events"], serde_json::json!(["minor-faults:u", "major-faults:u"]));
}

#[test]
fn a_mistake_is_refused_before_the_command_runs_and_leaves_the_output_alone() {
    let scratch = Scratch::new();
    fs::write(scratch.directory.path().join("out.csv"), "kept").unwrap();
    for (arguments, words) in [
        ("-p 0", "no process or thread 0"),
        ("-t 4194304", "no process or thread 4194304"),
        ("-p 1 -a", "cannot be used with"),
        ("-a -r 3", "cannot be used with"),
        ("-C 8191", "no CPU 8191"),
        ("-G no-such-cgroup", "cgroup"),
        ("-G a,b", "different cgroups"),
        ("--per-cpu", "try: -a"),
        ("-a --per-thread", "try: -p PID"),
        ("-I 0", "1 or more"),
        ("-I 10 -r 2", "cannot be used with"),
        ("-D -1", "--control"),
        ("--control fifo:out.csv", "not a FIFO"),
        ("--control fd:9", "descriptor 9"),
    ] {
        let output = scratch.run(&format!("{arguments} -o out.csv -- echo ran"));
        assert!(
            !output.status.success() && output.stdout.is_empty() && stderr(&output).contains(words),
            "{arguments}: {output:?}"
        );
    }
    assert_eq!(scratch.run("-I 10 -o out.csv -- ./no-such-program").status.code(), Some(127));
    assert_eq!(scratch.read("out.csv"), "kept");
}
