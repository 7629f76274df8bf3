//! `run` and `compare --commands`, in what holds with or without a PMU. None of it changes the machine.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Output, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tempfile::TempDir;

/// A shell function that gives the file in which process `$1` saves its regions.
const TO: &str = r#"to() { echo "$RAWPMC_RUN_OUTPUT" | sed "s/%p/$1/; s/%%/%/g"; }"#;

/// A directory to work in, which is also where `rawpmc` keeps its temporary files.
struct Scratch(TempDir);

impl Scratch {
    fn new() -> Self {
        Self(tempfile::Builder::new().prefix("100% ").tempdir().unwrap())
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn rawpmc(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rawpmc"));
        command.args(arguments.split_whitespace()).current_dir(self.path()).stdin(Stdio::null());
        command.env("TMPDIR", self.path()).env_remove("SUDO_UID");
        command
    }

    /// Runs `script`, and saves the result for [`result`](Self::result).
    fn run(&self, options: &str, script: &str) -> Command {
        let mut command =
            self.rawpmc(&format!("run -e page-faults --no-fixed -o out.json {options} -- sh -c"));
        command.arg(script);
        command
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path().join(name)).unwrap()
    }

    fn result(&self) -> Value {
        serde_json::from_str(&self.read("out.json")).unwrap()
    }

    /// Prepares the file `saved.NUMBER`, with a region `sort` whose five calls lie around `median`.
    fn save_region(&self, number: usize, median: u64) {
        let value = json!({"total": 5 * median, "min": median - 1, "median": median, "p99": median + 1,
            "max": median + 1});
        let region =
            json!({"name": "sort", "calls": 5, "verdicts": {"clean": 5}, "values": {"page-faults": value}});
        let saved = json!({"format": 1, "backend": "clock", "ring": "user", "regions": [region]});
        fs::write(self.path().join(format!("saved.{number}")), saved.to_string()).unwrap();
    }

    fn total(&self) -> Value {
        self.result()["regions"][0].clone()
    }
}

#[track_caller]
fn expect(command: &mut Command, status: i32) -> (String, String) {
    let Output { status: found, stdout, stderr } = command.output().unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(found.code(), Some(status), "{stdout}{stderr}");
    (stdout, stderr)
}

#[test]
fn output_and_status_pass_through_and_the_report_goes_to_standard_error() {
    let scratch = Scratch::new();
    let (stdout, stderr) = expect(scratch.rawpmc("run -- sh -c").arg("echo out; echo err >&2; exit 7"), 7);
    assert_eq!(stdout, "out\n");
    assert!(stderr.starts_with("err\n") && stderr.contains("Page Faults"), "{stderr}");
    assert!(stderr.contains("exited with status 7"), "{stderr}");
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0, "a temporary file is left");
}

#[test]
fn repeats_are_the_calls_of_the_total_and_warm_ups_are_not() {
    let scratch = Scratch::new();
    expect(&mut scratch.run("-r 5 -w 2", "echo >>log; sleep 0.01"), 0);
    let total = scratch.total();
    assert_eq!((scratch.read("log").len(), &total["name"], &total["calls"]), (7, &"total".into(), &5.into()));
    assert!(total["values"]["time"]["median"].as_u64().unwrap() >= 10_000_000, "{total}");
    assert!(total["values"]["page-faults"]["median"].as_u64().unwrap() > 0, "{total}");
}

#[test]
fn a_failing_command_ends_the_runs_unless_that_is_ignored() {
    for (options, executions, calls) in [("-r 5", 3, 2), ("-r 5 --ignore-failure", 5, 5)] {
        let scratch = Scratch::new();
        expect(&mut scratch.run(options, "echo >>log; [ $(wc -c <log) != 3 ] || exit 9"), 9);
        assert_eq!((scratch.read("log").len(), &scratch.total()["calls"]), (executions, &calls.into()));
    }
}

