//! Measures three regions, in each of which the kernel's clock gains 100 s on the TSC, and prints how
//! many such leaps their times show.

#![allow(unsafe_code)]

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use hardware_tests::measure;
use nix::libc;
use rawpmc::{Backend, Error, Metrics, Target};

static GAINED: AtomicI64 = AtomicI64::new(0);

/// Takes the place of the C library's function.
#[unsafe(no_mangle)]
extern "C" fn clock_gettime(clock: libc::clockid_t, time: &mut libc::timespec) -> libc::c_int {
    // SAFETY: the kernel writes one `timespec`.
    let failed = unsafe { libc::syscall(libc::SYS_clock_gettime, clock, &raw mut *time) } != 0;
    time.tv_sec += GAINED.load(Relaxed);
    -libc::c_int::from(failed)
}

fn main() -> Result<(), Error> {
    let leap = || _ = GAINED.fetch_add(100, Relaxed);
    let hundreds =
        |nanoseconds: Option<u64>| nanoseconds.map(|time| (time + 1_000_000_000) / 100_000_000_000);
    for backend in [Backend::Perf, Backend::Clock] {
        let mut metrics = Metrics::builder().backend(backend).open()?;
        measure(&mut metrics, leap);
        print!("{:?} ", hundreds(metrics.get("time")));
    }
    let mut counters = Metrics::builder().open_for(Target::ThreadAndChildren)?;
    counters.start();
    leap();
    counters.stop();
    println!("{:?}", hundreds(counters.get("time")));
    Ok(())
}
