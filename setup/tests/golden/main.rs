//! Golden tests: the command must print what `expected/` records, for each line of `cases.txt`.
//!
//! After a change of output that is meant, record the files again and read their diff:
//!
//! ```sh
//! RECORD_FROM=$PWD/target/debug/rawpmc cargo test -p rawpmc-cli --test golden
//! ```

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use serde_json::Value;

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/golden");
/// Begins the record of each command in a file of `expected/`.
const PROMPT: &str = "$ rawpmc ";

/// The arguments of each case, by the file that records it.
fn cases() -> BTreeMap<&'static str, Vec<&'static str>> {
    let mut cases = BTreeMap::<_, Vec<_>>::new();
    for line in include_str!("cases.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (file, arguments) = line.split_once(' ').unwrap();
        cases.entry(file).or_default().push(arguments);
    }
    cases
}

/// The arguments, standard output, standard error and status of one command. JSON takes one line.
fn transcript(program: &str, arguments: &str) -> String {
    let mut command = Command::new(program);
    command.args(arguments.split(' ')).current_dir(Path::new(HERE).join("inputs")).env_clear();
    let output = command.output().unwrap();
    let [mut out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if arguments.ends_with("--format json") {
        out = out.lines().map(str::trim_start).chain(["\n"]).collect();
    }
    let err: String = err.lines().flat_map(|line| ["[stderr] ", line, "\n"]).collect();
    format!("{arguments}\n{out}{err}[{}]\n\n", output.status)
}

/// Whether `actual` has every key of `recorded`, with the recorded value. It may have more keys.
fn has_all_of(actual: &Value, recorded: &Value) -> bool {
    match (actual, recorded) {
        (Value::Object(actual), Value::Object(recorded)) => recorded
            .iter()
            .all(|(key, recorded)| actual.get(key).is_some_and(|actual| has_all_of(actual, recorded))),
        (Value::Array(actual), Value::Array(recorded)) => {
            actual.len() == recorded.len() && actual.iter().zip(recorded).all(|(a, r)| has_all_of(a, r))
        }
        _ => actual == recorded,
    }
}

/// Describes the first line of `actual` that is not as recorded.
fn first_difference(actual: &str, recorded: &str) -> Option<String> {
    let agree = |actual: &str, recorded: &str| match [actual, recorded].map(serde_json::from_str) {
        [Ok(actual), Ok(recorded @ Value::Object(_))] => has_all_of(&actual, &recorded),
        _ => actual == recorded,
    };
    // Both end with the status, so a missing or an extra line shows as a pair that differs.
    let mut pairs = actual.split('\n').zip(recorded.split('\n'));
    let (actual, recorded) = pairs.find(|(actual, recorded)| !agree(actual, recorded))?;
    Some(format!("recorded: {recorded}\nprinted:  {actual}"))
}

#[test]
fn the_command_prints_what_was_recorded() {
    let mut failures = Vec::new();
    for (file, cases) in cases() {
        let path = Path::new(HERE).join("expected").join(file);
        if let Ok(program) = env::var("RECORD_FROM") {
            let records = cases.iter().map(|arguments| PROMPT.to_owned() + &transcript(&program, arguments));
            fs::write(&path, records.collect::<String>()).unwrap();
        }
        let text = fs::read_to_string(&path).unwrap();
        let records: Vec<_> = text.split(PROMPT).skip(1).collect();
        assert_eq!(records.len(), cases.len(), "{file} does not record the cases of cases.txt");
        for (arguments, recorded) in cases.into_iter().zip(records) {
            let actual = transcript(env!("CARGO_BIN_EXE_rawpmc"), arguments);
            let difference = first_difference(&actual, recorded);
            failures
                .extend(difference.map(|difference| format!("{file}: {PROMPT}{arguments}\n{difference}")));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

#[test]
fn json_may_gain_keys_and_nothing_else_may_change() {
    let recorded = "{\"a\": [{\"b\": 1}], \"c\": null}\ntext\n[0]\n";
    let differs = |from, to| first_difference(&recorded.replace(from, to), recorded).is_some();
    assert!(!differs("1}", "1, \"new\": 2}"));
    assert!(differs("1}", "2}") && differs("}]", "}, 3]") && differs(", \"c\": null", ""));
    assert!(differs("text", "text ") && differs("text\n", "") && differs("text\n", "text\nmore\n"));
}
