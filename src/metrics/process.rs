//! [`ProcessCounters`]: the counts of all threads of this process together.

use nix::sys::resource::UsageWho;
use nix::time::ClockId;
use rawpmc_linux::all_threads::link::{Link, Question};
use rawpmc_linux::all_threads::{AllThreads, Totals};
use rawpmc_linux::options::Options;
use rawpmc_linux::perf::{Choice, Count, OpenEvent, RunSettings, clock_has_no_counters};
use rawpmc_linux::source::{Column, Sample, Source};
use rawpmc_linux::usage::Usage;
use rawpmc_model::report::{Backend, Verdict};
use rawpmc_model::{Code, Error, Event, Origin, Result, Selection};
use rawpmc_read::sys::tsc;

use super::backend::Readout;
use super::own_work::{NeedsEvents, OwnWork, THIS_PROCESS, ThisProcess};
use super::{descriptors, perf, under_run};

/// Counts the threads that the process has and those that it starts, but not its child processes. A process needs
/// only one, and any thread may take its snapshots. The library's own work is left out.
pub(crate) struct ProcessCounters {
    pub selection: Selection,
    /// Who has the hardware events, if this process does not.
    run: Option<Link>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ProcessSnapshot {
    /// `None` if there are no hardware events, or they could not be read.
    hardware: Option<Totals>,
    usage: Usage,
    own_usage: Usage,
    ticks: u64,
}

impl ProcessCounters {
    /// The caller has applied the environment to `options`. Hardware events that cannot be counted are absent,
    /// unless they were asked for by name.
    pub fn open(options: &Options) -> Result<Self> {
        let _own_work = OwnWork::begin(NeedsEvents::IfAskedFor(options));
        tsc::hertz();
        if let Some((RunSettings { selection, .. }, run)) =
            under_run::settings_for(options).zip(Link::from_environment())
        {
            *THIS_PROCESS.lock() = Some(ThisProcess::default());
            return Ok(Self::new(selection, Some(run)));
        }
        let opened = if options.backend == Some(Backend::Clock) {
            Err(clock_has_no_counters())
        } else {
            open_events(options)
        };
        let (Choice { selection, .. }, events) = match opened {
            Ok((choice, events)) => (choice, Some((events, options.request()))),
            Err(reason) => (Choice::without_counters(options, &reason)?, None),
        };
        *THIS_PROCESS.lock() = Some(ThisProcess { events, ..ThisProcess::default() });
        Ok(Self::new(selection, None))
    }

    fn new(mut selection: Selection, run: Option<Link>) -> Self {
        let reason = Error::unavailable("a region of the whole process has no tracepoints or the like");
        selection.give_up(
            &Event::is_of_kernel,
            &reason.with_cure("a region of one thread, or the total of `rawpmc run`"),
        );
        Self { selection, run }
    }

    /// `Perf` if a hardware event is counted, and otherwise `Clock`.
    fn backend(&self) -> Backend {
        if self.selection.events.iter().any(Event::is_hardware) { Backend::Perf } else { Backend::Clock }
    }
}

fn open_events(options: &Options) -> Result<(Choice, AllThreads)> {
    // Opening them for this thread shows which of the events fit the counters together.
    let mut choice = perf::choose(options)?;
    let this_thread = perf::open_choice(choice.clone())?;
    choice.selection = this_thread.counting.selection.clone();
    let mut events =
        AllThreads::of_this_process(&choice, matches!(this_thread.counting.readout, Readout::Mapped(_)))?;
    descriptors::for_each_parked(|earlier: &Vec<OpenEvent>| events.own.adopt(earlier));
    Ok((choice, events))
}

impl Source for ProcessCounters {
    type Snapshot = ProcessSnapshot;

    fn columns(&self) -> Vec<Column> {
        self.selection.events.iter().map(Column::of_threads).collect()
    }

    fn empty_snapshot(&self) -> ProcessSnapshot {
        ProcessSnapshot::default()
    }

    fn take_snapshot(&mut self, into: &mut ProcessSnapshot) {
        let run = self.run.as_ref().filter(|_| self.backend() == Backend::Perf);
        into.hardware = run.and_then(|run| run.ask(Question::ProcessTotals).ok());
        if let Some(process) = &mut *THIS_PROCESS.lock() {
            into.own_usage = process.own_usage;
            process.snapshots += 1;
            if let Some((events, _)) = process.events.as_mut().filter(|(events, _)| events.is_open()) {
                events.take_snapshot(into.hardware.get_or_insert_default());
            }
        }
        into.usage = Usage::read(UsageWho::RUSAGE_SELF).timed_by(ClockId::CLOCK_PROCESS_CPUTIME_ID);
        into.ticks = tsc::now();
    }

    fn between(&self, start: &ProcessSnapshot, end: &ProcessSnapshot) -> Sample {
        let both = start.hardware.as_ref().zip(end.hardware.as_ref());
        // The thread that takes the snapshots has run, so time stands still only if `prctl` has switched the events off.
        let both = both.filter(|(start, end)| end.is_later_than(start));
        let mut hardware = both.into_iter().flat_map(|(start, end)| end.since(start));
        let used = end.usage.minus(start.usage).minus(end.own_usage.minus(start.own_usage));
        let count = |event: &Event| match event.source {
            Origin::Hardware(_) => hardware.next().unwrap_or(Count::Missing),
            Origin::Software(software) => Count::Exact(used.count(software)),
            Origin::Kernel(_) => Count::Missing,
        };
        let counts = self.selection.events.iter().map(count).collect();
        let mut sample =
            Sample { counts, ticks: Some(end.ticks.saturating_sub(start.ticks)), ..Sample::default() };
        if both.is_none() && self.backend() == Backend::Perf {
            let cause = "the program closed the counters of all threads or switched them off, or `run` did not answer";
            sample.disturbances.push((Verdict::Unchecked, Code::Unreadable.because(cause)));
        }
        sample
    }
}
