//! A thread's life: its counters open at its first region, and close when it ends or forks.

use std::cell::{Cell, RefCell};
use std::io::{self, Write};
use std::sync::{Arc, MutexGuard};
use std::{fs, mem, process};

use nix::sched::sched_getcpu;
use nix::unistd::{getpid, gettid};

use super::recorder::{EmptyRegion, Recorder, Ticket, calibrate};
use super::registry::{self, Layout, Registry, Running, Thread};
use super::settings::Settings;
use super::{gate, output};
use crate::energy::{Selection, Sensors};
use crate::error::Error;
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

pub(super) fn has_begun() -> bool {
    HAS_BEGUN.get()
}

/// Gives the thread its recorder, unless it has begun before or is ending.
pub(super) fn begin_once(empty_region: EmptyRegion) {
    if !HAS_BEGUN.replace(true) {
        let _ = ENDING.try_with(|ending| begin(ending, empty_region));
    }
}

fn begin(ending: &Ending, empty_region: EmptyRegion) {
    let mut settings = {
        let mut registry = registry::lock();
        if registry.process.is_none() {
            registry.process = Some(process::id());
            hooks::at_exit(output::save);
            hooks::at_fork(before_fork, after_fork_in_parent, after_fork_in_child);
        }
        let settings = registry.settings.get_or_insert_with(|| Settings::new(Options::with_tables())).clone();
        ending.cpu.set(settings.cpus.iter().copied().find(|cpu| !registry.taken.contains(cpu)));
        registry.taken.extend(ending.cpu.get());
        settings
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
