//! The least program that uses `rawpmc-read`. Its size is compared with that of `nothing`.

use rawpmc_read::{Error, Metrics, metrics_end, metrics_start};

fn main() -> Result<(), Error> {
    let mut metrics = Metrics::new()?;
    metrics_start(&mut metrics);
    metrics_end(&mut metrics);
    println!("{:?} {}", metrics.get("instructions"), metrics.is_clean());
    Ok(())
}
