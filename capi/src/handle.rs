//! `rawpmc_metrics`: a `Metrics` with the checks that Rust makes at compile time, or `Counters`.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rawpmc::{Error, Metrics, Verdict, ffi};
use rawpmc_linux::counters::Counters;
use rawpmc_linux::options::Options;
use rawpmc_model::report::Report;

use crate::boundary::{Failure, Result, Status};
use crate::compat::Columns;
use crate::gate::{EmptyRegion, Gate, run_empty};

#[repr(C)]
pub struct Handle {
    gate: Gate,
    source: Source,
    /// What a drop-in header asked for.
    pub columns: Option<Columns>,
}

enum Source {
    Own { metrics: Metrics, thread: u64, was_misused: AtomicBool },
    Following(Box<Mutex<Counters>>),
}

/// What the calling thread may see of a handle.
pub enum View<'a> {
    Own(&'a Metrics),
    Following(MutexGuard<'a, Counters>),
}

/// Unlike a thread pointer or a kernel's id, it is never given to a second thread.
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
    Failure::new(
        Status::WrongThread,
        format!("{cause}\n  try: a handle for each thread, opened by that thread"),
    )
}

impl Handle {
    /// Counts the calling thread.
    pub fn open(options: &Options, empty_region: EmptyRegion) -> std::result::Result<Self, Error> {
        let metrics = ffi::open(options, &|metrics| run_empty(empty_region, metrics))?;
        let gate = Gate::to(&metrics);
        let source = Source::Own { metrics, thread: thread_serial(), was_misused: AtomicBool::new(false) };
        Ok(Self { gate, source, columns: None })
    }

    pub fn following(counters: Counters) -> Self {
        Self { gate: Gate::SHUT, source: Source::Following(Box::new(Mutex::new(counters))), columns: None }
    }

    /// A start or an end that the gate did not let through.
    pub fn past_the_gate(&self, action: fn(&mut Counters)) -> Result<()> {
        match &self.source {
            Source::Following(counters) => {
                action(&mut counters.lock().unwrap_or_else(PoisonError::into_inner));
                Ok(())
            }
            Source::Own { was_misused, .. } => {
                // Or the owner would take its last region for this one.
                was_misused.store(true, Ordering::Relaxed);
                Err(wrong_thread("this handle belongs to another thread"))
            }
        }
    }

    pub fn view(&self) -> Result<View<'_>> {
        match &self.source {
            Source::Following(counters) => {
                Ok(View::Following(counters.lock().unwrap_or_else(PoisonError::into_inner)))
            }
            Source::Own { thread, .. } if *thread != thread_serial() => {
                Err(wrong_thread("this handle belongs to another thread"))
            }
            Source::Own { was_misused, .. } if was_misused.load(Ordering::Relaxed) => {
                Err(wrong_thread("another thread started or ended a region of this handle"))
            }
            Source::Own { metrics, .. } => Ok(View::Own(metrics)),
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

    pub fn verdict(&self) -> Verdict {
        match self {
            Self::Own(metrics) => metrics.verdict(),
            Self::Following(counters) => counters.verdict(),
        }
    }

    pub fn backend(&self) -> rawpmc::Backend {
        match self {
            Self::Own(metrics) => metrics.backend(),
            Self::Following(counters) => counters.backend(),
        }
    }

    /// Whether the event `name` was opened.
    pub fn is_counting(&self, name: &str) -> bool {
        match self {
            Self::Own(metrics) => ffi::is_counting(metrics, name),
            Self::Following(counters) => counters.is_counting(name),
        }
    }

    pub fn count(&self, name: &str) -> Option<u64> {
        match self {
            Self::Own(metrics) => metrics.get(name),
            Self::Following(counters) => counters.get(name),
        }
    }
}
