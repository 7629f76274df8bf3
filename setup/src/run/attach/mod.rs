//! Counting what is running already: processes, threads, CPUs or a cgroup.
//!
//! It only opens perf events, which end with this process. A command, if there is one, merely sets the duration.

mod events;
mod options;
mod parts;

use std::ffi::OsString;
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use rawpmc_linux::counters::{Attached, Targets};
use rawpmc_linux::energy::{SensorRequest, Sensors};
use rawpmc_linux::source::{Sample, SharedCounters, Source};
use rawpmc_linux::topology::Topology;
use rawpmc_linux::uncore::{Pmus, Uncore};
use rawpmc_model::report::{Report, Verdict};
use rawpmc_model::{Code, Error};
use rawpmc_read::sys::tsc;

pub(crate) use self::options::AttachOptions;
use self::options::Per;
use self::parts::Assignment;
use super::Measured;
use super::launcher::command_line;
use super::options::RunOptions;
use crate::child::{Ending, Launch, Waiter};
use crate::timeline::{Durations, Layout, Recorded, Recorder, Recording};
use crate::user::User;

/// How often it looks whether the processes have ended.
const POLL: Duration = Duration::from_millis(20);

/// One measurement of some targets.
pub(crate) struct Attachment<'a> {
    pub(crate) targets: Targets,
    pub(crate) options: &'a AttachOptions,
    /// It is empty if the counting goes on until Ctrl-C, or until the processes have ended.
    pub(crate) command: &'a [OsString],
}

