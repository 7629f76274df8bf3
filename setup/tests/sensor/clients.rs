//! The example clients, and clients with the habits of TLPC-sensor's.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::daemon::Daemon;
use crate::{may_use_perf, names, sensor};

fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn compiled(sensor: &Daemon, path: &str) -> Command {
    let program = sensor.scratch.path().join("client");
    run(Command::new("cc")
        .args(["-O2", "-Wall", "-Wextra", "-Werror", "-o"])
        .args([&program, &source(path)]));
    Command::new(program)
}

#[track_caller]
fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
}

#[track_caller]
fn has_durations(sensor: &Daemon, file: &str, expected: &[&str]) {
    let report = sensor.json(file);
    assert_eq!(names(&report), expected, "{}", sensor.log());
    assert!(
        expected.iter().all(|name| report[name]["duration"].is_u64() == may_use_perf(sensor)),
        "{report}"
    );
}

#[test]
fn clients_with_the_originals_habits_get_their_reports() {
    let sensor = sensor("");
    let arguments = [&sensor.port.to_string(), "100000"];
    run(compiled(&sensor, "tests/sensor/hasty_client.c").args(arguments));
    has_durations(&sensor, "report_c.json", &["loop1", "loop2", "main"]);
    run(Command::new("python3").arg(source("tests/sensor/socket_per_message.py")).args(arguments));
    has_durations(&sensor, "report_py.json", &["loop1", "loop2", "main"]);
}

#[test]
fn the_examples_get_their_reports() {
    let sensor = sensor("--children --socket socket");
    let port = sensor.port.to_string();
    run(compiled(&sensor, "../examples/sensor/client.c").arg(&port));
    has_durations(&sensor, "report_c.json", &["long", "main", "short"]);
    for address in [PathBuf::from(&port), sensor.path("socket")] {
        run(Command::new(source("../examples/sensor/client.py")).arg(address));
        has_durations(&sensor, "report_py.json", &["fill", "main", "sort"]);
    }
    run(Command::new(source("../examples/sensor/client.sh")).arg(&port));
    has_durations(&sensor, "report_sh.json", &["pipeline"]);
}
