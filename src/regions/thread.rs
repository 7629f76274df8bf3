//! A thread's life: its counters open at its first region, and close when it ends or forks.

use std::cell::{Cell, RefCell};
use std::io::{self, Write};
use std::sync::{Arc, MutexGuard};
use std::{fs, mem, process};

use nix::sched::sched_getcpu;
use nix::unistd::{getpid, gettid};

use super::gate::{self, Resume};
use super::names::Name;
use super::recorder::{Recorder, Ticket, calibrate, not_open};
use super::registry::{self, Layout, Registry, Running, Thread};
use super::settings::Settings;
use super::{empty_region, output};
use crate::energy::{Selection, Sensors};
use crate::error::{Error, Result};
use crate::metrics::{self, Metrics};
use crate::options::Options;
use crate::perf::Loan;
use crate::record::Record;
use crate::report::Backend;
use crate::sys::hooks;

thread_local! {
    /// Whether the thread has begun to open its counters. If it then has no recorder, it is busy or ending.
    static HAS_BEGUN: Cell<bool> = const { Cell::new(false) };
    /// Tickets go on across a fork, so that a guard from the parent ends no region of the child.
    static LAST_TICKET: Cell<Ticket> = const { Cell::new(Ticket::BEFORE_THE_FIRST) };
    static ENDING: Ending = const { Ending { cpu: Cell::new(None) } };
    static HELD_FOR_FORK: RefCell<Option<MutexGuard<'static, Registry>>> = const { RefCell::new(None) };
}

// The bookkeeping. The slow ways stand apart, so that the quick ones save few registers, and names come
// in parts, which fit in registers.

#[inline(never)]
pub(super) fn enter<const LONG: bool>(bytes: &[u8], head: u64, tail: u64) -> (Ticket, Resume) {
    let name = Name { bytes, head, tail, may_be_long: LONG };
    match gate::attempt(
        #[inline(always)]
        move |recorder| recorder.enter_recent(name),
    ) {
        Some(entered) => entered,
        None => enter_quickly::<LONG>(bytes, head, tail),
    }
}

#[inline(never)]
fn enter_quickly<const LONG: bool>(bytes: &[u8], head: u64, tail: u64) -> (Ticket, Resume) {
    let name = Name { bytes, head, tail, may_be_long: LONG };
    match gate::attempt(
        #[inline(always)]
        move |recorder| recorder.enter_quickly(name),
    ) {
        Some(entered) => entered,
        None => enter_slowly(bytes, head, tail),
    }
}

#[inline(never)]
fn enter_slowly(bytes: &[u8], head: u64, tail: u64) -> (Ticket, Resume) {
    let name = Name { bytes, head, tail, may_be_long: true };
    gate::with(|recorder| recorder.enter(name)).unwrap_or_else(|| enter_first(bytes))
}

#[inline(never)]
pub(super) fn leave(ticket: Ticket) -> Resume {
    match gate::attempt(
        #[inline(always)]
        move |recorder| recorder.leave_quickly(ticket),
    ) {
        Some(((), resume)) => resume,
        None => leave_slowly(Some(ticket)),
    }
}

/// `None` if that is not the innermost region's name: [`refuse_to_leave`] must follow.
#[inline(never)]
pub(super) fn leave_named<const LONG: bool>(bytes: &[u8], head: u64, tail: u64) -> Option<Resume> {
    let name = Name { bytes, head, tail, may_be_long: LONG };
    let (left, resume) = gate::attempt(
        #[inline(always)]
        move |recorder| {
            if recorder.is_innermost(name) { Some(recorder.leave_innermost_quickly()) } else { None }
        },
    )?;
    Some(if left.is_some() { resume } else { leave_slowly(None) })
}

/// With no ticket, the innermost region.
#[inline(never)]
fn leave_slowly(ticket: Option<Ticket>) -> Resume {
    let leave = |recorder: &mut Recorder| match ticket {
        Some(ticket) => recorder.leave(ticket),
        None => recorder.leave_innermost(),
    };
    gate::with(leave).map_or(Resume::NOTHING, |((), resume)| resume)
}

/// It begins the next stretch itself, so that the caller tests no result where the name was right.
#[cold]
#[inline(never)]
pub(super) fn refuse_to_leave(name: &[u8]) -> Result<()> {
    let Some((outcome, resume)) = gate::with(|recorder| recorder.refuse_to_leave(name)) else {
        return if HAS_BEGUN.get() { Ok(()) } else { Err(not_open(name)) };
    };
    resume.pass();
    outcome
}

#[cold]
fn enter_first(name: &[u8]) -> (Ticket, Resume) {
    if HAS_BEGUN.replace(true) || ENDING.try_with(begin).is_err() {
        return (Ticket::UNRECORDED, Resume::NOTHING);
    }
    let name = Name::new(name);
    enter_slowly(name.bytes, name.head, name.tail)
}

