//! Saving or printing the regions when the program exits.

mod content;
mod for_run;
mod job;
mod process;
mod stream;

use std::fmt;
use std::fs::File;
use std::io::{IsTerminal, Write};
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use nix::libc::EMFILE;
use nix::sys::resource::{Resource, getrlimit};
use rawpmc_linux::perf::RunSettings;
use rawpmc_linux::save::{expand_path, form_for};
use rawpmc_linux::sys::{environment, files, terminal};
use rawpmc_model::Result;
use rawpmc_model::report::View;

use self::for_run::UnsavedMarker;
use self::job::Destination;
use self::stream::KeptStream;
use super::fast::Copies;
use super::registry::Thread;
use super::results::Results;
use super::{memory, registry};
use crate::metrics::{NeedsEvents, OwnWork};
use crate::sys::words::Words;

const VARIABLE: &str = "RAWPMC_OUTPUT";
/// Address space that is held until the exit, in case the program uses up the rest.
const RESERVE_BYTES: usize = 4 << 20;
/// Saving has fewer than this many files open at once.
const DESCRIPTORS: u32 = 8;

/// What a process has from its first region to its exit.
pub(super) struct Output {
    reserve: Words,
    marker: Option<UnsavedMarker>,
    stream: Option<KeptStream>,
}

impl Output {
    pub fn begin() -> Self {
        // A mistake in the name is told now, while the user can still stop a long run. So is a closed stream,
        // since standard error may be closed by the time of the exit.
        let open =
            |pattern: PathBuf| form_for(&expand_path(&pattern)?).and_then(|_| KeptStream::named(&pattern));
        let warn = |error: &_| tell(format_args!("rawpmc: error: {VARIABLE}: {error}"));
        let stream = pattern(VARIABLE).and_then(|pattern| open(pattern).inspect_err(warn).ok()?);
        let marker = pattern(RunSettings::OUTPUT_VARIABLE).and_then(|pattern| UnsavedMarker::make(&pattern));
        Self { reserve: Words::reserve(RESERVE_BYTES / size_of::<u64>()), marker, stream }
    }

    /// Saves the regions if that was asked for, and else may print them. `end_thread` hands in those of the
    /// calling thread.
    pub fn save(self, end_thread: fn()) {
        let Self { reserve, marker, stream } = self;
        drop(reserve);
        let _own_work = OwnWork::begin(NeedsEvents::Yes);
        let (users, runs) = (pattern(VARIABLE), pattern(RunSettings::OUTPUT_VARIABLE));
        let is_saved = users.is_some() || runs.is_some();
        if !is_saved && !is_awaited_on_terminal() {
            return;
        }
        let needed = RESERVE_BYTES / 4 + registry::lock().region_count() * memory::BYTES_PER_REGION;
        if !memory::is_available(needed) {
            let _ =
                std::io::stderr().write_all(b"rawpmc: error: there is no memory left to save the regions\n");
            return;
        }
        end_thread();
        registry::lock().running.values().for_each(|thread| thread.log.entries().open_calls.give_up());
        let _reopened = stream.as_ref().and_then(KeptStream::reopen);
        let traced =
            Vec::from_iter(registry::lock().running.values().filter(|it| it.trace.is_some()).cloned());
        traced.iter().for_each(Thread::hand_in_trace);
        let results = Results::now(Copies::Large);
        if !is_saved {
            return print(&results);
        }
        with_free_descriptors(|| {
            let users = users.as_deref().map(|pattern| Destination::of(pattern)?.save(&results));
            let runs = runs.as_deref().map(|pattern| for_run::save(&results, pattern, marker.as_ref()));
            let errors: Vec<_> = users.into_iter().chain(runs).filter_map(Result::err).collect();
            if !errors.is_empty() {
                tell(format_args!("{}", results.report()));
            }
            errors.iter().for_each(|error| tell(format_args!("rawpmc: error: {error}")));
        });
    }
}

/// Whether a person is watching, who would otherwise see nothing of the regions. Forked children keep quiet, since
/// there may be many.
fn is_awaited_on_terminal() -> bool {
    let registry = registry::lock();
    !registry.is_report_taken
        && registry.process == Some(std::process::id())
        && std::io::stderr().is_terminal()
}

fn print(results: &Results) {
    let (report, style) = (results.report(), terminal::style_of(std::io::stderr()));
    if !report.regions.is_empty() {
        let view = View { style, hint: "RAWPMC_OUTPUT=FILE saves all instead.", ..View::default() };
        tell(format_args!("\n{}", report.overview(&view).trim_end()));
    }
}

fn pattern(variable: &str) -> Option<PathBuf> {
    environment::variable(variable).map(PathBuf::from)
}

/// Prints a line on standard error, which may be a closed pipe.
pub(super) fn tell(line: fmt::Arguments<'_>) {
    let _ = files::without_write_signals(|| std::io::stderr().write_all(format!("{line}\n").as_bytes()));
}

/// If the program has used up its descriptors, `work` runs on a thread that has some of its own.
fn with_free_descriptors(work: impl Fn() + Sync) {
    let copies = |root: File| (0..DESCRIPTORS).map(|_| files::duplicate(root.as_raw_fd())).collect();
    let probes: std::io::Result<Vec<File>> = File::open("/").and_then(copies);
    if probes.err().and_then(|cause| cause.raw_os_error()) != Some(EMFILE) {
        return work();
    }
    let limit = getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(soft, _)| soft.try_into().unwrap_or(0));
    let first = u32::saturating_sub(limit, DESCRIPTORS).max(3);
    if !files::with_own_descriptors(first, &work) {
        work();
    }
}
