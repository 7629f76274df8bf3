//! A criterion benchmark that counts an event in place of time.
//!
//! `EVENT=branches cargo run --release --features criterion --example criterion -- --bench`

use std::env;
use std::hint::black_box;

use criterion::Criterion;
use rawpmc::EventCount;

fn main() -> Result<(), rawpmc::Error> {
    let event = env::var("EVENT").unwrap_or_else(|_| "instructions".into());
    let mut criterion = Criterion::default().with_measurement(EventCount::new(&event)?).configure_from_args();
    // Criterion compares with the last run of the same name, whatever that counted.
    criterion.bench_function(&format!("sum, {event}"), |bencher| {
        let data = vec![1_u64; 1000];
        bencher.iter(|| black_box(&data).iter().sum::<u64>());
    });
    criterion.final_summary();
    Ok(())
}
