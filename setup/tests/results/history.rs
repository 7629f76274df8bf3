//! What a pull request needs: labels and commits, the short Markdown, and `report --history`.

use std::io::{self, Write};
use std::process::Command;

use serde_json::{Value, json};

use crate::{Scratch, once, result, with};

fn at(commit: &str, time: u64, label: &str, instructions: u64) -> Value {
    let result = with(result(&[once("sort", instructions)]), "commit", json!(commit.repeat(40)));
    with(with(result, "commit_time", json!(time)), "label", json!(label))
}

#[test]
fn a_saved_run_has_its_label_and_the_commit_of_its_directory() {
    if Command::new("git").arg("--version").output().is_err() {
        return write!(io::stdout(), "SKIPPED (git is not installed) ").unwrap();
    }
    let scratch = Scratch::with(&[("source", &"one")]);
    let shell = |script: &str| {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(&scratch.0).env_clear().env("PATH", env!("PATH"));
        let output = shell.env("RAWPMC", env!("CARGO_BIN_EXE_rawpmc")).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let saved = |script: &str| {
        shell(&format!("{script} -o out.json -- true"));
        let result: Value = serde_json::from_str(&scratch.read("out.json")).unwrap();
        json!(["label", "commit", "commit_time", "dirty"].map(|key| &result[key]))
    };
    assert_eq!(saved("$RAWPMC run"), json!([null, null, null, null]));
    let commit =
        "GIT_COMMITTER_DATE='@1700000000 +0000' git -c user.name=test -c user.email=test commit -qm one";
    let head = shell(&format!("git init -q; git add source; {commit}; git rev-parse HEAD"));
    assert_eq!(saved("$RAWPMC run --label 'a b'"), json!(["a b", head.trim(), 1_700_000_000, null]));
    assert_eq!(
        saved("echo two >source; RAWPMC_LABEL=c $RAWPMC run"),
        json!(["c", head.trim(), 1_700_000_000, true])
    );
    assert_eq!(saved("RAWPMC_COMMIT=r17 $RAWPMC run"), json!([null, "r17", null, null]));
}

#[test]
fn markdown_shows_the_changed_rows_and_folds_the_rest() {
    let regions =
        |third| Vec::from_iter((1..=7).map(|at| once(&format!("r{at}"), if at == 3 { third } else { 500 })));
    let [old, new] =
        [(500, "main"), (505, "mine")].map(|it| with(result(&regions(it.0)), "label", json!(it.1)));
    let markdown =
        Scratch::with(&[("old", &old), ("new", &new)]).run("compare old new --format markdown").out;
    let (shown, folded) = markdown.split_once("<details><summary>6 other figures").unwrap();
    assert!(shown.starts_with("### From old (main) to new (mine)"), "{shown}");
    assert!(shown.contains("| r3 | instructions | 500 | 505 | +1.00 % |"), "{shown}");
    assert_eq!([shown, folded].map(|part| part.matches("| instructions |").count()), [1, 6]);
}

#[test]
fn a_history_is_in_the_order_of_its_commits_and_leaves_out_what_cannot_be_compared() {
    let simulated = with(at("d", 5, "", 1), "backend", json!("simulated"));
    let scratch = Scratch::with(&[
        ("1.json", &at("c", 30, "<b>", 990)),
        ("2.json", &at("a", 10, "first", 1000)),
        ("3.JSON", &at("b", 20, "=slow", 1100)),
        ("4.json", &simulated),
        ("5.json", &"{}"),
        ("notes.txt", &""),
    ]);
    scratch
        .run("report --history .")
        .expect(0, "aaaaaaa first 1000 bbbbbbb =slow 1100 +10.00 % ccccccc <b> 990 -10.00 %")
        .expect(0, "left out: ./4.json has back end simulated")
        .expect(0, "left out: ./5.json is not a result");
    assert_eq!(scratch.json("report --history .")["history"][2]["value"], 990.0);
    scratch.run("report --history . --format csv").expect(0, ",'=slow,perf,sort,instructions,1100.0,");
    scratch.run("report --history . -o page.html").expect(0, "");
    let page = scratch.read("page.html");
    assert!(page.contains("<title>bbbbbbb: 1100</title>") && !page.contains("<b>"), "{page}");
    scratch.run("report --history . -o 1.json").expect(1, "would replace the result");
    scratch.run("report --history . --region none").expect(1, "no region `none`");
    Scratch::with(&[]).run("report --history .").expect(1, "has no result");
}

#[test]
fn results_of_one_commit_are_series_of_their_own() {
    let scratch = Scratch::with(&[
        ("1.json", &at("a", 10, "gcc", 100)),
        ("2.json", &at("a", 10, "clang", 200)),
        ("3.json", &at("b", 20, "gcc", 110)),
        ("4.json", &at("b", 20, "clang", 100)),
    ]);
    scratch.run("report --history .").expect(0, "gcc 110 +10.00 %").expect(0, "clang 100 -50.00 %");
}

#[test]
fn a_change_of_the_command_gets_a_warning() {
    let of = |commit, time, command: &str| with(at(commit, time, "", 100), "command", json!(command));
    let history = |last| Scratch::with(&[("1.json", &of("a", 1, "sort 10")), ("2.json", &of("b", 2, last))]);
    history("sort 20").run("report --history .").expect(0, "`sort 10` (./1.json) and `sort 20` (./2.json)");
    assert_eq!(history("sort 10").run("report --history .").err, "");
}
