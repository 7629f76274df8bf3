//! A program for `rawpmc run` to measure: `run-subject plain|regions|threads MILLIONS`. It executes that
//! many million instructions, and prints one line.

use std::sync::Barrier;
use std::{env, thread};

use hardware_tests::spin;

#[inline(never)]
fn work(millions: u64) {
    (0..millions).for_each(|_| spin::<500_000>());
}

fn in_region(millions: u64) {
    let _region = rawpmc::region("work");
    work(millions);
}

fn main() {
    let arguments: Vec<String> = env::args().collect();
    let millions = arguments[2].parse().expect("a number of millions");
    match &*arguments[1] {
        "plain" => work(millions),
        "regions" => in_region(millions),
        _ => {
            // Each thread's region holds all of the other's work.
            let both = Barrier::new(2);
            let overlapping = || {
                let _region = rawpmc::region("work");
                both.wait();
                work(millions);
                both.wait();
            };
            thread::scope(|scope| _ = [scope.spawn(overlapping), scope.spawn(overlapping)]);
        }
    }
    println!("done");
}