impl Attachment<'_> {
    pub(crate) fn measure(
        &self,
        run: &RunOptions,
        user: Option<&User>,
        recording: &mut Recording,
    ) -> anyhow::Result<Measured> {
        if run.cpus.is_some() {
            return Err(Error::invalid("-c sets CPUs up for a command, and there is none")
                .with_cure("-C")
                .into());
        }
        // Each event takes a descriptor for each thread or CPU. The command starts with the limits as they were.
        let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, hard, hard)?;
        let launch =
            Launch { words: self.command, user, descriptor_limits: Some((soft, hard)), ..Launch::default() };
        let mut waiter = Waiter::new()?;
        let (mut attached, durations, mut shared) = self.open(run)?;
        let (layout, assignment) = self.layout(&attached, durations, &shared);
        let notes = self.notes(&attached);
        let parts = layout.parts.len().max(1);
        let read = |attached: &mut Attached| {
            Vec::from_iter(
                attached.advance(parts, |it| assignment.part_of(it)).into_iter().map(keeping_counts),
            )
        };

        let mut recorder = Recorder::new(recording, layout, &mut shared);
        let mut start = || {
            attached.start();
            recorder.start();
        };
        if self.command.is_empty() {
            start()
        } else {
            waiter.start_with(&launch, Some(&mut start))?
        }
        let has_tasks = matches!(self.targets, Targets::Tasks { .. });
        let longest_pause = if has_tasks { POLL } else { Duration::from_secs(3600) };
        while waiter
            .wait_for(recorder.descriptor().as_slice(), recorder.time_left(None).min(longest_pause))?
        {
            attached.update();
            recorder.update(None, &mut || read(&mut attached));
            if self.command.is_empty() && (recorder.is_over() || self.targets.have_ended()) {
                break;
            }
        }
        let recorded = recorder.finish(&mut || read(&mut attached));
        let ending = waiter.finish()?.map_or(Ending::SUCCESS, |ended| ended.ending);
        Ok(Measured { report: Some(self.report(recorded, notes, ending)), ending, is_stopped: false })
    }

    fn open(&self, run: &RunOptions) -> Result<(Attached, Durations, SharedCounters), Error> {
        let (wanted, outside_cores) = run.counting()?.split_uncore()?;
        let uncore = (!outside_cores.is_empty()).then(|| Pmus::here().plan(&outside_cores)).transpose()?;
        let energy = run.energy.then(|| Sensors::open(&SensorRequest::MACHINE));
        let shared = SharedCounters { energy, uncore: uncore.map(Uncore::open) };
        let (attached, durations) = events::open(&wanted, run.implies_software(&wanted), &self.targets)?;
        let selection = &attached.events.selection;
        match selection.absent.last().filter(|_| selection.events.is_empty() && shared.is_empty()) {
            Some(absent) => Err(absent.reason.clone().into()),
            None => Ok((attached, durations, shared)),
        }
    }

    fn layout(
        &self,
        attached: &Attached,
        durations: Durations,
        shared: &SharedCounters,
    ) -> (Layout, Assignment) {
        let divide = |per| parts::divide(&attached.scopes, per, &Topology::HERE.places());
        let (parts, assignment) = self.options.per().map(divide).unwrap_or_default();
        let (events, mut whole) = (&attached.events, attached.events.selection.clone());
        let mut absent = whole.absent.clone();
        if let Some(plan) = shared.uncore.as_ref().map(Uncore::plan) {
            plan.extend(&mut whole);
            // On AMD the uncore may have a default event that the cores lack.
            absent.retain(|absent| !plan.lists(&absent.name));
        }
        let report = Report::of_selection(events.backend(), events.ring, &whole);
        (Layout { report, columns: events.columns(), durations, absent, parts }, assignment)
    }

    /// What the figures are of.
    fn notes(&self, attached: &Attached) -> Vec<String> {
        let listed = |ids: &[u32]| Vec::from_iter(ids.iter().map(u32::to_string)).join(", ");
        let subject = match &self.targets {
            Targets::Tasks { processes, threads } => {
                let named = [("process", processes), ("thread", threads)]
                    .into_iter()
                    .filter(|(_, ids)| !ids.is_empty());
                Vec::from_iter(named.map(|(kind, ids)| format!("{kind} {}", listed(ids)))).join(" and ")
            }
            targets => {
                let cpus = targets.cpus().unwrap_or_default();
                match self.options.cgroup() {
                    Ok(Some(cgroup)) => format!("cgroup {cgroup} on CPU {cpus}"),
                    _ => format!("all that ran on CPU {cpus}"),
                }
            }
        };
        let inherited = match self.options.per() {
            Some(Per::Thread) => {
                "; a thread or process that began meanwhile is in the row of the one that started it"
            }
            _ => "",
        };
        let mut notes = vec![format!("the counts are of {subject}{inherited}")];
        let has_clock =
            ["task-clock", "cpu-clock"].iter().any(|name| attached.events.selection.position(name).is_some());
        if has_clock && self.targets.include_idle_time() {
            notes.push(
                "the clock of a whole CPU runs while it is idle too, so the CPUs used are all of them".into(),
            );
        }
        notes.extend(attached.events.shortfall().map(String::from));
        notes
    }

    fn report(&self, recorded: Recorded, mut notes: Vec<String>, ending: Ending) -> Report {
        let Recorded { layout, samples, shared, ticks } = recorded;
        let mut regions = layout.regions(&samples);
        shared.add_to(&mut regions[0]);
        for region in &mut regions {
            layout.durations.add_to(region, tsc::nanoseconds(ticks));
            region.push_times(ticks, ticks);
        }
        notes.extend(self.targets.have_ended().then(|| "it ended while it was being counted".into()));
        notes.extend((ending != Ending::SUCCESS).then(|| format!("the command {ending}")));
        notes.extend(layout.report.notes.iter().cloned());
        let has_command = !self.command.is_empty();
        Report {
            machine: Some(rawpmc_linux::machine::current()),
            command: has_command.then(|| command_line(self.command)),
            executions: Some(has_command.into()),
            notes,
            regions,
            ..layout.report
        }
    }
}

/// A privileged program that a target starts is lost to perf. What the others have counted cannot be had again, so
/// it is marked as incomplete and kept.
fn keeping_counts(mut sample: Sample) -> Sample {
    for (verdict, reason) in &mut sample.disturbances {
        if [Code::Detached, Code::Unconfirmed].contains(&reason.code) {
            (*verdict, reason.cure) =
                (Verdict::Unchecked, Some("-a or -G, which count every program".into()));
        }
    }
    sample
}
