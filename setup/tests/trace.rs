//! `run --trace`, and the table that a program prints at exit. Each test runs itself again as the program.

use std::process::{Command, Output};
use std::sync::mpsc;
use std::{env, fs, thread};

use rawpmc::{measure, region};
use serde_json::Value;
use tempfile::TempDir;

const IS_PROGRAM: &str = "TRACE_TEST_IS_PROGRAM";

fn is_program() -> bool {
    env::var_os(IS_PROGRAM).is_some()
}

/// `rawpmc run OPTIONS` of this program's test `name`, in `scratch`.
fn run(scratch: &TempDir, options: &str, name: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rawpmc"));
    command.arg("run").args(options.split(' ')).arg("--").arg(env::current_exe().unwrap()).arg(name);
    command.env(IS_PROGRAM, "1").env("TMPDIR", scratch.path()).env_remove("SUDO_UID");
    command.current_dir(scratch).output().unwrap()
}

fn read(scratch: &TempDir, file: &str) -> Value {
    serde_json::from_slice(&fs::read(scratch.path().join(file)).unwrap()).unwrap()
}

fn events<'a>(trace: &'a Value, name: &str) -> Vec<&'a Value> {
    trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["name"] == name).collect()
}

/// Its start and its end, in nanoseconds.
fn span(event: &Value) -> [f64; 2] {
    let [start, length] = ["ts", "dur"].map(|key| (event[key].as_f64().unwrap() * 1e3).round());
    [start, start + length]
}

#[test]
fn every_call_of_every_thread_is_a_slice_and_their_counts_add_up_to_the_report() {
    const INNER: &str = "say \"hi\"\n";
    if is_program() {
        let work =
            || measure("outer", || (0..700).for_each(|_| measure(INNER, || drop(vec![1_u8; 1 << 18]))));
        thread::Builder::new().name("ends".into()).spawn(work).unwrap().join().unwrap();
        let (done, wait) = mpsc::channel();
        let stays = move || {
            work();
            done.send(()).unwrap();
            loop {
                thread::park();
            }
        };
        thread::Builder::new().name("stays".into()).spawn(stays).unwrap();
        return wait.recv().unwrap();
    }
    let scratch = tempfile::tempdir().unwrap();
    let output =
        run(&scratch, "-e page-faults -r 2 -w 1 --trace t.json -o r.json", "every_call_of_every_thread");
    assert!(output.status.success(), "{output:?}");
    let (trace, report) = (read(&scratch, "t.json"), read(&scratch, "r.json"));
    let [totals, outer, inner] = ["total", "outer", INNER].map(|name| events(&trace, name));
    assert_eq!([totals.len(), outer.len(), inner.len()], [2, 2 * 2, 2 * 2 * 700]);

    let is_inside =
        |one: &Value, other: &Value| span(other)[0] <= span(one)[0] && span(one)[1] <= span(other)[1];
    assert!(inner.iter().all(|one| outer.iter().any(|it| it["tid"] == one["tid"] && is_inside(one, it))));
    assert!(outer.iter().all(|one| totals.iter().any(|total| is_inside(one, total))));
    for (name, slices) in [("total", totals), ("outer", outer), (INNER, inner)] {
        let sum = report["regions"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == name && it["thread"].is_null());
        let traced: u64 = slices.iter().map(|slice| slice["args"]["page-faults"].as_u64().unwrap()).sum();
        assert!(
            traced > 0 && sum.unwrap()["values"]["page-faults"]["total"] == traced,
            "{name}: {traced} in {sum:?}"
        );
    }
    let threads = Vec::from_iter(events(&trace, "thread_name").iter().map(|event| &event["args"]["name"]));
    assert_eq!(threads, ["executions", "ends", "stays", "ends", "stays"]);
    assert_eq!(fs::read_dir(&scratch).unwrap().count(), 2, "a temporary file is left");
}

#[test]
fn an_invalid_call_is_a_slice_with_no_counts() {
    if is_program() {
        let (outer, inner) = (region("outer"), region("cut short"));
        return drop((outer, inner));
    }
    let scratch = tempfile::tempdir().unwrap();
    run(&scratch, "--trace t.json", "an_invalid_call");
    assert_eq!(
        events(&read(&scratch, "t.json"), "cut short")[0]["args"],
        serde_json::json!({"verdict": "invalid"})
    );
}

