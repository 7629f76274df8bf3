//! `run -L`, with commands that show what they were given.

use std::fs;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

/// Logs its arguments. It saves a region of 10 ns for each of `$1` elements, as a program would.
const SCRIPT: &str = r#"printf '[%s]' "$@" >>log
case $1 in stop) kill -INT $PPID; exec sleep 60;; fail) exit 7;; *[!0-9]*) exit;; esac
echo '{"format": 1, "backend": "clock", "ring": "user", "regions": [{"name": "sort", "calls": 1,
  "verdicts": {"clean": 1}, "values": {"declared-elements": {"total": '$1'}, "time": {"total": '$1'0}}}]}' \
  >"$(echo "$RAWPMC_RUN_OUTPUT" | sed 's/%p/1/')""#;

struct Scratch(TempDir);

impl Scratch {
    fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join("script"), SCRIPT).unwrap();
        Self(directory)
    }

    /// The words of `arguments` are separated by `|` if there is one. It gives all output.
    #[track_caller]
    fn run(&self, arguments: &str, status: i32) -> String {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rawpmc"));
        command.args(arguments.split(if arguments.contains('|') { '|' } else { ' ' }));
        let output =
            command.current_dir(&self.0).env_remove("SUDO_UID").stdin(Stdio::null()).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(status), "{text}");
        text
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap_or_default()
    }

    fn result(&self) -> Value {
        serde_json::from_str(&self.read("out.json")).unwrap()
    }
}

fn names(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|entry| entry["name"].as_str().unwrap()).collect()
}

#[test]
fn each_combination_is_measured_and_keeps_its_parameters_and_its_figures_per_element() {
    let scratch = Scratch::new();
    scratch.run("run -r 2 -L n 32,64 -L level -1,-9 -o out.json -- sh script {n} {level}", 0);
    assert_eq!(scratch.read("log"), "[32][-1][32][-1][32][-9][32][-9][64][-1][64][-1][64][-9][64][-9]");
    let result = scratch.result();
    let parameters = json!({"n": "64", "level": "-1"});
    let point = json!({"name": "n=64, level=-1", "command": "sh script 64 -1", "parameters": parameters});
    assert_eq!([&result["sweep"][2], &result["executions"]], [&point, &json!(8)]);
    let [whole, sort] = [4, 5].map(|at| &result["regions"][at]);
    assert_eq!(
        [&whole["name"], &sort["parents"][0], &sort["parameters"]],
        [&point["name"], &point["name"], &parameters]
    );
    assert_eq!(sort["metrics"]["time-per-element"], 10.0);
    assert!(whole["unavailable"]["time-per-element"].is_null());

    let table = scratch.run("report out.json --columns time-per-element --region sort", 0);
    assert_eq!(
        table.lines().filter(|line| line.starts_with("n=") && line.ends_with("10.00 ns")).count(),
        4,
        "{table}"
    );
    assert!(scratch.run("report out.json --format csv", 0).contains(",parameter,n,"));
    let page = scratch.run("report out.json --html", 0);
    assert!(page.contains("<polyline") && page.contains("Time per element"), "{page}");
    scratch.run("compare out.json out.json --region sort --fail-above time-per-element=0", 0);
}

#[test]
fn a_value_reaches_the_command_as_one_word_of_text() {
    let scratch = Scratch::new();
    scratch.run(r"run|-L|v|a b,$(touch x); *,{w}\,<i>|-L|w|'|-o|out.html|--|sh|script|{v}|{w}{{v}}", 0);
    assert_eq!(scratch.read("log"), "[a b]['{v}][$(touch x); *]['{v}][{w},<i>]['{v}]");
    assert!(!scratch.read("out.html").contains("<i>,") && scratch.read("out.html").contains("{w},&lt;i&gt;"));
}

#[test]
fn a_wrong_or_too_large_sweep_is_refused_before_anything_runs() {
    let scratch = Scratch::new();
    let eleven = "0,1,2,3,4,5,6,7,8,9,10";
    for (arguments, cause) in [
        ("-L n 1,2 -- sh script {n} {m}", "the placeholder {m}, and no -L defines it"),
        ("-L n 1,2 -L m 3 -- sh script {n}", "does not use the parameter `m`"),
        ("-L n 1 -L n 2 -- sh script {n}", "two parameters are called `n`"),
        ("-L n 1,1 -- sh script {n}", "the point `n=1` twice"),
        ("-L n -- sh script {n}", "has no values"),
        (
            &format!("-L a {eleven} -L b {eleven} -L c {eleven} -- sh script {{a}}{{b}}{{c}}"),
            "the limit is 1000",
        ),
    ] {
        let text = scratch.run(&format!("run {arguments}"), 1);
        assert!(text.contains(cause) && scratch.read("log").is_empty(), "{text}");
    }
}

#[test]
fn a_sweep_that_is_cut_short_keeps_its_finished_points_and_passes_no_gate() {
    for (arguments, status) in [
        ("-L n 1,2,stop,4 -- sh script {n}", 130),
        ("-L n 1,2,fail,4 -- sh script {n}", 7),
        ("-L n sh,/bin/sh,missing,dash -- {n} script 1", 127),
    ] {
        let scratch = Scratch::new();
        scratch.run(&format!("run -o out.json {arguments}"), status);
        let result = scratch.result();
        assert_eq!((names(&result["sweep"]).len(), names(&result["regions"]).len()), (2, 4));
        assert!(result["notes"][0].as_str().unwrap().contains("only 2 of its 4 points"));
        scratch.run("compare out.json out.json --fail-above time=1", 1);
    }
    let scratch = Scratch::new();
    scratch.run("run -i -o out.json -L n 1,fail,3 -- sh script {n}", 7);
    assert_eq!(names(&scratch.result()["sweep"]), ["n=1", "n=fail", "n=3"]);
}
