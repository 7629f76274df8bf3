//! Compiles the tests' C programs here, since a compiler is slow in the emulator.

use std::env;
use std::path::Path;
use std::process::Command;

const SENSOR_CLIENT: &str = "../../setup/tests/sensor/hasty_client.c";

fn main() {
    println!("cargo::rerun-if-changed={SENSOR_CLIENT}");
    let program = Path::new(&env::var_os("OUT_DIR").expect("cargo sets it")).join("hasty_client");
    let status = Command::new("cc").args(["-O2", SENSOR_CLIENT, "-o"]).arg(program).status();
    assert!(status.is_ok_and(|status| status.success()), "cc could not compile {SENSOR_CLIENT}");
}