fn begin(ending: &Ending) {
    let (mut settings, empty_region) = {
        let mut registry = registry::lock();
        if registry.process.is_none() {
            registry.process = Some(process::id());
            hooks::at_exit(output::save);
            hooks::at_fork(before_fork, after_fork_in_parent, after_fork_in_child);
        }
        let settings = registry.settings.get_or_insert_with(|| Settings::new(Options::with_tables())).clone();
        ending.cpu.set(settings.cpus.iter().copied().find(|cpu| !registry.taken.contains(cpu)));
        registry.taken.extend(ending.cpu.get());
        (settings, registry.empty_region.unwrap_or(empty_region))
    };
    settings.options.pin = ending.cpu.get();
    let Some(metrics) = open(&settings.options) else { return };
    let mut recorder = calibrate(Recorder::new(metrics, LAST_TICKET.get()), empty_region);
    let cpu = recorder.metrics.cpu().filter(|_| recorder.metrics.backend() == Backend::Raw);
    recorder.keep_extras(sensors(&settings.options, cpu), settings.keeps_samples);
    if settings.options.pin.is_none() && !settings.cpus.is_empty() {
        recorder.ledger.add_note("there were more threads than CPUs were given, so some were not pinned");
    }
    register(&recorder, cpu.or(settings.options.pin));
    gate::replace(Some(recorder));
}

/// What was asked for, or else only the clock.
fn open(options: &Options) -> Option<Metrics> {
    // Energy is read around whole calls, and not around each stretch.
    let open =
        |options: Options| Metrics::open(&Options { energy: Some(false), ..options }, &metrics::empty_region);
    let clock = || open(Options { backend: Some(Backend::Clock), ..Options::default() });
    let asked = options.clone().with_environment().and_then(open);
    let asked =
        asked.inspect_err(|error| complain("named regions count only time and software events", error));
    asked
        .or_else(|_| clock())
        .inspect_err(|error| complain("a thread's regions are not measured", error))
        .ok()
}

fn complain(consequence: &str, error: &Error) {
    let error = error.clone().in_context(consequence);
    let failures = &mut registry::lock().failures;
    if !failures.contains(&error.one_line()) {
        failures.push(error.one_line());
        let _ = writeln!(io::stderr(), "rawpmc: error: {error}");
    }
}

fn sensors(options: &Options, raw_cpu: Option<usize>) -> Option<Sensors> {
    let set_up_asks = || raw_cpu.and_then(|cpu| Record::load(cpu).ok()?).is_some_and(|record| record.energy);
    let run_asks = || Loan::from_environment().is_some_and(|loan| loan.energy);
    options.energy.unwrap_or_else(|| set_up_asks() || run_asks()).then(|| {
        let mut sensors = Sensors::open(&Selection { cpu: sched_getcpu().ok(), ..Selection::MACHINE });
        options.energy_options.idle_baseline.into_iter().for_each(|time| sensors.measure_idle(time));
        sensors
    })
}

fn register(recorder: &Recorder, cpu: Option<usize>) {
    let name = own_name();
    let mut registry = registry::lock();
    registry.threads_seen += 1;
    let number = registry.threads_seen;
    let name = name.unwrap_or_else(|| format!("thread {number}"));
    let layout = Layout::of(&recorder.metrics);
    registry.running.push(Running {
        thread: Thread { number, name, cpu, layout, regions: Vec::new(), notes: Vec::new() },
        baseline: recorder.baseline().to_vec(),
        ledger: Arc::clone(&recorder.ledger),
    });
}

/// The name that Rust or `pthread_setname_np` gave the thread.
fn own_name() -> Option<String> {
    if gettid() == getpid() {
        return Some("main".into());
    }
    let of = |task| Some(fs::read_to_string(format!("/proc/{task}/comm")).ok()?.trim_end().to_owned());
    let kernels = || of("thread-self").filter(|name| Some(name) != of("self").as_ref());
    std::thread::current().name().map(String::from).or_else(kernels)
}

/// Dropped when the thread ends; for the thread that calls `exit`, before the results are saved.
struct Ending {
    /// The CPU that the thread took from the settings.
    cpu: Cell<Option<usize>>,
}

impl Drop for Ending {
    fn drop(&mut self) {
        let recorder = gate::replace(None);
        let mut registry = registry::lock();
        registry.taken.retain(|&cpu| Some(cpu) != self.cpu.get());
        let Some(recorder) = &recorder else { return };
        for name in recorder.open_names().map(String::from_utf8_lossy) {
            let note =
                format!("region `{name}` was still open when its thread ended, so that call is not counted");
            recorder.ledger.add_note(&note);
        }
        registry.finish(&recorder.ledger);
    }
}

/// No other thread may hold the registry at the moment of a fork, or the child could never have it.
extern "C" fn before_fork() {
    let _ = HELD_FOR_FORK.try_with(|held| held.replace(Some(registry::lock())));
}

extern "C" fn after_fork_in_parent() {
    let _ = HELD_FOR_FORK.try_with(RefCell::take);
}

extern "C" fn after_fork_in_child() {
    // Dropping any of the parent's things would take locks that its other threads may have held.
    if let Some(recorder) = gate::replace(None) {
        LAST_TICKET.set(recorder.last_ticket);
        mem::forget(recorder);
    }
    HAS_BEGUN.set(false);
    if let Ok(Some(mut registry)) = HELD_FOR_FORK.try_with(RefCell::take) {
        registry.forget_threads();
    }
}
