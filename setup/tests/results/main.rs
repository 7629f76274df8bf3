//! `rawpmc report` and `rawpmc compare`, run on files as scripts write them.

mod compare;
mod explain;
mod gates;
mod history;
mod html;
mod load;
mod merge;
mod metrics;
mod overview;
mod variants;

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

/// A result as the first release saved it. Never change it: every later release must read it.
const FORMAT_1: &str = include_str!("format-1.json");

/// A directory in which the command runs.
struct Scratch(TempDir);

#[derive(Debug)]
struct Outcome {
    status: i32,
    out: String,
    err: String,
}

impl Scratch {
    fn with(files: &[(&str, &dyn ToString)]) -> Self {
        let directory = tempfile::tempdir().unwrap();
        files
            .iter()
            .for_each(|(name, text)| fs::write(directory.path().join(name), text.to_string()).unwrap());
        Self(directory)
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rawpmc"));
        command.args(arguments.split(' ')).current_dir(&self.0);
        command
    }

    fn run(&self, arguments: &str) -> Outcome {
        let output = self.command(arguments).output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Outcome { status: output.status.code().unwrap(), out, err }
    }

    fn json(&self, arguments: &str) -> Value {
        let outcome = self.run(&format!("{arguments} --format json"));
        serde_json::from_str(&outcome.out).unwrap_or_else(|_| panic!("{outcome:?}"))
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }
}

impl Outcome {
    /// Checks the status, and that the output has `words`, however they are spaced.
    #[track_caller]
    fn expect(&self, status: i32, words: &str) -> &Self {
        let all =
            self.out.split_whitespace().chain(self.err.split_whitespace()).collect::<Vec<_>>().join(" ");
        assert!(
            self.status == status && all.contains(words),
            "status {}\n{}{}",
            self.status,
            self.out,
            self.err
        );
        self
    }
}

/// A document with the fixed keys and no others.
fn result(regions: &[Value]) -> Value {
    json!({"format": 1, "backend": "perf", "ring": "user", "regions": regions})
}

fn once(name: &str, instructions: u64) -> Value {
    let value = json!({"total": instructions, "median": instructions, "uncorrected": instructions, "estimated": false});
    json!({"name": name, "calls": 1, "verdicts": {"clean": 1}, "values": {"instructions": value}, "unavailable": {}})
}

fn repeated(name: &str, samples: &[u64]) -> Value {
    let value = json!({"total": samples.iter().sum::<u64>(), "samples": samples});
    json!({"name": name, "calls": samples.len(), "verdicts": {"clean": samples.len()}, "values": {"instructions": value}})
}

/// A region whose calls gave these counts of each event.
fn calls_of(name: &str, events: &[(&str, &[u64])]) -> Value {
    let value = |samples: &[u64]| json!({"total": samples.iter().sum::<u64>(), "samples": samples});
    let values: Value = events.iter().map(|&(event, samples)| (event, value(samples))).collect();
    let calls = events[0].1.len();
    json!({"name": name, "calls": calls, "verdicts": {"clean": calls}, "values": values})
}

/// As the first release saved `run -r`, with these counts of each event in its runs.
fn runs_of(events: &[(&str, &[u64])]) -> Value {
    with(result(&[calls_of("total", events)]), "command", json!("./bench"))
}

fn compare(old: &Value, new: &Value, options: &str) -> Outcome {
    Scratch::with(&[("old", old), ("new", new)]).run(&format!("compare old new {options}"))
}

/// `document` with `key` set to `value`.
fn with(mut document: Value, key: &str, value: Value) -> Value {
    document[key] = value;
    document
}
