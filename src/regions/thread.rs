//! A thread's life: its counters open at its first region, and close when it ends or forks.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, MutexGuard};
use std::{fs, mem, process};

use nix::sched::sched_getcpu;
use nix::unistd::{getpid, gettid};
use rawpmc_linux::energy::{SensorRequest, Sensors};
use rawpmc_linux::options::Options;
use rawpmc_linux::per_process::PerProcess;
use rawpmc_linux::perf::RunSettings;
use rawpmc_linux::source::SharedCounters;
use rawpmc_linux::uncore::Uncore;
use rawpmc_model::Error;
use rawpmc_model::report::Backend;

use super::fast::{CallId, EmptyRegion, OpenCalls, Recorder, Simulation, Stop, calibrate, thread_slot};
use super::other_threads::OtherThreads;
use super::output::{self, Output};
use super::registry::{self, Registry, Settings, Thread};
use super::summary::Layout;
use super::trace::Trace;
use super::{memory, process_wide};
use crate::metrics::{self, Metrics, NeedsEvents, OwnWork};
use crate::sys::hooks;

/// A thread holds descriptors while it begins, and a thousand threads at once would take them all.
static ONE_AT_A_TIME: PerProcess<()> = PerProcess::new(());
/// With less memory than this, a thread that begins or ends allocates nothing.
const LEAST_BYTES: usize = 1 << 20;

// None of these has a destructor, so they can be used in every other destructor and in `exit`.
thread_local! {
    /// Whether the thread has begun to open its counters. If it then has no recorder, it is busy or has stopped.
    static HAS_BEGUN: Cell<bool> = const { Cell::new(false) };
    /// The last thread to end goes on to run the handlers of `exit`, and may then begin again.
    static HAS_ENDED: Cell<bool> = const { Cell::new(false) };
    /// Ids of calls go on across a fork, so that a guard from the parent ends no region of the child.
    static LAST_CALL: Cell<CallId> = const { Cell::new(CallId::BEFORE_THE_FIRST) };
    /// The thread's number in the registry.
    static NUMBER: Cell<usize> = const { Cell::new(0) };
    /// The CPU that the thread took from the settings.
    static TAKEN_CPU: Cell<Option<usize>> = const { Cell::new(None) };
    static HELD_FOR_FORK: ManuallyDrop<RefCell<Option<MutexGuard<'static, Registry>>>> =
        const { ManuallyDrop::new(RefCell::new(None)) };
}

pub(super) fn has_begun() -> bool {
    HAS_BEGUN.get()
}

/// Gives the thread its recorder, unless it has begun before.
pub(super) fn begin_once(empty_region: EmptyRegion) {
    if !HAS_BEGUN.replace(true)
        && let Err(stop) = catch_unwind(|| begin(empty_region)).unwrap_or(Err(Stop::Panic))
    {
        registry::lock().stop = Some(stop);
    }
}

fn begin(empty_region: EmptyRegion) -> Result<(), Stop> {
    let mut settings =
        registry::lock().settings.get_or_insert_with(|| Settings::new(Options::with_tables())).clone();
    let _own_work = OwnWork::begin(NeedsEvents::IfAskedFor(&settings.options));
    {
        let mut registry = registry::lock();
        if registry.process.is_none() {
            registry.process = Some(process::id());
            hooks::at_exit(save);
            hooks::at_fork(before_fork, after_fork_in_parent, after_fork_in_child);
        }
        if registry.save.is_none() && memory::is_available(LEAST_BYTES) {
            let output = Output::begin();
            registry.save = Some(Box::new(|| output.save(end)));
        }
        if !memory::has_room_for(0) {
            return Err(Stop::NoMemory);
        }
        TAKEN_CPU.set(settings.cpus.iter().copied().find(|cpu| !registry.taken.contains(cpu)));
        registry.taken.extend(TAKEN_CPU.get());
    }
    hooks::at_thread_end(|| _ = catch_unwind(end));
    if metrics::is_simulated() {
        return begin_simulated(empty_region);
    }
    settings.options.pin = TAKEN_CPU.get();
    let (metrics, opened_with, cpu, mut shared, name) = {
        let _turn = ONE_AT_A_TIME.lock();
        let Some((metrics, opened_with, uncore)) = open(&settings.options) else { return Ok(()) };
        let cpu = metrics.cpu().filter(|_| metrics.backend() == Backend::Raw);
        (
            metrics,
            opened_with,
            cpu,
            SharedCounters { energy: sensors(&settings.options, cpu), uncore },
            own_name(),
        )
    };
    let mut recorder = calibrate(Recorder::new(metrics, opened_with, LAST_CALL.get()), empty_region)?;
    if let Some((sensors, time)) = shared.energy.as_mut().zip(settings.options.energy_options.idle_baseline) {
        sensors.measure_idle(time);
    }
    recorder.opt_in(shared, settings.keeps_samples);
    if settings.options.pin.is_none() && !settings.cpus.is_empty() {
        recorder.log.add_note("there were more threads than CPUs were given, so some were not pinned");
    }
    register(&mut recorder, name, cpu.or(settings.options.pin));
    thread_slot::replace(Some(recorder));
    Ok(())
}

