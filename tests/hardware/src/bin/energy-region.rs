//! `energy-region off|plain|aligned MICROSECONDS CALLS` prints a JSON array of each call's region.
//! A region of 0 µs is a thousand `nop`s. Each call stands between two lines on standard error.

use std::env;
use std::time::{Duration, Instant};

use hardware_tests::{measure, thousand_nops};
use rawpmc::{Metrics, metrics_end, metrics_start};
use serde_json::Value;

/// Apart, or the compiler would merge its start with the other branch's and test the length inside.
#[inline(never)]
fn measure_nops(metrics: &mut Metrics) {
    measure(metrics, thousand_nops);
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [mode, microseconds, calls] = &env::args().skip(1).collect::<Vec<_>>()[..] else {
        return Err("usage: energy-region MODE MICROSECONDS CALLS".into());
    };
    let length = Duration::from_micros(microseconds.parse()?);
    let builder = Metrics::builder().pin(1).energy(mode != "off").energy_aligned(mode == "aligned");
    let mut metrics = builder.open()?;
    let mut regions = Vec::new();
    for _ in 0..calls.parse()? {
        eprintln!("before");
        if length.is_zero() {
            measure_nops(&mut metrics);
        } else {
            metrics_start(&mut metrics);
            let began = Instant::now();
            while began.elapsed() < length {}
            metrics_end(&mut metrics);
        }
        eprintln!("after");
        regions
            .push(serde_json::from_str::<Value>(&metrics.report("region").to_json())?["regions"][0].take());
    }
    println!("{}", Value::Array(regions));
    Ok(())
}