#[test]
fn a_command_that_cannot_start_has_the_status_that_a_shell_gives() {
    let scratch = Scratch::new();
    assert!(
        expect(&mut scratch.rawpmc("run -o out.json -- ./nothing"), 127).1.contains("cannot run ./nothing")
    );
    assert!(expect(&mut scratch.rawpmc("run -- N=1 true"), 127).1.contains("`env` before it"));
    assert!(expect(&mut scratch.rawpmc("run -- /dev/null"), 126).1.contains("try:"));
    assert!(!scratch.path().join("out.json").exists());
}

#[test]
fn a_signal_reaches_the_command_and_marks_its_counts() {
    let scratch = Scratch::new();
    let mut run = scratch.run("-r 3", "echo ready; exec sleep 600");
    let mut run = run.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    BufReader::new(run.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    kill(Pid::from_raw(run.id().cast_signed()), Signal::SIGTERM).unwrap();
    assert_eq!(run.wait().unwrap().code(), Some(128 + 15));
    assert_eq!(scratch.total()["verdicts"]["unchecked"], 1);
}

#[test]
fn an_output_that_cannot_be_written_is_refused_before_the_command_runs() {
    let scratch = Scratch::new();
    assert!(expect(&mut scratch.rawpmc("run -o no/such.json -- touch ran"), 1).1.contains("cannot write"));
    assert!(!scratch.path().join("ran").exists());
}

#[test]
fn a_file_on_standard_input_is_rewound_for_each_execution() {
    let scratch = Scratch::new();
    fs::write(scratch.path().join("in"), "text\n").unwrap();
    let input = File::open(scratch.path().join("in")).unwrap();
    assert_eq!(expect(scratch.run("-r 2 -w 1", "cat").stdin(input), 0), ("text\n".repeat(3), String::new()));
}

#[test]
fn a_pipe_that_one_execution_drained_marks_the_result() {
    let scratch = Scratch::new();
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(b"text\n").unwrap();
    let (stdout, stderr) =
        expect(scratch.run("-r 2", "dd iflag=nonblock 2>/dev/null; true").stdin(reader), 0);
    assert!(stdout == "text\n" && stderr.contains("standard input is a pipe"), "{stdout}{stderr}");
    assert_eq!(scratch.total()["verdicts"]["unchecked"], 2);
}

#[test]
fn regions_are_summed_over_processes_and_runs_and_a_damaged_file_is_named() {
    let scratch = Scratch::new();
    let saved = r#"{"format": 1, "backend": "clock", "ring": "user", "regions": [{"name": "sort", "calls": 1,
        "verdicts": {"clean": 1}, "values": {"page-faults": {"total": 7, "median": 7, "uncorrected": 7}}}]}"#;
    fs::write(scratch.path().join("saved"), saved).unwrap();
    let script = format!(r#"{TO}; cp saved "$(to 1)"; cp saved "$(to 2)"; head -c 50 saved >"$(to 3)""#);
    expect(&mut scratch.run("-r 3", &script), 0);
    let result = scratch.result();
    let sort = &result["regions"][1];
    assert_eq!((&sort["name"], &sort["parents"][0]), (&"sort".into(), &"total".into()));
    assert_eq!((&sort["calls"], &sort["values"]["page-faults"]["total"]), (&6.into(), &42.into()));
    assert!(result["notes"].to_string().contains("cut short"), "{result}");
}

#[test]
fn the_variables_that_choose_events_serve_run_and_do_not_reach_the_command() {
    let scratch = Scratch::new();
    let mut run = scratch.rawpmc("run --no-fixed -o out.json -- env");
    assert!(!expect(run.env("RAWPMC_EVENTS", "task-clock"), 0).0.contains("RAWPMC_EVENTS"));
    let values = &scratch.total()["values"];
    assert!(values.get("task-clock").is_some() && values.get("page-faults").is_none(), "{values}");
}

