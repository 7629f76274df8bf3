//! The options of `run` that come from `perf stat`, and the way of measuring that they choose.

use std::ffi::OsString;

use rawpmc_model::Error;

use crate::output::tell;
use crate::run::{AttachOptions, Attachment, Measured, RunOptions, record};
use crate::timeline::{Recording, StreamTarget, TimelineOptions};
use crate::user::User;

// A doc comment here would replace the subcommand's help.
#[derive(Debug, clap::Args)]
pub(crate) struct WatchOptions {
    /// Add perf's events of the L1 and last-level caches; twice, of the TLBs; three times, of prefetches
    #[arg(short, long, action = clap::ArgAction::Count, conflicts_with = "simulate")]
    detailed: u8,
    #[command(flatten)]
    attach: AttachOptions,
    #[command(flatten)]
    timeline: TimelineOptions,
}

impl WatchOptions {
    /// With one of these, `run` needs no command.
    pub(crate) const WITHOUT_COMMAND: [&str; 7] =
        ["pid", "tid", "all_cpus", "cpu", "cgroup", "interval", "timeout"];

    /// Opens the channels of `--control`, so it must come before anything else takes a descriptor.
    pub(crate) fn begin(&self, target: StreamTarget) -> Result<Watch<'_>, Error> {
        Ok(Watch { options: self, recording: Recording::new(&self.timeline, target)? })
    }
}

/// One measurement under these options.
pub(crate) struct Watch<'a> {
    options: &'a WatchOptions,
    recording: Recording,
}

impl Watch<'_> {
    /// Measures `command`, or what is to be attached to. `plainly` does it if nothing is to be watched.
    pub(crate) fn measure(
        &mut self,
        command: &[OsString],
        run: &RunOptions,
        user: Option<&User>,
        plainly: &dyn Fn(&RunOptions) -> anyhow::Result<Measured>,
    ) -> anyhow::Result<Measured> {
        let Self { options: WatchOptions { detailed, attach, timeline }, recording } = self;
        let targets = attach.targets(!command.is_empty())?;
        let (mut run, mut absent) = (run.clone(), Vec::new());
        if *detailed > 0 {
            absent = run.add_details(*detailed)?;
        }
        // `-d` alone names the default events too, and the user has not asked for their columns.
        recording.name_events(if run.has_only_details { Vec::new() } else { run.named_events()? });
        let mut measured = match targets {
            Some(targets) => {
                Attachment { targets, options: attach, command }.measure(&run, user, recording)?
            }
            None if timeline.are_given() => record(command, &run, user, recording)?,
            None => plainly(&run)?,
        };
        if let Some(report) = &mut measured.report {
            // A sweep has a total for each point.
            for total in report.regions.iter_mut().filter(|it| it.parents.is_empty() && it.thread().is_none())
            {
                let lacking = Vec::from_iter(absent.iter().filter(|it| !total.lists(&it.name)).cloned());
                total.unavailable.extend(lacking);
            }
            recording.complete(report);
        }
        Ok(measured)
    }

    /// Ends the stream of intervals. If that takes the totals, no report is left to deliver.
    pub(crate) fn end(self, mut measured: Measured) -> Measured {
        let Some(report) = measured.report.take() else { return measured };
        match self.recording.close(&report) {
            Ok(has_totals) => measured.report = (!has_totals).then_some(report),
            Err(error) => {
                tell(report);
                measured.fail(error);
            }
        }
        measured
    }
}
