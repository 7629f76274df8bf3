//! Runs named regions of known length, and prints their report as JSON. The argument picks them.

use std::hint::black_box;
use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use hardware_tests::{in_forked_child, move_to, spin, thousand_nops};
use rawpmc::{Error, Metrics, measure, region, region_start, region_stop, regions_report};

const CALLS: usize = 50;

fn main() -> Result<(), Error> {
    match std::env::args().nth(1).as_deref() {
        Some("forms") => (0..CALLS).try_for_each(|_| forms())?,
        Some("first-calls") => first_calls(),
        Some("outlier") => outlier(),
        Some("threads") => threads(),
        Some("threads-on-1-2") => {
            Metrics::builder().regions().cpus([1, 2]).install()?;
            threads();
        }
        Some("moved") => moved(),
        Some("fork") => fork(),
        Some("energy") => energy()?,
        other => panic!("no such workload: {other:?}"),
    }
    print!("{}", regions_report().to_json());
    Ok(())
}

#[inline(never)]
fn forms() -> Result<(), Error> {
    drop(region("guard, empty"));
    measure("closure, empty", || ());
    region_start("by name, empty");
    region_stop("by name, empty")?;
    {
        let _region = region("guard, nops");
        thousand_nops();
    }
    measure("closure, nops", thousand_nops);
    region_start("by name, nops");
    thousand_nops();
    region_stop("by name, nops")?;
    let outer = region("outer");
    thousand_nops();
    region_start("inner");
    drop(region("innermost"));
    thousand_nops();
    region_stop("inner")?;
    thousand_nops();
    drop(outer);
    Ok(())
}

/// Each call of the outer region meets a new inner one.
fn first_calls() {
    #[inline(never)]
    fn around(inner: &str) {
        let _outer = region("outer");
        thousand_nops();
        drop(region(inner));
    }
    (0..CALLS).for_each(|call| around(&call.to_string()));
}

fn outlier() {
    for call in 0..1000 {
        if black_box(call) == 500 {
            measure("work", spin::<10_000>);
        } else {
            measure("work", spin::<100>);
        }
    }
}

fn threads() {
    let all_have_begun = Barrier::new(4);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                (0..CALLS).for_each(|_| measure("work", spin::<1000>));
                all_have_begun.wait();
            });
        }
    });
}

fn moved() {
    (0..CALLS).for_each(|_| measure("work", spin::<1000>));
    let _outer = region("outer");
    measure("move", || move_to(2));
    move_to(1);
}

fn fork() {
    let _open = region("parent's");
    in_forked_child(|| {
        (0..CALLS).for_each(|_| measure("child's", spin::<1000>));
        println!("{}", regions_report().to_json().replace('\n', ""));
    });
}

fn energy() -> Result<(), Error> {
    Metrics::builder().energy(true).regions().install()?;
    for _ in 0..2 {
        measure("sleep", || thread::sleep(Duration::from_millis(100)));
        measure("nops", thousand_nops);
    }
    Ok(())
}
