//! Executing a command once, with snapshots of any source around it.

use std::ffi::OsString;
use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rawpmc_linux::all_threads::link;
use rawpmc_linux::perf::RunSettings;
use rawpmc_linux::source::{Interval, Sample, SharedCounters, SharedTotals, Source};
use rawpmc_model::report::Region;
use rawpmc_model::trace;
use rawpmc_read::sys::tsc;

use super::exchange::Exchange;
use super::input::{Input, Replay};
use super::options::RunOptions;
use super::recorded::{Timeline, WithSoftware};
use super::server::{Answering, Server};
use super::task_check::TaskCheck;
use crate::child::{Ended, Launch, Waiter};
use crate::timeline::{Recorded, Recorder};
use crate::trace::Trace;
use crate::user::User;

/// The longest wait for the command without a look at the counters.
const POLL: Duration = Duration::from_secs(1);

pub(super) struct Launcher<'a> {
    pub(super) waiter: Waiter,
    pub(super) exchange: Exchange<'a>,
    pub(super) user: Option<&'a User>,
    pub(super) tables: Vec<PathBuf>,
    /// What is read around every execution, whichever source counts its pass.
    pub(super) shared: SharedCounters,
    pub(super) discards_output: bool,
    pub(super) trace: Option<Arc<Trace>>,
    /// `None` before the first execution.
    pub(super) input: Option<Input>,
    /// The worst outcome so far of giving an execution the input of the first.
    pub(super) replay: Replay,
    /// `None` unless the counters are read over time, or only a part of the time counts.
    pub(super) timeline: Option<Timeline<'a>>,
}

/// A command that has ended, and what was measured meanwhile.
pub(super) struct Finished {
    pub(super) sample: Sample,
    pub(super) shared: SharedTotals,
    /// Its usage is without the library's own work.
    pub(super) command: Ended,
    /// The software events, where they are not to be taken from that usage.
    pub(super) software: Option<Region>,
}

