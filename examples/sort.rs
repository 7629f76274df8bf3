//! Counts what the processor does while it sorts random integers.
//!
//! `cargo run --release --example sort [-- COUNT]`

use std::hash::{BuildHasher, RandomState};
use std::hint::black_box;
use std::process::ExitCode;

use rawpmc::{Metrics, metrics_end, metrics_start};

fn main() -> ExitCode {
    let Ok(count) = std::env::args().nth(1).map_or(Ok(10_000_000), |count| count.parse()) else {
        eprintln!("usage: sort [COUNT]");
        return ExitCode::from(2);
    };
    match measure_sort(count) {
        Ok(metrics) => println!("{metrics}"),
        Err(error) => {
            eprintln!("error: {error}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}

fn measure_sort(count: usize) -> Result<Metrics, rawpmc::Error> {
    let mut metrics = Metrics::new()?;
    let random = RandomState::new();
    let mut data: Vec<u32> = (0..count).map(|index| (random.hash_one(index) >> 32) as u32).collect();

    metrics_start(&mut metrics);
    black_box(&mut data).sort_unstable();
    metrics_end(&mut metrics);

    Ok(metrics)
}
