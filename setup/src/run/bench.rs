//! Executing a command once, with the counters around it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use rawpmc::internal::Loan;
use rawpmc::internal::energy::{self, Sensors};
use rawpmc::internal::event::{Event, Source};
use rawpmc::internal::report::{Region, Value};

use super::combine::is_void;
use super::counting::Counting;
use super::exchange::Exchange;
use super::input::{Input, Replay};
use super::options::Options;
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

impl Bench<'_> {
    /// Executes `words`, and counts `pass` for the whole command and for its regions.
    pub(super) fn count(&mut self, words: &[OsString], pass: usize) -> anyhow::Result<(Region, Ending)> {
        let loan = self.counting.prepare(pass)?;
        let environment = self.environment(loan)?;
        let mut energy = self.sensors.as_ref().map(|sensors| [sensors.slot(), sensors.slot()]);
        let mut read_energy = |sensors: &mut Option<Sensors>, end: usize| {
            sensors
                .iter_mut()
                .zip(&mut energy)
                .for_each(|(sensors, readings)| sensors.read(&mut readings[end]));
        };
        let pause = self.sensors.iter().map(Sensors::poll_interval).fold(POLL, Duration::min);

        self.counting.start()?;
        read_energy(&mut self.sensors, 0);
        self.start(words, environment)?;
        while self.waiter.wait(pause)? {
            self.counting.poll()?;
            read_energy(&mut self.sensors, 1);
        }
        let last_cpus = self.waiter.cpus();
        let (ending, usage) = self.waiter.finish()?;
        read_energy(&mut self.sensors, 1);
        let mut total = self.counting.stop(&usage, last_cpus.as_ref())?;

        if let Some((sensors, [first, last])) = self.sensors.as_ref().zip(energy) {
            let mut totals = sensors.totals();
            totals.add(&first, &last);
            totals.describe(&mut total);
        }
        self.complete(&mut total, &usage);
        Ok((total, ending))
    }

    /// Executes `words` with the counters left to its regions.
    pub(super) fn count_regions(&mut self, words: &[OsString], loan: Loan) -> anyhow::Result<Ending> {
        let environment = self.environment(Some(loan))?;
        self.start(words, environment)?;
        while self.waiter.wait(POLL)? {}
        Ok(self.waiter.finish()?.0)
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

    fn start(
        &mut self,
        words: &[OsString],
        environment: Vec<(&'static str, Option<OsString>)>,
    ) -> anyhow::Result<()> {
        match &self.input {
            Some(input) => self.replay = self.replay.max(input.rewind()),
            None => self.input = Some(Input::new()),
        }
        let (user, cpus, discards_output) = (self.user, self.counting.cpus(), self.discards_output);
        self.waiter.start(&Launch { words, user, cpus, environment, discards_output })
    }

    fn complete(&self, total: &mut Region, usage: &Usage) {
        if is_void(total) {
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
