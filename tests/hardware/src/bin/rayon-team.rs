//! A rayon pool whose three threads execute 0.8, 1.6 and 2.4 million instructions in each phase.

use hardware_tests::spin;
use rawpmc::{measure, process_region};

fn main() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().expect("threads can be started");
    let work = |thread: usize| [spin::<400_000>, spin::<800_000>, spin::<1_200_000>][thread]();
    // The threads have regions, and so counters, before the first process-wide region.
    pool.broadcast(|_| measure("warm-up", || ()));
    {
        let _region = process_region("solve");
        pool.broadcast(|thread| measure("work", || work(thread.index())));
    }
    measure("main only", || pool.broadcast(|thread| work(thread.index())));
}
