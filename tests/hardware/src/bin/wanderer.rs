//! `wanderer CPU`: a thread named `scout` moves to that CPU and executes 200,001 instructions there.

use std::{env, thread};

use hardware_tests::{move_to, spin};

fn main() {
    let cpu = env::args().nth(1).and_then(|cpu| cpu.parse().ok()).expect("a CPU");
    let scout = thread::Builder::new().name("scout".into()).spawn(move || {
        move_to(cpu);
        spin::<100_000>();
    });
    scout.expect("the thread starts").join().expect("the thread succeeds");
}