#[test]
fn memory_does_not_grow_with_the_calls() {
    if is_program() {
        let peak_after_calls = || {
            (0..30_000).for_each(|_| drop(region("call")));
            let status = fs::read_to_string("/proc/self/status").unwrap();
            let line = status.lines().find(|line| line.starts_with("VmHWM")).unwrap();
            line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap()
        };
        // Keeping the calls would take 1,900 KiB more.
        let [first, second] = [peak_after_calls(), peak_after_calls()];
        return assert!(second < first + 1000, "{first} KiB, then {second}");
    }
    let scratch = tempfile::tempdir().unwrap();
    let output = run(&scratch, "--trace t.json", "memory_does_not_grow");
    assert!(output.status.success(), "{output:?}");
    assert_eq!(
        fs::read_to_string(scratch.path().join("t.json")).unwrap().matches("\"call\"").count(),
        60_000
    );
}

#[test]
fn a_trace_that_cannot_be_saved_is_an_error_and_one_without_regions_says_so() {
    let scratch = tempfile::tempdir().unwrap();
    for (options, status, has_run, words) in [
        ("--trace no/such.json", 1, false, "cannot write"),
        ("--trace a.json -o a.json", 1, false, "two outputs"),
        ("--trace /dev/full", 1, true, "cannot write"),
        ("--trace t.json", 0, true, "no named regions"),
    ] {
        let output = run(&scratch, options, "no test has this name");
        let found = (output.status.code(), !output.stdout.is_empty());
        assert!(
            found == (Some(status), has_run) && String::from_utf8_lossy(&output.stderr).contains(words),
            "{output:?}"
        );
    }
}

#[test]
fn a_program_alone_on_a_terminal_prints_its_table_unless_something_else_takes_the_results() {
    if is_program() {
        drop(region("the only region"));
        return drop(env::var_os("TAKES_REPORT").map(|_| rawpmc::regions_report()));
    }
    let scratch = tempfile::tempdir().unwrap();
    let tables = |before: &str, after: &str| {
        let line = format!("{before} '{}' a_program_alone {after}", env::current_exe().unwrap().display());
        let mut script = Command::new("script");
        let output =
            script.args(["-qec", &line, "/dev/null"]).env(IS_PROGRAM, "1").current_dir(&scratch).output();
        String::from_utf8(output.unwrap().stdout).unwrap().matches("the only region").count()
    };
    assert_eq!(tables("", ""), 1);
    assert_eq!(tables(&format!("'{}' run --", env!("CARGO_BIN_EXE_rawpmc")), ""), 1);
    assert_eq!(
        [tables("TAKES_REPORT=1", ""), tables("RAWPMC_OUTPUT=/dev/null", ""), tables("", "2>&1 | cat")],
        [0; 3]
    );
}

#[test]
fn a_chosen_region_is_the_only_total_of_a_timeline() {
    if is_program() {
        return ["kept", "other"].into_iter().for_each(|name| measure(name, || ()));
    }
    let scratch = tempfile::tempdir().unwrap();
    let output = run(&scratch, "-I 60000 --region kept -o t.jsonl", "a_chosen_region_is");
    assert!(output.status.success(), "{output:?}");
    let text = fs::read_to_string(scratch.path().join("t.jsonl")).unwrap();
    let lines = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let totals = lines.filter(|line| line["kind"] == "total").map(|line| line["region"].clone());
    assert_eq!(Vec::from_iter(totals), ["kept"], "{text}");
}

#[test]
fn each_execution_of_a_sweep_has_its_command() {
    let scratch = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_rawpmc"));
    command.args("run -L n 1,2 --trace t.json -- true {n}".split(' ')).env_remove("SUDO_UID");
    assert!(command.current_dir(&scratch).output().unwrap().status.success());
    let trace = read(&scratch, "t.json");
    let commands = Vec::from_iter(events(&trace, "total").iter().map(|it| &it["args"]["command"]));
    assert_eq!(commands, ["true 1", "true 2"]);
}
