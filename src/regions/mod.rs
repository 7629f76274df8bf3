//! Named regions.
//!
//! | Module | Its job |
//! |---|---|
//! | `pause` | entering and leaving a region, for Rust and for C |
//! | `markers` | the same for regions that may overlap, as LIKWID's do |
//! | `fast` | all that runs on each call; its page explains how a call is counted |
//! | `process_wide` | counting all threads during a call |
//! | `other_threads` | noticing that other threads work during a call that does not count them |
//! | `thread` | opening a thread's counters at its first region, and closing them at its end |
//! | `registry` | the list of all threads, and the settings that `builder` chooses |
//! | `distribution`, `summary`, `paths`, `results` | from the recorded calls to a [`Report`] |
//! | `output` | saving or printing that report when the program exits |
//! | `trace` | handing each call to `rawpmc run --trace` |
//! | `memory` | how much address space the regions may take |

mod builder;
mod distribution;
mod fast;
mod markers;
mod memory;
pub(crate) mod other_threads;
mod output;
mod paths;
mod pause;
mod process_wide;
mod registry;
mod results;
mod summary;
mod thread;
mod trace;

use std::marker::PhantomData;

use rawpmc_model::Error;
use rawpmc_read::sys::stay_in_this_branch;

pub use self::builder::RegionsBuilder;
pub use self::fast::MarkerTotals;
pub use self::fast::thread_slot::Resume;
use self::fast::{CallId, Copies};
pub use self::pause::{Pause, note_mistake, refuse_to_leave};
use self::results::Results;
pub use self::thread::finish_regions;
use crate::report::Report;

/// An open region, which ends when this is dropped. It belongs to its thread.
#[derive(Debug)]
#[must_use = "the region ends when this is dropped"]
pub struct Region {
    call: CallId,
    _thread: PhantomData<*const ()>,
}

/// Enters the region `name`, inside whichever is open on this thread, until the guard is dropped.
///
/// A thread opens its counters at its first region. After a region's first call, entering and
/// leaving it takes no lock or allocation. A short call takes a system call only to read software events or
/// energy, and the few times that its statistics need more memory.
///
/// It counts this thread alone. For work that other threads share, see [`process_region`].
///
/// ```
/// let mut data = vec![3, 1, 2];
/// {
///     let _region = rawpmc::region("sort");
///     data.sort();
/// }
/// println!("{}", rawpmc::regions_report());
/// ```
#[inline(always)]
pub fn region(name: &str) -> Region {
    stay_in_this_branch();
    Region { call: pause::enter(name.as_bytes(), empty_region), _thread: PhantomData }
}

impl Drop for Region {
    #[inline(always)]
    fn drop(&mut self) {
        pause::leave(self.call);
    }
}

/// Runs `work` as one call of the region `name`.
#[inline(always)]
pub fn measure<T>(name: &str, work: impl FnOnce() -> T) -> T {
    let _region = region(name);
    work()
}

/// Enters the region `name`, until [`region_stop`].
#[inline(always)]
pub fn region_start(name: &str) {
    stay_in_this_branch();
    pause::enter(name.as_bytes(), empty_region);
}

/// Enters the region `name`, and counts all threads of the process until the guard is dropped: those that exist
/// already, such as a pool's, and those that start meanwhile.
///
/// It nests among this thread's regions as any other does. Each end takes system calls, so it suits a whole
/// parallel phase.
///
/// ```
/// let _region = rawpmc::process_region("solve");
/// std::thread::scope(|scope| {
///     for _ in 0..3 {
///         scope.spawn(|| (0..1000).sum::<u32>());
///     }
/// });
/// ```
#[inline(always)]
pub fn process_region(name: &str) -> Region {
    stay_in_this_branch();
    Region { call: pause::enter_process_wide(name.as_bytes(), empty_region), _thread: PhantomData }
}

/// Enters the region `name` as [`process_region`] does, until this thread calls [`region_stop`].
#[inline(always)]
pub fn process_region_start(name: &str) {
    stay_in_this_branch();
    pause::enter_process_wide(name.as_bytes(), empty_region);
}

/// Leaves the region `name`.
///
/// # Errors
///
/// If `name` is not the innermost open region of this thread. No region ends then, and the report
/// tells of the mistake too.
#[inline(always)]
pub fn region_stop(name: &str) -> Result<(), Error> {
    pause::leave_named(name.as_bytes())
}

/// Declares that this thread's open regions do `amount` more of `unit`, such as `flops`, `bytes` or `elements`.
///
/// Each of them gets the value `declared-UNIT`. `rawpmc roofline` places a region by its flops and bytes, and
/// then needs no PMU. A declaration costs about as much as a region, so make it outside the innermost loop.
///
/// ```
/// let data = vec![1.5_f64; 1000];
/// let sum: f64 = rawpmc::measure("sum", || {
///     rawpmc::work("flops", 1000);
///     rawpmc::work("bytes", 8000);
///     data.iter().sum()
/// });
/// ```
#[inline(always)]
pub fn work(unit: &str, amount: u64) {
    pause::declare(unit.as_bytes(), amount);
}

/// The results of every call that has ended, on all threads, whether they have finished or still run.
///
/// With several threads, it has each region's sum over them, and then each thread's own.
///
/// A program that never calls this prints a table of its regions at exit, if standard error is a terminal and
/// nothing else takes the results.
pub fn regions_report() -> Report {
    registry::lock().is_report_taken = true;
    Report(Results::now(Copies::All).report())
}

/// Forgets every call that has ended, on all threads. Open regions stay open.
pub fn regions_reset() {
    registry::lock().reset();
}

/// The empty regions whose counts are subtracted from those of a Rust program.
extern "C" fn empty_region(nested: bool) {
    if nested {
        let _outer = region("outer");
        let _inner = region("inner");
    } else {
        let _region = region("empty");
    }
}
