//! A program for `rawpmc run` to measure: `run-subject MODE MILLIONS`. It executes that many million instructions
//! as often as the mode says, and prints one line.

use std::sync::Barrier;
use std::{env, thread};

use hardware_tests::{move_to, spin};
use nix::sys::signal::{Signal, raise};
use rawpmc::{Metrics, metrics_end, metrics_start};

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
    let numbers = || arguments[3..].iter().map(|number| number.parse::<usize>().expect("a number"));
    match &*arguments[1] {
        "plain" => work(millions),
        "regions" => in_region(millions),
        "killed" => {
            in_region(millions);
            raise(Signal::SIGKILL).expect("it may signal itself");
        }
        // A thread that has a region starts one that has none.
        "parent" => {
            in_region(millions);
            thread::scope(|scope| _ = scope.spawn(|| work(millions)));
        }
        "on-cpus" => numbers().for_each(|cpu| {
            move_to(cpu);
            in_region(millions);
        }),
        "in-turn" => {
            (0..numbers().sum()).for_each(|_| thread::scope(|scope| _ = scope.spawn(|| in_region(millions))))
        }
        "own-events" => {
            let mut metrics = Metrics::builder().events(&arguments[3]).open().expect("the events open");
            metrics_start(&mut metrics);
            work(millions);
            metrics_end(&mut metrics);
            return println!("{}", metrics.report("own").to_json());
        }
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
