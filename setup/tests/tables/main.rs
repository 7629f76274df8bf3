//! `rawpmc import` and `rawpmc list`, run as a user runs them.

mod import;
mod import_likwid;
mod import_metrics;
mod list;

use std::path::Path;
use std::process::Command;

use serde_json::Value;

/// Standard output, or after exit status 1 standard error.
fn rawpmc(directory: &Path, arguments: &str) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rawpmc"));
    let output = command.args(arguments.split_whitespace()).current_dir(directory).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    match output.status.code() {
        Some(0) => Ok(text(output.stdout)),
        Some(1) => Err(text(output.stderr)),
        _ => panic!("{arguments}: {output:?}"),
    }
}

fn json(directory: &Path, arguments: &str) -> Value {
    serde_json::from_str(&rawpmc(directory, &format!("{arguments} --format json")).unwrap()).unwrap()
}