impl<'a> Launcher<'a> {
    /// Gets ready to execute `words`, whose regions are to count as `settings` say.
    pub(super) fn prepare<'w>(
        &mut self,
        words: &'w [OsString],
        mut settings: Option<RunSettings>,
    ) -> anyhow::Result<Launch<'w>>
    where
        'a: 'w,
    {
        match &self.input {
            Some(input) => self.replay = self.replay.max(input.rewind()),
            None => self.input = Some(Input::new()),
        }
        if let Some(settings) = &mut settings {
            settings.energy = self.shared.energy.is_some();
            settings.tables.clone_from(&self.tables);
            // The total reports these, and regions need not repeat them.
            settings.selection.notes.clear();
        }
        let removed = RunOptions::VARIABLES.map(|name| (name, None));
        let traced = (trace::VARIABLE, self.trace.as_ref().map(|trace| trace.address()));
        let environment =
            self.exchange.offer(settings.as_ref())?.into_iter().chain(removed).chain([traced]).collect();
        Ok(Launch {
            words,
            user: self.user,
            environment,
            discards_output: self.discards_output,
            ..Launch::default()
        })
    }

    /// Executes the command between two snapshots of `source`, and meanwhile answers its threads and keeps
    /// `tasks` up to date.
    pub(super) fn measure(
        &mut self,
        mut launch: Launch<'_>,
        source: &mut (impl Source + Answering),
        tasks: &mut TaskCheck,
    ) -> anyhow::Result<Finished> {
        let mut server = self.exchange.listen();
        launch.environment.push((link::VARIABLE, server.as_ref().map(|server| server.path().into())));
        launch.environment.push((link::HAS_UNCORE, self.shared.uncore.as_ref().map(|_| "1".into())));
        server.iter_mut().for_each(|server| server.uncore.clone_from(&self.shared.uncore));
        let mut threads = Threads { server, tasks };
        let mut finished = match self.timeline.take() {
            Some(mut timeline) => {
                let finished = self.record(&launch, source, &mut threads, &mut timeline);
                self.timeline = Some(timeline);
                finished
            }
            None => self.read_at_both_ends(&launch, source, &mut threads),
        }?;
        let own_usage = threads.server.map(|server| server.own_usage).unwrap_or_default();
        finished.command.usage = finished.command.usage.minus(own_usage);
        Ok(finished)
    }

    fn read_at_both_ends(
        &mut self,
        launch: &Launch<'_>,
        source: &mut (impl Source + Answering),
        threads: &mut Threads<'_>,
    ) -> anyhow::Result<Finished> {
        let gaps = [source.longest_gap(), self.shared.longest_gap()];
        let pause = gaps.into_iter().flatten().fold(POLL, Duration::min);
        let mut shared = (!self.shared.is_empty()).then(|| Timed::new(&mut self.shared));
        let mut counts = Interval::new(source);

        counts.start(source);
        match &mut shared {
            Some(shared) => self.waiter.start_with(launch, Some(&mut || shared.start()))?,
            None => self.waiter.start(launch)?,
        }
        while threads.attend(&mut self.waiter, None, pause, source)? {
            // A snapshot interrupts the command, so it is taken only of counters that can wrap.
            if source.longest_gap().is_some() {
                counts.end(source);
            }
            shared.iter_mut().filter(|shared| shared.last_read.elapsed() >= pause / 2).for_each(Timed::end);
        }
        shared.iter_mut().for_each(Timed::end);
        let mut command = self.waiter.finish()?.expect("the command was started");
        counts.end(source);

        let shared = shared.map_or_else(
            SharedTotals::default,
            |Timed { counters, interval, ticks: [start, end], .. }| {
                command.ticks = end.saturating_sub(start);
                interval.sample(counters).shared
            },
        );
        Ok(Finished { sample: counts.sample(source), shared, command, software: None })
    }

    fn record(
        &mut self,
        launch: &Launch<'_>,
        source: &mut (impl Source + Answering),
        threads: &mut Threads<'_>,
        timeline: &mut Timeline<'_>,
    ) -> anyhow::Result<Finished> {
        let (mut counts, gap) = (WithSoftware::start(source, &timeline.software)?, source.longest_gap());
        let layout = counts.layout(source, timeline);
        timeline.recording.shortfall = counts.shortfall();
        let mut recorder = Recorder::new(timeline.recording, layout, &mut self.shared);
        self.waiter.start_with(launch, Some(&mut || recorder.start()))?;
        while threads.attend(
            &mut self.waiter,
            recorder.descriptor(),
            recorder.time_left(gap).min(POLL),
            source,
        )? {
            recorder.update(gap, &mut || counts.advance(source, threads.tasks.losses()));
        }
        let command = self.waiter.finish()?.expect("the command was started");
        threads.tasks.update();
        let Recorded { mut samples, shared, ticks, .. } =
            recorder.finish(&mut || counts.advance(source, threads.tasks.losses()));
        let mut sample = samples.remove(0);
        let software = Some(counts.split_off(&mut sample, ticks));
        Ok(Finished { sample, shared, command: Ended { ticks, ..command }, software })
    }
}

/// What the threads of an execution need while it runs.
struct Threads<'t> {
    server: Option<Server>,
    tasks: &'t mut TaskCheck,
}

impl Threads<'_> {
    /// Waits for at most `pause`, or until `other` can be read, and answers the threads. It gives false once the
    /// command has ended.
    fn attend(
        &mut self,
        waiter: &mut Waiter,
        other: Option<BorrowedFd<'_>>,
        pause: Duration,
        source: &mut impl Answering,
    ) -> anyhow::Result<bool> {
        let mut watched = self.tasks.descriptors();
        watched.extend(self.server.iter().flat_map(Server::descriptors).chain(other));
        let is_running = waiter.wait_for(&watched, pause)?;
        if is_running {
            self.tasks.update();
            self.server.iter_mut().for_each(|server| server.serve(source, self.tasks.has_one_thread()));
        }
        Ok(is_running)
    }
}

/// The shared counters and the time of an execution. They are read together, so that they cover the same interval.
struct Timed<'s> {
    counters: &'s mut SharedCounters,
    interval: Interval<SharedCounters>,
    ticks: [u64; 2],
    last_read: Instant,
}

impl<'s> Timed<'s> {
    fn new(counters: &'s mut SharedCounters) -> Self {
        Self { interval: Interval::new(counters), ticks: [0; 2], last_read: Instant::now(), counters }
    }

    fn start(&mut self) {
        self.ticks[0] = tsc::now();
        self.interval.start(self.counters);
    }

    fn end(&mut self) {
        self.ticks[1] = tsc::now();
        self.interval.end(self.counters);
        self.last_read = Instant::now();
    }
}

/// The words, quoted as a shell would need them.
pub(crate) fn command_line(words: &[OsString]) -> String {
    shell_words::join(words.iter().map(|word| word.to_string_lossy()))
}
