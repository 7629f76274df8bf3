//! Executing a command once, with the counters around it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use rawpmc::{Error, Verdict};
use rawpmc_linux::energy;
use rawpmc_linux::energy::{Reading, Sensors};
use rawpmc_linux::perf::Loan;
use rawpmc_model::event::{Event, Source};
use rawpmc_model::report::{Region, Value};
use rawpmc_read::sys::tsc;

use super::counting::Counting;
use super::exchange::Exchange;
use super::input::{Input, Replay};
use super::options::Options;
use super::trail::Trail;
use crate::child::{Ending, Launch, Usage, Waiter};
use crate::user::User;

/// Often enough to see every wrap of a counter. Each reading interrupts the measured CPUs.
const POLL: Duration = Duration::from_secs(1);

pub(super) struct Bench<'a> {
    pub(super) counting: Box<dyn Counting>,
    pub(super) waiter: Waiter,
    pub(super) exchange: Exchange<'a>,
    pub(super) user: Option<&'a User>,
    /// Those of the total. Regions count only the ones that were named.
    pub(super) software: Vec<Event>,
    pub(super) tables: Vec<PathBuf>,
    pub(super) sensors: Option<Sensors>,
    pub(super) discards_output: bool,
    pub(super) progress: ProgressBar,
    /// `None` before the first execution.
    pub(super) input: Option<Input>,
    /// The worst so far.
    pub(super) replay: Replay,
}

/// What came of executing a command once.
pub(super) struct Execution {
    pub(super) total: Region,
    pub(super) ending: Ending,
    /// The readings at both ends.
    pub(super) energy: Option<[Reading; 2]>,
    /// Whether the total is invalid for a reason that its regions cannot see for themselves.
    pub(super) spoils_regions: bool,
}

/// The energy and the time at both ends of an execution. They are read together, so that they are of the
/// same interval.
struct EnergyWindow<'s> {
    sensors: &'s mut Sensors,
    readings: [Reading; 2],
    ticks: [u64; 2],
}

impl<'s> EnergyWindow<'s> {
    fn new(sensors: &'s mut Sensors) -> Self {
        Self { readings: [sensors.slot(), sensors.slot()], ticks: [0; 2], sensors }
    }

    fn read(&mut self, end: usize) {
        self.ticks[end] = tsc::now();
        self.sensors.read(&mut self.readings[end]);
    }
}

impl<'a> Bench<'a> {
    /// Executes `words`, and counts `pass` for the whole command and for its regions.
    pub(super) fn count(&mut self, words: &[OsString], pass: usize) -> anyhow::Result<Execution> {
        let loan = self.counting.prepare(pass)?;
        if self.is_for_a_stranger()? {
            self.counting.withhold_descriptors();
        }
        let launch = self.launch(words, loan)?;
        let cpus = self.counting.cpus().cloned();
        let launch = Launch { cpus: cpus.as_ref(), ..launch };
        let pause = self.sensors.iter().map(Sensors::poll_interval).fold(POLL, Duration::min);
        let mut window = self.sensors.as_mut().map(EnergyWindow::new);
        let mut trail = Trail::begin(&*self.counting)?;

        self.counting.start()?;
        match &mut window {
            Some(window) => self.waiter.start_with(&launch, Some(&mut || window.read(0)))?,
            None => self.waiter.start(&launch)?,
        }
        while self.waiter.wait_for(&trail.descriptors(), pause)? {
            trail.update();
            self.counting.poll()?;
            window.iter_mut().for_each(|window| window.read(1));
        }
        window.iter_mut().for_each(|window| window.read(1));
        let (command, last_cpus) = (self.waiter.command(), self.waiter.cpus());
        let (ending, mut usage) = self.waiter.finish()?;
        let mut total = self.counting.stop(&usage, last_cpus.as_ref())?;

        let spoils_regions = total.is_invalid();
        trail.judge(command, &usage, &mut total);
        if let Some(reason) = self.waiter.left_running() {
            total.downgrade(Verdict::Unchecked, &reason);
        }
        let energy = window.map(|window| {
            usage.ticks = window.ticks[1].saturating_sub(window.ticks[0]);
            window.readings
        });
        self.describe_energy(energy.iter(), &mut total);
        self.complete(&mut total, &usage);
        Ok(Execution { total, ending, energy, spoils_regions })
    }

    /// Executes `words` with the counters left to its regions.
    pub(super) fn count_regions(&mut self, words: &[OsString], loan: Loan) -> anyhow::Result<Ending> {
        let launch = self.launch(words, Some(loan))?;
        self.waiter.start(&launch)?;
        while self.waiter.wait(POLL)? {}
        Ok(self.waiter.finish()?.0)
    }

    /// Gives `total` the energy of `executions` together, in place of what it had.
    pub(super) fn describe_energy<'r>(
        &self,
        executions: impl Iterator<Item = &'r [Reading; 2]>,
        total: &mut Region,
    ) {
        let Some(sensors) = &self.sensors else { return };
        let (mut totals, domains) = (sensors.totals(), sensors.availability());
        executions.for_each(|[first, last]| totals.add(first, last));
        total.energy.clear();
        total.unavailable.retain(|absent| domains.iter().all(|(domain, _)| *domain != absent.name));
        totals.describe(total);
    }

    /// Whether the command's user is neither this process's nor the one who called `sudo`. Descriptors that
    /// root has opened would let such a user count what `perf_event_paranoid` forbids, this process included.
    fn is_for_a_stranger(&self) -> Result<bool, Error> {
        let Some(user) = self.user else { return Ok(false) };
        Ok(User::sudo_caller()?.is_none_or(|caller| caller.uid() != user.uid()))
    }

    fn environment(&self, mut loan: Option<Loan>) -> anyhow::Result<Vec<(&'static str, Option<OsString>)>> {
        if let Some(loan) = &mut loan {
            loan.energy = self.sensors.is_some();
            loan.tables.clone_from(&self.tables);
            // The total reports these, and regions need not repeat them.
            loan.selection.notes.clear();
        }
        let removed = Options::VARIABLES.map(|name| (name, None));
        Ok(self.exchange.offer(loan.as_ref())?.into_iter().chain(removed).collect())
    }

    fn launch<'w>(&mut self, words: &'w [OsString], loan: Option<Loan>) -> anyhow::Result<Launch<'w>>
    where
        'a: 'w,
    {
        match &self.input {
            Some(input) => self.replay = self.replay.max(input.rewind()),
            None => self.input = Some(Input::new()),
        }
        let (user, environment, discards_output) = (self.user, self.environment(loan)?, self.discards_output);
        Ok(Launch { words, user, cpus: None, environment, discards_output })
    }

    fn complete(&self, total: &mut Region, usage: &Usage) {
        if total.is_invalid() {
            return;
        }
        for event in &self.software {
            if let Source::Software(source) = event.source {
                let count = usage.count(source);
                total.values.push(Value::single(&event.name, &event.label, count, count));
            }
        }
        total.push_times(usage.ticks, usage.ticks);
    }
}

/// `package` is the socket of the first of the measured CPUs.
pub(super) fn open_sensors(counting: &dyn Counting) -> Sensors {
    let cpu = counting.cpus().and_then(|cpus| cpus.iter().next());
    Sensors::open(&energy::Selection { cpu, ..energy::Selection::MACHINE })
}

/// It shows only on a terminal, and only between executions, since the command may write there too.
pub(super) fn progress_bar(executions: u64) -> ProgressBar {
    if executions < 2 {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len}, {eta} left");
    ProgressBar::new(executions).with_style(style.expect("the template is well formed"))
}
