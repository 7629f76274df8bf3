//! Runs 200,000,001 instructions in one region, and prints the back end and what it counted.

use hardware_tests::{measure, spin};
use rawpmc::{Error, Metrics};

fn main() -> Result<(), Error> {
    // Given an argument, it leaves the counting to someone else.
    if std::env::args().len() > 1 {
        spin::<100_000_000>();
        return Ok(());
    }
    let mut metrics = Metrics::builder().events("instructions").open()?;
    measure(&mut metrics, spin::<100_000_000>);
    println!("{} {:?}", metrics.backend(), metrics.get("instructions"));
    Ok(())
}
