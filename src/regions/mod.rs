//! Named regions.
//!
//! Entering or leaving one is three steps: read the counters if a region is open, keep the books,
//! and read them again if one is open now. A region's counts are the sum of the stretches between
//! those readings, so no bookkeeping is ever inside one.
//!
//! | Module | Holds |
//! |---|---|
//! | `gate` | the two readings, and the way to the thread's recorder |
//! | `pause`, `bookkeeping` | what is done between them |
//! | `recorder`, `names` | one thread's open regions, and its tree of names |
//! | `tally`, `series` | one region's calls on one thread, which any thread may read |
//! | `memory` | how much address space those may take |
//! | `thread`, `registry` | opening a thread's counters; the list of all threads |
//! | `summary`, `distribution`, `results` | from tallies to a [`Report`] |
//! | `settings`, `output` | what is counted; where results go at exit |

mod bookkeeping;
mod distribution;
mod gate;
mod memory;
mod names;
mod output;
mod pause;
mod recorder;
mod registry;
mod results;
mod series;
mod settings;
mod summary;
mod tally;
mod thread;

use std::marker::PhantomData;

use rawpmc_model::error::Error;
use rawpmc_read::sys::stay_in_this_branch;

pub use self::bookkeeping::{pass_over, refuse_to_leave};
pub use self::gate::Resume;
pub use self::pause::Pause;
use self::recorder::Ticket;
pub use self::settings::RegionsBuilder;
use crate::report::Report;

/// An open region, which ends when this is dropped. It belongs to its thread.
#[derive(Debug)]
#[must_use = "the region ends when this is dropped"]
pub struct Region {
    ticket: Ticket,
    _thread: PhantomData<*const ()>,
}

/// Enters the region `name`, inside whichever is open on this thread, until the guard is dropped.
///
/// A thread opens its counters at its first region. After a region's first call, entering and
/// leaving it takes no lock or allocation, and no system call but for software events, energy, and the
/// few times that its statistics map more memory.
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
    let (ticket, resume) = Pause::begin().enter(name.as_bytes(), empty_region);
    resume.pass();
    Region { ticket, _thread: PhantomData }
}

impl Drop for Region {
    #[inline(always)]
    fn drop(&mut self) {
        Pause::begin().leave(self.ticket).pass();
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
    Pause::begin().enter(name.as_bytes(), empty_region).1.pass();
}

/// Leaves the region `name`.
///
/// # Errors
///
/// If `name` is not the innermost open region of this thread. No region ends then, and the report
/// tells of the mistake too.
#[inline(always)]
pub fn region_stop(name: &str) -> Result<(), Error> {
    if let Some(resume) = Pause::begin().leave_named(name.as_bytes()) {
        resume.pass();
        return Ok(());
    }
    refuse_to_leave(name.as_bytes(), std::convert::identity)
}

/// The regions of all threads, finished and running, up to the calls that have ended.
///
/// With several threads, it has each region's sum over them, and then each thread's own.
pub fn regions_report() -> Report {
    Report(results::report(&registry::snapshot()))
}

/// Forgets every call that has ended, on all threads. Open regions stay open.
pub fn regions_reset() {
    registry::reset();
}

extern "C" fn empty_region(nested: bool) {
    if nested {
        let _outer = region("outer");
        let _inner = region("inner");
    } else {
        let _region = region("empty");
    }
}
