//! `rawpmc_sum`: the stretches of a google/benchmark loop between its pauses, added up over all its threads.

use std::ffi::{c_char, c_void};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use rawpmc::{Backend, Code, Metrics, Reason, Verdict, ffi};
use rawpmc_model::Absent;
use rawpmc_model::report::combine::add_new;
use rawpmc_model::report::{Region, Report, Value};

use crate::boundary::{Failure, In, Result, Status, c_string, required, status_of};
use crate::handle::{Handle, View};

#[derive(Default)]
pub struct Sum {
    /// The report of the first stretch, whose totals have grown since.
    report: Option<Report>,
    first_thread: Option<ThreadId>,
}

impl Sum {
    fn add(&mut self, metrics: &Metrics) {
        // A loop may pause millions of times, so a clean stretch makes no report.
        if let Some(Report { regions, .. }) = self.report.as_mut().filter(|_| metrics.is_clean()) {
            let (get, values) = (ffi::getter(metrics), &mut regions[0].values);
            if values.iter().all(|value| value.sharing.is_none() && get(&value.name).is_some()) {
                for value in values {
                    value.total = value.total.saturating_add(get(&value.name).unwrap_or(0));
                }
                return;
            }
        }
        let thread = thread::current().id();
        let is_first_thread = *self.first_thread.get_or_insert(thread) == thread;
        let mut stretch = ffi::into_model(metrics.report(""));
        mark_doubts(&mut stretch.regions[0], stretch.backend);
        match &mut self.report {
            Some(sum) => add_stretch(&mut sum.regions[0], &stretch.regions[0], is_first_thread),
            None => self.report = Some(stretch),
        }
    }
}

/// Makes an estimate of each count that is in doubt, and keeps only the reasons that affect a count.
fn mark_doubts(stretch: &mut Region, backend: Backend) {
    let has_others_work = backend == Backend::Raw && !stretch.switched_to_no_other_task();
    if stretch.verdicts.worst() == Verdict::Switched && !has_others_work {
        stretch.reasons.clear();
    }
    // Where events took turns, those that had a counter throughout are still exact.
    let affects_all = stretch.reasons.iter().any(|reason| reason.code != Code::Multiplexed);
    for value in &mut stretch.values {
        value.estimated |= affects_all || !value.marks().is_empty();
        add_new(&mut stretch.reasons, value.marks().iter().cloned());
    }
}

/// An event that one stretch lacks has no sum.
fn add_stretch(sum: &mut Region, stretch: &Region, is_first_thread: bool) {
    let lacking =
        || stretch.reasons.first().cloned().unwrap_or(Code::Incomplete.because("a thread lacks it"));
    let add = |value: &mut Value| -> std::result::Result<(), Reason> {
        let more = stretch.value(&value.name).ok_or_else(lacking)?;
        if value.sharing.is_some() && !is_first_thread {
            return Err(Code::SharedMeter.because("each thread would count the same work outside the cores"));
        }
        value.total = value.total.saturating_add(more.total);
        value.estimated |= more.estimated;
        Ok(())
    };
    let Region { values, unavailable, reasons, .. } = sum;
    values.retain_mut(|value| {
        add(value).map_err(|why| unavailable.push(Absent::new(&value.name, why))).is_ok()
    });
    add_new(reasons, stretch.reasons.iter().cloned());
}

/// Each event and metric for one of `iterations`. A name that begins with `~` is in doubt.
fn figures(report: &Report, iterations: f64) -> Vec<(String, f64)> {
    let region = &report.regions[0];
    let marked = |name: &str, is_doubtful| format!("{}{name}", if is_doubtful { "~" } else { "" });
    let events = region.events().map(|it| (marked(&it.name, it.estimated), it.total as f64 / iterations));
    let metrics = report.formulas.iter().filter_map(|it| report.metric_per(region, &it.name, iterations));
    events.chain(metrics.map(|it| (marked(&it.formula.name, it.estimated), it.value))).collect()
}

fn remarks(report: &Report) -> Vec<String> {
    let region = &report.regions[0];
    let effect = if region.values.is_empty() { "A benchmark has no counts" } else { "~ marks a doubt" };
    let doubts = region.reasons.iter().map(|reason| format!("{effect}: {reason}"));
    let notes = report.notes.iter().map(|note| format!("Note: {note}"));
    report.absent_lines(region).into_iter().chain(doubts).chain(notes).collect()
}

fn lock(sum: In<'_, Mutex<Sum>>) -> Result<MutexGuard<'_, Sum>> {
    Ok(required(sum, "sum")?.lock().unwrap_or_else(PoisonError::into_inner))
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_sum_new() -> Box<Mutex<Sum>> {
    Box::default()
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_sum_free(sum: Option<Box<Mutex<Sum>>>) {
    drop(sum);
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_sum_add(sum: In<'_, Mutex<Sum>>, handle: In<'_, Handle>) -> Status {
    status_of(|| {
        let View::Own(metrics) = required(handle, "handle")?.view()? else {
            return Err(Failure::invalid("each thread of a benchmark counts itself\n  try: no `target`"));
        };
        lock(sum)?.add(metrics);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn rawpmc_sum_read(
    sum: In<'_, Mutex<Sum>>,
    iterations: u64,
    context: *mut c_void,
    figure: unsafe extern "C" fn(*mut c_void, *const c_char, f64),
    remark: unsafe extern "C" fn(*mut c_void, *const c_char),
) -> Status {
    status_of(|| {
        let sum = lock(sum)?;
        let Some(report) = sum.report.as_ref().filter(|_| iterations > 0) else { return Ok(()) };
        for (name, value) in figures(report, iterations as f64) {
            // SAFETY: the header's promise.
            unsafe { figure(context, c_string(&name).as_ptr(), value) };
        }
        for line in remarks(report) {
            // SAFETY: the header's promise.
            unsafe { remark(context, c_string(&line).as_ptr()) };
        }
        Ok(())
    })
}
