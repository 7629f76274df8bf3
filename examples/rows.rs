//! One row of counts per operation for each size and number of threads.
//!
//! `cargo run --release --example rows`

use std::hint::black_box;
use std::thread;

fn main() -> Result<(), rawpmc::Error> {
    let mut rows = rawpmc::Rows::new()?;
    for size in [100_000, 1_000_000] {
        let data: Vec<u64> = (0..size).collect();
        for threads in [1, 2] {
            let _row = rows.row(size, &[("name", &"sum"), ("threads", &threads)]);
            thread::scope(|scope| {
                for part in data.chunks(data.len() / threads) {
                    scope.spawn(move || black_box(part).iter().sum::<u64>());
                }
            });
        }
    }
    Ok(())
}
