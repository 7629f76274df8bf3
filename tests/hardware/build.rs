//! Compiles the tests' C programs here, since a compiler is slow in the emulator.

use std::env;
use std::path::Path;
use std::process::Command;

fn main() {
    compile("../../setup/tests/sensor/hasty_client.c", "hasty_client", &["-O2"]);
    compile("../vpmu/checks/loop.s", "static-loop", &["-nostdlib", "-static"]);
}

fn compile(source: &str, name: &str, flags: &[&str]) {
    println!("cargo::rerun-if-changed={source}");
    let program = Path::new(&env::var_os("OUT_DIR").expect("cargo sets it")).join(name);
    let status = Command::new("cc").args(flags).args([source, "-o"]).arg(program).status();
    assert!(status.is_ok_and(|status| status.success()), "cc could not compile {source}");
}
