//! The same work on each CPU in turn. On a hybrid processor, it shows how the kinds of core differ.
//!
//! `cargo run --release --example each_cpu`; after `sudo rawpmc setup -c all` it reads the counters raw.

use std::error::Error;
use std::hint::black_box;

use rawpmc::{Metrics, metrics_end, metrics_start};

fn main() -> Result<(), Box<dyn Error>> {
    let data: Vec<u64> = (0..1_000_000).collect();
    for cpu in core_affinity::get_core_ids().ok_or("cannot list the CPUs")? {
        // Pin before opening, since `Metrics::new` chooses its back end by where the thread may run.
        if !core_affinity::set_for_current(cpu) {
            return Err(format!("cannot run on CPU {}", cpu.id).into());
        }
        let mut metrics = Metrics::new()?;
        metrics_start(&mut metrics);
        black_box(black_box(&data).iter().sum::<u64>());
        metrics_end(&mut metrics);
        println!("On CPU {}:\n{metrics}\n", cpu.id);
    }
    Ok(())
}