#[test]
fn two_commands_take_turns_and_a_gate_judges_them() {
    let scratch = Scratch::new();
    let commands =
        ["sh -c 'printf a >>log; echo noise'", "sh -c 'printf b >>log; env true; env true; env true'"];
    let mut compare = scratch.rawpmc("compare --commands -r 3 --fail-above page-faults=20 --format json");
    let (stdout, _) = expect(compare.args(commands), 3);
    assert_eq!(scratch.read("log"), "abbaabba");
    assert!(serde_json::from_str::<Value>(&stdout).is_ok(), "{stdout}");
}

#[test]
fn a_compared_command_that_fails_is_an_error_and_not_a_regression() {
    let scratch = Scratch::new();
    let (_, stderr) = expect(scratch.rawpmc("compare --commands true").arg("sh -c 'exit 3'"), 1);
    assert!(stderr.contains("exited with status 3"), "{stderr}");
    assert!(expect(&mut scratch.rawpmc("compare --commands true 'open"), 1).1.contains("not a command line"));
}

#[test]
fn options_that_would_have_no_effect_are_bad_usage() {
    for arguments in
        ["run", "run -r 0 true", "run --no-smt true", "compare -r 3 a b", "compare -e cycles a b"]
    {
        expect(&mut Scratch::new().rawpmc(arguments), 2);
    }
}

