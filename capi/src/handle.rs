//! `rawpmc_metrics`, which holds a `Metrics` or `Counters`.
//!
//! A `Metrics` belongs to one thread. Rust checks that at compile time, and this checks it at run time.

use std::arch::asm;
use std::cell::Cell;
use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rawpmc::{Backend, Code, Error, Metrics, ffi, metrics_end, metrics_start};
use rawpmc_linux::counters::Counters;
use rawpmc_linux::options::Options;
use rawpmc_model::report::Report;

use crate::boundary::{Failure, Result, Status};

/// `rawpmc_empty_region`: a start and an end, compiled with the program's own flags.
pub type EmptyRegion = Option<unsafe extern "C" fn(*const Handle)>;

#[repr(C)]
pub struct Handle {
    entry_points: EntryPoints,
    kind: Kind,
    /// It is `None` unless a drop-in header opened the handle.
    pub columns: Option<Columns>,
}

/// The first field of a [`Handle`], and all that the trampolines read of it.
#[repr(C)]
pub struct EntryPoints {
    /// The thread pointer of the one thread that may call them.
    pub owner: usize,
    pub start: *mut c_void,
    pub end: *mut c_void,
}

impl EntryPoints {
    /// No thread owns these, so every thread takes the slow path.
    const NONE: Self = Self { owner: 0, start: ptr::null_mut(), end: ptr::null_mut() };

    /// The entry points of `metrics`, for the calling thread. `metrics` must outlive them.
    fn of(metrics: &Metrics) -> Self {
        let owner: usize;
        // SAFETY: by the x86-64 ABI, each thread's `fs:0` holds its thread pointer.
        unsafe {
            asm!("mov {}, qword ptr fs:0", out(reg) owner, options(nostack, readonly, preserves_flags))
        };
        let [start, end] = ffi::entries(metrics);
        Self { owner, start, end }
    }
}

/// The events that a drop-in header shows, in its order.
#[derive(Default)]
pub struct Columns {
    pub header: &'static str,
    pub names: Vec<String>,
    /// Whether each column's event could be opened.
    pub is_open: Vec<bool>,
    /// The only CPU on which the thread is counted.
    pub cpu: Option<usize>,
    /// Whether a switched region has been reported. Building that message for each one would be too slow.
    pub said_switched: AtomicBool,
    /// Whether the last region was invalid. Such a handle is not reused.
    pub is_stale: AtomicBool,
    /// The C++ class `Metrics` of `metrics.h` takes a handle from its thread's pool, and its copies share that
    /// handle. This is the number of such copies. The handle returns to the pool when the last holder lets go.
    pub sharers: AtomicUsize,
}

enum Kind {
    Own { metrics: Box<Metrics>, thread: u64, was_misused: AtomicBool },
    Following(Box<Mutex<Counters>>),
}

/// What the calling thread may see of a handle.
pub enum View<'a> {
    Own(&'a Metrics),
    Following(MutexGuard<'a, Counters>),
}

/// Calls a getter that `Metrics` and `Counters` both have, on whichever a [`View`] holds.
macro_rules! either {
    ($view:expr, $it:ident => $call:expr) => {
        match $view {
            View::Own($it) => $call,
            View::Following($it) => $call,
        }
    };
}
pub(crate) use either;

/// Calls `borrower` with a handle of `metrics` that is good only for the trampolines, which read no more than its
/// first field.
pub fn lend(metrics: &mut Metrics, borrower: impl FnOnce(*const Handle)) {
    let entry_points = EntryPoints::of(metrics);
    borrower((&raw const entry_points).cast());
}

fn run_empty(region: EmptyRegion, metrics: &mut Metrics) {
    if let Some(region) = region {
        // SAFETY: it only calls the trampolines, on this thread.
        lend(metrics, |handle| unsafe { region(handle) });
    } else {
        metrics_start(metrics);
        metrics_end(metrics);
    }
}

/// A number for the calling thread. Unlike a thread pointer or a thread id, it is never reused.
fn thread_serial() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    thread_local! {
        static SERIAL: Cell<u64> = const { Cell::new(0) };
    }
    if SERIAL.get() == 0 {
        SERIAL.set(NEXT.fetch_add(1, Ordering::Relaxed));
    }
    SERIAL.get()
}

fn wrong_thread(cause: &str) -> Failure {
    let message = format!("{cause}\n  try: a handle for each thread, opened by that thread");
    Failure::new(Status::WrongThread, Code::InvalidInput, message)
}

impl Handle {
    /// Counts the calling thread.
    pub fn open(options: &Options, empty_region: EmptyRegion) -> std::result::Result<Self, Error> {
        let metrics = Box::new(ffi::open(options, &|metrics| run_empty(empty_region, metrics))?);
        let entry_points = EntryPoints::of(&metrics);
        let kind = Kind::Own { metrics, thread: thread_serial(), was_misused: AtomicBool::new(false) };
        Ok(Self { entry_points, kind, columns: None })
    }

    pub fn following(counters: Counters) -> Self {
        let kind = Kind::Following(Box::new(Mutex::new(counters)));
        Self { entry_points: EntryPoints::NONE, kind, columns: None }
    }

    /// The slow path of a start or an end. On a `Metrics`, only a thread that is not its owner gets here.
    pub fn start_or_stop(&self, action: fn(&mut Counters)) -> Result<()> {
        match &self.kind {
            Kind::Following(counters) => {
                action(&mut counters.lock().unwrap_or_else(PoisonError::into_inner));
                Ok(())
            }
            Kind::Own { was_misused, .. } => {
                // The misuse is recorded, or the owner's getters would give its previous region as if it were
                // this one.
                was_misused.store(true, Ordering::Relaxed);
                Err(wrong_thread("this handle belongs to another thread"))
            }
        }
    }

    pub fn view(&self) -> Result<View<'_>> {
        match &self.kind {
            Kind::Following(counters) => {
                Ok(View::Following(counters.lock().unwrap_or_else(PoisonError::into_inner)))
            }
            Kind::Own { thread, .. } if *thread != thread_serial() => {
                Err(wrong_thread("this handle belongs to another thread"))
            }
            Kind::Own { was_misused, .. } if was_misused.load(Ordering::Relaxed) => {
                Err(wrong_thread("another thread started or ended a region of this handle"))
            }
            Kind::Own { metrics, .. } => Ok(View::Own(metrics)),
        }
    }
}

impl View<'_> {
    pub fn report(&self, name: &str) -> Report {
        match self {
            Self::Own(metrics) => ffi::into_model(metrics.report(name)),
            Self::Following(counters) => counters.report(name),
        }
    }

    pub fn backend(&self) -> Backend {
        either!(self, it => it.backend())
    }

    /// Whether the event `name` was opened.
    pub fn is_counting(&self, name: &str) -> bool {
        match self {
            Self::Own(metrics) => ffi::is_counting(metrics, name),
            Self::Following(counters) => counters.is_counting(name),
        }
    }
}
