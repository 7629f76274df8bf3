//! What the drop-in headers need, as `rawpmc/compat_support.h` declares it. Their layouts have no
//! room for a reason, so whatever is absent or doubtful is said on standard error, once.

mod following;
mod set_up;

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use rawpmc::internal::Options;
use rawpmc::{Backend, Error, Verdict};

use crate::boundary::{In, NO_COUNT, guarded};
use crate::handle::{Handle, View};

/// The events that a header shows, in its order.
pub struct Columns {
    header: &'static str,
    names: Vec<String>,
    /// Whether each column's event could be opened.
    is_open: Vec<bool>,
    /// The only CPU on which the thread is counted.
    cpu: Option<usize>,
    /// Putting a mark into words is too slow to do for every region.
    said_switched: AtomicBool,
}

fn say_once(header: &str, text: &str) {
    static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let line = format!("rawpmc ({header}): {text}\n");
    if SAID.lock().unwrap_or_else(PoisonError::into_inner).insert(line.clone()) {
        let _ = io::stderr().write_all(line.as_bytes());
    }
}

/// Options for exactly these events, whatever `RAWPMC_EVENTS` and `RAWPMC_GROUP` say.
fn options_for(events: Vec<String>) -> Result<Options, Error> {
    let mut options = Options::with_tables().with_environment()?;
    options.request.events = events;
    options.request.groups.clear();
    options.lenient = true;
    options.energy = Some(false);
    Ok(options)
}

/// Gives a new handle its columns, and says what it lacks.
fn announce(
    header: &'static str,
    names: Vec<String>,
    cpu: Option<usize>,
    opened: Result<Handle, Error>,
) -> Option<Box<Handle>> {
    let mut handle = opened.inspect_err(|error| say_once(header, &error.one_line())).ok()?;
    let report = handle.view().ok()?.report("");
    let region = &report.regions[0];
    let mut absent = region.clone();
    // Before the first region, an open event is absent too, for want of a sample.
    absent.unavailable.retain(|absent| !handle.counts(&absent.name));
    let lines = report.absent_lines(&absent);
    // With no counter at all, the first reason is the one that matters.
    let most = if report.backend == Backend::Clock { 1 } else { lines.len() };
    lines.iter().take(most).for_each(|line| say_once(header, line));
    let is_open = names.iter().map(|name| handle.counts(name)).collect();
    handle.columns = Some(Columns { header, names, is_open, cpu, said_switched: AtomicBool::new(false) });
    Some(Box::new(handle))
}

impl Handle {
    /// Whether the event `name` was opened.
    fn counts(&self, name: &str) -> bool {
        match self.view() {
            Ok(View::Own(metrics)) => metrics.is_counting(name),
            Ok(View::Following(counters)) => {
                !name.is_empty() && counters.report("").regions[0].why_absent(name).is_none()
            }
            Err(_) => false,
        }
    }
}

impl Columns {
    /// Says why the last region is not to be trusted, if it is not.
    fn judge(&self, view: &View<'_>) {
        if let Some(cpu) = self.cpu.filter(|&cpu| nix::sched::sched_getcpu() != Ok(cpu)) {
            let text = format!("only work on CPU {cpu} is counted, but the thread ran elsewhere");
            say_once(self.header, &format!("{text}; try: taskset -c {cpu}"));
        }
        let what = match view.verdict() {
            Verdict::Clean => return,
            Verdict::Switched if view.backend() != Backend::Raw => return,
            Verdict::Switched if self.said_switched.swap(true, Ordering::Relaxed) => return,
            Verdict::Switched => "a region was disturbed",
            Verdict::Unchecked => "a region's counts are not exact",
            _ => "a region has no counts",
        };
        say_once(self.header, &format!("{what}: {}", view.report("").regions[0].reasons.join("; ")));
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_compat_is_open(handle: In<'_, Handle>, column: usize) -> bool {
    handle.and_then(|handle| handle.columns.as_ref()?.is_open.get(column)) == Some(&true)
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_compat_count(handle: In<'_, Handle>, column: usize) -> u64 {
    let count = || handle?.view().ok()?.count(handle?.columns.as_ref()?.names.get(column)?);
    guarded(|| Ok(count())).ok().flatten().unwrap_or(NO_COUNT)
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_compat_judge(handle: In<'_, Handle>) {
    let Some((handle, columns)) = handle.and_then(|handle| Some((handle, handle.columns.as_ref()?))) else {
        return;
    };
    let _ = guarded(|| {
        match handle.view() {
            Ok(view) => columns.judge(&view),
            Err(_) => {
                say_once(columns.header, "a region has no counts: it began and ended on different threads")
            }
        }
        Ok(())
    });
}
