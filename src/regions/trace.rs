//! Handing each call to `rawpmc run --trace`. A thread keeps a few hundred, and then appends them to a file.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process;
use std::sync::{Mutex, MutexGuard, PoisonError};

use nix::unistd::gettid;
use rawpmc_linux::sys::{environment, files};
use rawpmc_model::names::TIME;
use rawpmc_model::report::Backend;
use rawpmc_model::trace::{self, Batch, Call};
use rawpmc_read::sys::tsc::nanoseconds;

use crate::metrics::{Metrics, NeedsEvents, OwnWork};

/// How many calls a thread keeps. With eight events they take 60 KiB.
const MOST_CALLS: usize = 512;

/// The calls of one thread that are not yet in the file. The thread that ends the process hands in those of the
/// threads that still run.
pub(super) struct Trace {
    path: PathBuf,
    /// For each event, its place among the counts of a call.
    slots: Vec<usize>,
    /// The place of the ticks of the TSC.
    ticks: usize,
    batch: Mutex<Batch>,
}

impl Trace {
    /// `None` unless `run` asks for a trace. `thread` is the name of the calling thread, if it has one.
    pub fn if_asked_for(metrics: &Metrics, thread: Option<&str>) -> Option<Self> {
        let (path, id) = (environment::variable(trace::VARIABLE)?.into(), gettid().as_raw().cast_unsigned());
        let (mut values, slots): (Vec<_>, _) =
            metrics.events().map(|(event, slot)| (event.name.clone(), slot)).unzip();
        values.push(TIME.into());
        let program = fs::read_to_string("/proc/self/comm").unwrap_or_default().trim_end().to_owned();
        let batch = Batch {
            process: process::id(),
            thread: id,
            names: Some((program, thread.unwrap_or("thread").into())),
            counts_cpu: metrics.backend() == Backend::Raw,
            values,
            ..Batch::default()
        };
        Some(Self { path, slots, ticks: metrics.slot_count, batch: Mutex::new(batch) })
    }

    /// Adds `call`, whose masks are by slot, and for which `count` gives each slot's count. It returns whether the
    /// batch is now full.
    #[must_use]
    pub fn add(&self, call: Call, count: impl Fn(usize) -> u64) -> bool {
        let by_value = |mask: u64| self.slots.iter().rev().fold(0, |bits, slot| bits << 1 | mask >> slot & 1);
        let mut batch = self.batch();
        batch.calls.push(Call {
            estimated: by_value(call.estimated),
            missing: by_value(call.missing),
            ..call
        });
        batch
            .counts
            .extend(self.slots.iter().map(|&slot| count(slot)).chain([nanoseconds(count(self.ticks))]));
        batch.calls.len() >= MOST_CALLS
    }

    /// Appends the batch to the file, and empties it. `name_of` names a region. If the calls are lost, it gives a
    /// note that says so.
    pub fn hand_in(&self, name_of: impl Fn(usize) -> String) -> Result<(), String> {
        let _own_work = OwnWork::begin(NeedsEvents::No);
        let batch = &mut *self.batch();
        if batch.calls.is_empty() {
            return Ok(());
        }
        for call in &batch.calls {
            batch.regions.entry(call.region).or_insert_with(|| name_of(call.region));
        }
        // No descriptor is kept, since the program may close it or need it. One write keeps the batch in one piece.
        let append = |frame: Vec<u8>| File::options().append(true).open(&self.path)?.write_all(&frame);
        let written = files::without_write_signals(|| append(batch.to_frame().map_err(io::Error::other)?));
        batch.names.take_if(|_| written.is_ok());
        batch.regions.clear();
        batch.calls.clear();
        batch.counts.clear();
        written.map_err(|cause| format!("the trace lacks some calls: cannot write in TMPDIR: {cause}"))
    }

    fn batch(&self) -> MutexGuard<'_, Batch> {
        self.batch.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