/// Under `rawpmc run --simulate` the command chooses the events, and there is no energy and no CPU to pin to.
fn begin_simulated(empty_region: EmptyRegion) -> Result<(), Stop> {
    let metrics = Metrics::open_simulated().map_err(|_| Stop::NoMemory)?;
    let options = Options { backend: Some(Backend::Simulated), ..Options::default() };
    let mut recorder = Recorder::new(metrics, options, LAST_CALL.get());
    recorder.simulation = Some(Simulation::new().ok_or(Stop::NoMemory)?);
    let mut recorder = calibrate(recorder, empty_region)?;
    register(&mut recorder, own_name(), None);
    // Their CPU time is Valgrind's.
    recorder.other_threads = None;
    thread_slot::replace(Some(recorder));
    Ok(())
}

/// Opens what was asked for. If that fails, it says why, and opens the `clock` back end. The cores' counters
/// come with the options that they were opened with.
fn open(options: &Options) -> Option<(Metrics, Options, Option<Uncore>)> {
    // Energy and the uncore are read around whole calls, and not around each stretch.
    let open = |options: Options| {
        let (cores, uncore) = Uncore::for_options(&Options { energy: Some(false), ..options })?;
        let mut metrics = Metrics::open_with(&cores, None, &metrics::empty_region)?;
        uncore.iter().for_each(|uncore| uncore.plan().extend(&mut metrics.counting.selection));
        Ok((metrics, cores, uncore))
    };
    let clock = || open(Options { backend: Some(Backend::Clock), ..Options::default() });
    let asked = options.clone().with_environment().and_then(open);
    let asked =
        asked.inspect_err(|error| report_failure("named regions count only time and software events", error));
    asked
        .or_else(|_| clock())
        .inspect_err(|error| report_failure("a thread's regions are not measured", error))
        .ok()
}

/// Reports an error once for the whole process, on standard error and in the results.
fn report_failure(consequence: &str, error: &Error) {
    let error = error.clone().in_context(consequence);
    let failures = &mut registry::lock().failures;
    if !failures.contains(&error.reason().to_string()) {
        failures.push(error.reason().to_string());
        output::tell(format_args!("rawpmc: error: {error}"));
    }
}

/// Opens the energy counters if the program, the set-up or `rawpmc run` asks for energy.
fn sensors(options: &Options, raw_cpu: Option<usize>) -> Option<Sensors> {
    let set_up_asks = || {
        raw_cpu
            .and_then(|cpu| rawpmc_linux::set_up::load_record(cpu).ok()?)
            .is_some_and(|record| record.energy)
    };
    let run_asks = || RunSettings::from_environment().is_some_and(|settings| settings.energy);
    let is_wanted = options.energy.unwrap_or_else(|| set_up_asks() || run_asks());
    is_wanted.then(|| Sensors::open(&SensorRequest { cpu: sched_getcpu().ok(), ..SensorRequest::MACHINE }))
}

