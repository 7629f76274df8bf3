//! Prints CPU 1's back end, the verdicts of a sleep and of a thousand nops, and the count of those.

use std::thread;
use std::time::Duration;

use hardware_tests::{measure, measure_clean, median_of, thousand_nops};
use rawpmc::{Error, Metrics};

fn main() -> Result<(), Error> {
    let mut metrics = Metrics::builder().pin(1).open()?;
    measure(&mut metrics, || thread::sleep(Duration::from_millis(20)));
    let asleep = metrics.verdict();
    let nops = median_of(&mut metrics, "instructions", thousand_nops);
    measure_clean(&mut metrics, thousand_nops);
    println!("{} {asleep} {} {nops}", metrics.backend(), metrics.verdict());
    Ok(())
}