#[test]
fn no_region_of_a_command_that_failed_passes_a_gate_unless_that_was_ignored() {
    for (options, ending, status, gate_status) in [
        ("", "exit 1", 1, 1),
        ("-w 1", "exit 1", 1, 1),
        ("-r 3", "[ ! -e ran ] && touch ran", 1, 1),
        ("-i", "kill -KILL $$", 128 + 9, 1),
        ("", "kill -40 $$", 128 + 40, 1),
        ("-i", "exit 1", 1, 0),
    ] {
        let scratch = Scratch::new();
        scratch.save_region(1, 100);
        expect(&mut scratch.run(options, &format!(r#"{TO}; cp saved.1 "$(to 1)"; {ending}"#)), status);
        for region in ["total", "sort"] {
            let gate = format!("compare out.json out.json --fail-above page-faults=1 --region {region}");
            let (stdout, _) = expect(&mut scratch.rawpmc(&gate), gate_status);
            assert_eq!(stdout.contains("Cannot judge"), gate_status == 1, "{stdout}");
        }
    }
}

#[test]
fn a_region_of_many_calls_has_the_interval_of_the_medians_of_its_runs() {
    for medians in [&[9_800, 10_000, 10_200][..], &[9_500, 9_700, 9_900, 10_000, 10_100, 10_300, 10_500]] {
        let scratch = Scratch::new();
        medians.iter().enumerate().for_each(|(run, &median)| scratch.save_region(run + 1, median));
        let script = format!(r#"{TO}; echo >>log; cp saved.$(wc -l <log) "$(to 1)""#);
        expect(&mut scratch.run(&format!("-r {}", medians.len()), &script), 0);
        let value = json!({"total": 0, "samples": medians});
        let region = json!({"name": "sort", "calls": medians.len(), "values": {"page-faults": value}});
        let plain = json!({"format": 1, "backend": "clock", "ring": "user", "regions": [region]});
        fs::write(scratch.path().join("plain.json"), plain.to_string()).unwrap();
        let [found, expected] = ["out.json", "plain.json"].map(|file| {
            let mut compare = scratch.rawpmc(&format!("compare {file} {file} --region sort --format json"));
            let comparison: Value = serde_json::from_str(&expect(&mut compare, 0).0).unwrap();
            comparison["changes"][0]["high_percent"].as_f64().unwrap()
        });
        // An estimated median adds 0.1 % on each side.
        assert!((expected..expected + 0.3).contains(&found), "{found} against {expected}");
    }
}

#[test]
fn a_mistaken_way_to_name_a_command_gets_the_right_one() {
    let scratch = Scratch::new();
    fs::write(scratch.path().join("loop"), "").unwrap();
    assert!(expect(&mut scratch.rawpmc("run -- loop"), 127).1.contains("try: ./loop"));
    for line in ["./loop 1", "true", "/bin/sh"] {
        assert!(expect(scratch.rawpmc("compare").args([line; 2]), 1).1.contains("try: --commands"), "{line}");
    }
    assert!(!expect(&mut scratch.rawpmc("compare old.json new.json"), 1).1.contains("--commands"));
}

#[test]
fn an_operator_of_the_shell_is_refused_unless_it_is_quoted() {
    let scratch = Scratch::new();
    let compare = || scratch.rawpmc("compare --commands -r 1 -w 0 true");
    for line in ["true > out", "true | cat", "true 2>&1", "true; true", "true && true", "cat <in"] {
        assert!(expect(compare().arg(line), 1).1.contains("sh -c"), "{line}");
    }
    expect(compare().arg(r#"true '>' "a | b" \;"#), 0);
}

#[test]
fn on_a_terminal_the_progress_bar_is_wiped_before_the_command_writes() {
    let scratch = Scratch::new();
    let run = format!("'{}' run -r 3 -o out.json -- echo hello", env!("CARGO_BIN_EXE_rawpmc"));
    let mut script = Command::new("script");
    script.args(["-qec", &run, "/dev/null"]).current_dir(scratch.path()).env("TERM", "xterm");
    let (screen, _) = expect(script.env_remove("NO_COLOR").env_remove("SUDO_UID"), 0);
    let lines: Vec<_> = screen.lines().filter(|line| line.contains("hello")).collect();
    assert!(screen.contains("Measuring") && lines.len() == 3, "{screen:?}");
    assert!(lines.iter().all(|line| line.ends_with("\x1b[2Khello")), "{screen:?}");
}

#[test]
fn a_process_that_outlives_the_command_is_named_and_not_waited_for() {
    let scratch = Scratch::new();
    let script =
        r#"sleep 600 >/dev/null 2>&1 & echo $!; until [ "$(cat /proc/$!/comm)" = sleep ]; do :; done"#;
    let (daemon, _) = expect(&mut scratch.run("", script), 0);
    kill(Pid::from_raw(daemon.trim().parse().unwrap()), Signal::SIGKILL).unwrap();
    let total = scratch.total();
    assert_eq!(total["verdicts"]["unchecked"], 1, "{total}");
    assert!(total["reasons"].to_string().contains("`sleep` was still running"), "{total}");
}

#[test]
fn an_orphan_that_ends_in_time_is_reaped_and_counted() {
    let scratch = Scratch::new();
    // The orphan has 200 children, each of which takes at least ten page faults.
    let orphan = "i=0; while [ $((i += 1)) -le 200 ]; do /bin/true; done";
    let script = format!(
        "({{ {orphan}; }} & echo $! >pid); read pid <pid; while kill -0 $pid 2>/dev/null; do :; done"
    );
    expect(&mut scratch.run("", &script), 0);
    let total = scratch.total();
    assert!(total["verdicts"].get("unchecked").is_none_or(|calls| calls == 0), "{total}");
    assert!(total["values"]["page-faults"]["total"].as_u64().unwrap() > 2000, "{total}");
}

#[test]
fn a_flag_of_perfs_gets_our_spelling_as_its_hint() {
    let scratch = Scratch::new();
    for (arguments, hint) in [
        ("run -x, true", "try: --format csv"),
        ("run -e cs --topdown -- true", "try: -g topdown"),
        ("run --log-fd=3 true", "try: -o /dev/fd/N"),
        ("stat true", "try: rawpmc run"),
        ("report -x", "unexpected argument"),
    ] {
        let output = scratch.rawpmc(arguments).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(2) && message.contains(hint), "{message}");
    }
}
