//! What one call of a small function counts.
//!
//! `RAWPMC_GROUP=cache,branch cargo run --release --example benchmark`

use std::hint::black_box;

fn main() -> Result<(), rawpmc::Error> {
    let parsing = rawpmc::benchmark(|| black_box("18446744073709551615").parse::<u64>())?;
    println!("{parsing}");
    Ok(())
}
