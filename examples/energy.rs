//! The energy of a long region, beside the idle machine's, and of a short one in aligned mode.
//!
//! `cargo build --release --example energy && sudo target/release/examples/energy`

use std::hash::{BuildHasher, RandomState};
use std::hint::black_box;
use std::io::{self, Write};
use std::time::Duration;

use rawpmc::{Metrics, metrics_end, metrics_start};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut metrics = Metrics::builder().energy(true).idle_baseline(Duration::from_millis(200)).open()?;
    sort(&mut metrics, 5_000_000);
    writeln!(io::stdout(), "A long region:\n\n{metrics}\n")?;
    drop(metrics);

    let mut metrics = Metrics::builder().energy_aligned(true).open()?;
    sort(&mut metrics, 200_000);
    writeln!(io::stdout(), "A short region, aligned:\n\n{metrics}")?;
    Ok(())
}

fn sort(metrics: &mut Metrics, count: u64) {
    let random = RandomState::new();
    let mut data: Vec<u64> = (0..count).map(|index| random.hash_one(index)).collect();
    metrics_start(metrics);
    black_box(&mut data).sort_unstable();
    metrics_end(metrics);
}