fn register(recorder: &mut Recorder, name: Option<String>, cpu: Option<usize>) {
    let trace = Trace::if_asked_for(&recorder.metrics, name.as_deref()).map(Arc::new);
    trace.iter().for_each(|trace| recorder.trace_into(Arc::clone(trace)));
    let mut registry = registry::lock();
    recorder.other_threads = OtherThreads::among(registry.running.len());
    registry.threads_seen += 1;
    let number = registry.threads_seen;
    let name = name.unwrap_or_else(|| format!("thread {number}"));
    let (layout, log) = (Arc::new(Layout::of(&recorder.metrics)), Arc::clone(&recorder.log));
    log.entries().open_calls = OpenCalls::Running(recorder.stack_address());
    registry.running.insert(number, Thread { number, name, is_sum: false, cpu, layout, log, trace });
    NUMBER.set(number);
}

/// The name that Rust or `pthread_setname_np` gave the thread.
fn own_name() -> Option<String> {
    if gettid() == getpid() {
        return Some("main".into());
    }
    let of = |task| Some(fs::read_to_string(format!("/proc/{task}/comm")).ok()?.trim_end().to_owned());
    let kernels = || of("thread-self").filter(|name| Some(name) != of("self").as_ref());
    // Rust forgets a thread that has ended, and panics if asked for it.
    let rusts = || std::thread::current().name().map(String::from);
    (!HAS_ENDED.get()).then(rusts).flatten().or_else(kernels)
}

/// Closes the thread's counters and hands its results to the registry. It runs when the thread ends, or in
/// `exit` before the results are saved.
fn end() {
    let _own_work = OwnWork::begin(NeedsEvents::No);
    let recorder = thread_slot::replace(None);
    let traced = registry::lock().running.get(&NUMBER.get()).filter(|thread| thread.trace.is_some()).cloned();
    traced.iter().for_each(Thread::hand_in_trace);
    let mut registry = registry::lock();
    let cpu = TAKEN_CPU.take();
    registry.taken.retain(|&taken| Some(taken) != cpu);
    if let Some(recorder) = &recorder {
        LAST_CALL.set(recorder.last_call);
        recorder.log.entries().open_calls = OpenCalls::Innermost(recorder.innermost());
        // With no memory for a copy, the results stay where they are.
        if memory::is_available(LEAST_BYTES + memory::BYTES_PER_REGION * recorder.log.region_count()) {
            for name in recorder.open_names().map(String::from_utf8_lossy) {
                recorder.log.add_note(&format!(
                    "region `{name}` was still open when its thread ended, so that call is not counted"
                ));
            }
            registry.finish(NUMBER.get());
        }
    }
    drop(registry);
    drop(recorder);
    HAS_ENDED.set(true);
    HAS_BEGUN.set(false);
}

/// Runs in `exit`. Whatever goes wrong here, the program keeps its exit status.
fn save() {
    let save = registry::lock().save.take();
    let _ = save.map(|save| catch_unwind(AssertUnwindSafe(save)));
}

/// Saves the regions as `exit` would, for a process that is about to call `_exit`. It then forgets them, so that
/// no call is saved twice if the process goes on.
pub fn finish_regions() {
    save();
    registry::lock().reset();
}

/// No other thread may hold the registry at the moment of a fork, or the child could never have it.
extern "C" fn before_fork() {
    HELD_FOR_FORK.with(|held| held.replace(Some(registry::lock())));
}

extern "C" fn after_fork_in_parent() {
    HELD_FOR_FORK.with(|held| held.take());
}

extern "C" fn after_fork_in_child() {
    // Dropping any of the parent's things would take locks that its other threads may have held.
    if let Some(recorder) = thread_slot::replace(None) {
        LAST_CALL.set(recorder.last_call);
        mem::forget(recorder);
    }
    HAS_BEGUN.set(false);
    process_wide::forget_calls();
    if let Some(mut registry) = HELD_FOR_FORK.with(|held| held.take()) {
        registry.forget_threads();
    }
}
