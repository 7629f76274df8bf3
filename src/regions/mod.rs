//! Named regions.
//!
//! Entering or leaving one is three steps: read the counters if a region is open, keep the books,
//! and read them again if one is open now. A region's counts are the sum of the stretches between
//! those readings, so no bookkeeping is ever inside one.
//!
//! | Module | Holds |
//! |---|---|
//! | `gate` | the two readings, and the way to the thread's recorder |
//! | `bookkeeping` | what is done between them |
//! | `recorder`, `names` | one thread's open regions, and its tree of names |
//! | `tally`, `series` | one region's calls on one thread, which any thread may read |
//! | `thread`, `registry` | opening a thread's counters; the list of all threads |
//! | `summary`, `distribution`, `results` | from tallies to a [`Report`] |
//! | `settings`, `output` | what is counted; where results go at exit |

mod bookkeeping;
mod distribution;
mod gate;
mod names;
mod output;
mod recorder;
mod registry;
mod results;
mod series;
mod settings;
mod summary;
mod tally;
mod thread;

use std::marker::PhantomData;

use self::gate::Here;
use self::names::{Name, SHORT};
use self::recorder::{EmptyRegion, Ticket};
pub use self::settings::RegionsBuilder;
use crate::error::Error;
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
/// leaving it takes no lock or allocation, and no system call but for software events and energy.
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
    Region { ticket: enter(|| name.as_bytes(), empty_region), _thread: PhantomData }
}

impl Drop for Region {
    #[inline(always)]
    fn drop(&mut self) {
        gate::pause();
        bookkeeping::leave(Here::find(), self.ticket).pass();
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
    start_named(|| name.as_bytes(), empty_region);
}

/// Leaves the region `name`.
///
/// # Errors
///
/// If `name` is not the innermost open region of this thread. No region ends then, and the report
/// tells of the mistake too.
#[inline(always)]
pub fn region_stop(name: &str) -> Result<(), Error> {
    stop_named(|| name.as_bytes())
}

/// The regions of all threads, finished and running, up to the calls that have ended.
///
/// With several threads, it has each region's sum over them, and then each thread's own.
pub fn regions_report() -> Report {
    results::report(&registry::snapshot())
}

/// Forgets every call that has ended, on all threads. Open regions stay open.
pub fn regions_reset() {
    registry::reset();
}

/// [`region_start`] for any bytes. `name` is called outside every region's counts, so it may search
/// for a NUL. The bytes are copied when first seen, and may change between calls.
///
/// A thread's first call calibrates with `empty_region`, since another language's wrappers cost more.
#[inline(always)]
pub fn start_named<'a>(name: impl FnOnce() -> &'a [u8], empty_region: EmptyRegion) {
    enter(name, empty_region);
}

/// [`region_stop`] for any bytes, as [`start_named`] takes them.
#[inline(always)]
pub fn stop_named<'a>(name: impl FnOnce() -> &'a [u8]) -> Result<(), Error> {
    gate::pause();
    let here = Here::find();
    let Name { bytes, head, tail, .. } = Name::new(name());
    let left = match bytes.len() > SHORT {
        true => bookkeeping::leave_named::<true>(here, bytes, head, tail),
        false => bookkeeping::leave_named::<false>(here, bytes, head, tail),
    };
    if let Some(door) = left {
        door.pass();
        return Ok(());
    }
    bookkeeping::refuse_to_leave(bytes)
}

#[inline(always)]
fn enter<'a>(name: impl FnOnce() -> &'a [u8], empty_region: EmptyRegion) -> Ticket {
    gate::pause();
    let here = Here::find();
    let Name { bytes, head, tail, .. } = Name::new(name());
    let (ticket, door) = match bytes.len() > SHORT {
        true => bookkeeping::enter::<true>(here, empty_region, bytes, head, tail),
        false => bookkeeping::enter::<false>(here, empty_region, bytes, head, tail),
    };
    door.pass();
    ticket
}

extern "C" fn empty_region(nested: bool) {
    if nested {
        let _outer = region("outer");
        let _inner = region("inner");
    } else {
        let _region = region("empty");
    }
}
