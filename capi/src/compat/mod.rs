//! What the drop-in headers need, as `rawpmc/compat_support.h` declares it.
//!
//! Their output has no room for a reason. So standard error says, once, why a count is absent or doubtful.

mod following;
mod likwid;
mod set_up;
mod tlpc;

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::sync::atomic::Ordering;
use std::sync::{Mutex, PoisonError};

use rawpmc::{Backend, Error, Verdict};
use rawpmc_linux::options::Options;
use rawpmc_model::joined;

use crate::boundary::{In, NO_COUNT, guarded};
use crate::handle::{Columns, Handle, View, either};

fn say_once(header: &str, text: &str) {
    static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let line = format!("rawpmc ({header}): {text}\n");
    if SAID.lock().unwrap_or_else(PoisonError::into_inner).insert(line.clone()) {
        let _ = io::stderr().write_all(line.as_bytes());
    }
}

fn say_only_user_mode(header: &str) {
    let cure = "sudo sysctl kernel.perf_event_paranoid=1";
    say_once(header, &format!("kernel mode may not be counted, so only user mode is; try: {cure}"));
}

/// Options for exactly these events, whatever `RAWPMC_EVENTS`, `RAWPMC_GROUP` and `RAWPMC_METRICS` say.
fn options_for(events: Vec<String>) -> Result<Options, Error> {
    let mut options = Options::with_tables().with_environment()?;
    options.events = events;
    options.groups.clear();
    options.metrics.clear();
    options.lenient = true;
    options.energy = Some(false);
    Ok(options)
}

/// Gives a new handle its columns, and says on standard error which of them it cannot count.
fn announce(
    header: &'static str,
    names: Vec<String>,
    cpu: Option<usize>,
    opened: Result<Handle, Error>,
) -> Option<Box<Handle>> {
    let mut handle = opened.inspect_err(|error| say_once(header, &error.reason().to_string())).ok()?;
    let view = handle.view().ok()?;
    let is_open: Vec<bool> = names.iter().map(|name| view.is_counting(name)).collect();
    if is_open.contains(&false) {
        say_what_is_absent(header, &view);
    }
    if let View::Following(counters) = &view {
        counters.shortfall().into_iter().for_each(|note| say_once(header, note));
    }
    drop(view);
    handle.columns = Some(Columns { header, names, is_open, cpu, ..Columns::default() });
    Some(Box::new(handle))
}

fn say_what_is_absent(header: &str, view: &View<'_>) {
    let report = view.report("");
    let mut region = report.regions[0].clone();
    // No region has been measured yet, so the report calls the events that are open absent too.
    region.unavailable.retain(|absent| !view.is_counting(&absent.name));
    let lines = report.absent_lines(&region);
    // With no counter at all, the first reason is the one that matters.
    let most = if report.backend == Backend::Clock { 1 } else { lines.len() };
    lines.iter().take(most).for_each(|line| say_once(header, line));
}

impl Columns {
    /// Says why the last region is not to be trusted, if it is not.
    fn judge(&self, view: &View<'_>) {
        if let Some(cpu) = self.cpu.filter(|&cpu| nix::sched::sched_getcpu() != Ok(cpu)) {
            let text = format!("only work on CPU {cpu} is counted, but the thread ran elsewhere");
            say_once(self.header, &format!("{text}; try: taskset -c {cpu}"));
        }
        let verdict = either!(view, it => it.verdict());
        self.is_stale.store(verdict == Verdict::Invalid, Ordering::Relaxed);
        let what = match verdict {
            Verdict::Clean => return,
            Verdict::Switched if view.backend() != Backend::Raw => return,
            Verdict::Switched if self.said_switched.swap(true, Ordering::Relaxed) => return,
            Verdict::Switched => "a region was disturbed",
            Verdict::Unchecked => "a region's counts are not exact",
            _ => "a region has no counts",
        };
        say_once(self.header, &format!("{what}: {}", joined(&view.report("").regions[0].reasons)));
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_compat_is_open(handle: In<'_, Handle>, column: usize) -> bool {
    handle.and_then(|handle| handle.columns.as_ref()?.is_open.get(column)) == Some(&true)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn rawpmc_compat_read(handle: In<'_, Handle>, counts: *mut u64, length: usize) {
    if counts.is_null() {
        return;
    }
    // SAFETY: the header's promise.
    let counts = unsafe { std::slice::from_raw_parts_mut(counts, length) };
    counts.fill(NO_COUNT);
    let Some((handle, columns)) = handle.and_then(|handle| Some((handle, handle.columns.as_ref()?))) else {
        return;
    };
    let _ = guarded(|| {
        let Ok(view) = handle.view() else {
            say_once(columns.header, "a region has no counts: it began and ended on different threads");
            return Ok(());
        };
        columns.judge(&view);
        let mut fill = |get: &dyn Fn(&str) -> Option<u64>| {
            let cells = counts.iter_mut().zip(&columns.names).zip(&columns.is_open);
            for ((count, name), _) in cells.filter(|(_, is_open)| **is_open) {
                *count = get(name).unwrap_or(NO_COUNT);
            }
        };
        match &view {
            View::Own(metrics) => fill(&rawpmc::ffi::getter(metrics)),
            View::Following(counters) => fill(&|name| counters.get(name)),
        }
        Ok(())
    });
}
