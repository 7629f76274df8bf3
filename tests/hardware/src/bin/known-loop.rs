//! Runs 50,000,001 instructions in one region, and prints the back end and what it counted.

use hardware_tests::{measure, spin};
use rawpmc::{Error, Metrics};

fn main() -> Result<(), Error> {
    // With an argument it leaves the counting to someone else, and `idle` skips the loop too.
    match std::env::args().nth(1).as_deref() {
        Some("idle") => {}
        Some(_) => spin::<25_000_000>(),
        None => {
            let mut metrics = Metrics::builder().events("instructions").open()?;
            measure(&mut metrics, spin::<25_000_000>);
            println!("{} {:?}", metrics.backend(), metrics.get("instructions"));
        }
    }
    Ok(())
}
