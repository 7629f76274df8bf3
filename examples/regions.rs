//! Named regions in their three forms, nested, on several threads.
//!
//! `cargo run --release --example regions`; with `RAWPMC_OUTPUT=regions.json` it saves them too.

use std::hint::black_box;
use std::thread;

const THREADS: usize = 2;
const ROUNDS: u64 = 200;
const LENGTH: u64 = 1000;

fn main() -> Result<(), rawpmc::Error> {
    let workers = [(); THREADS].map(|()| thread::spawn(work));
    for worker in workers {
        worker.join().expect("the worker does not panic")?;
    }
    println!("{}", rawpmc::regions_report());
    Ok(())
}

fn work() -> Result<(), rawpmc::Error> {
    for round in 0..ROUNDS {
        let _round = rawpmc::region("round");

        let mut data: Vec<u64> = rawpmc::measure("fill", || scrambled(round));

        rawpmc::region_start("sort");
        black_box(&mut data).sort_unstable();
        rawpmc::region_stop("sort")?;
    }
    Ok(())
}

fn scrambled(seed: u64) -> Vec<u64> {
    (seed..seed + LENGTH).map(|index| index.wrapping_mul(0x9e37_79b9_7f4a_7c15)).collect()
}
