//! Executing the command, with whatever this machine can count of its flops and bytes.

use std::ffi::OsString;

use nix::sys::resource::UsageWho;
use nix::unistd::gettid;
use rawpmc_linux::affinity;
use rawpmc_linux::usage::Usage;
use rawpmc_model::report::TIME;
use rawpmc_model::{CpuList, Error, Software};

use crate::run::{self, Measured, RunOptions};
use crate::user::User;

/// The groups of core events that give flops and bytes, each with its choices of metrics. The first choice that can
/// be counted is used. Whole groups would take more executions.
const GROUPS: [(&str, [&[&str]; 2]); 2] = [
    ("flops", [&["dp-flop", "sp-flop"], &["flop"]]),
    (
        "traffic",
        [
            &["l2-loaded-bytes", "l3-loaded-bytes", "dram-loaded-bytes"],
            &["l2-loaded-bytes", "l3-loaded-bytes"],
        ],
    ),
];

/// How a command is to be executed.
pub(crate) struct Plan {
    options: RunOptions,
    /// The CPUs that the command will get. On a hybrid they may be of one kind, which alone has the events.
    pub(crate) cpus: CpuList,
    /// Why some groups are not counted.
    pub(super) notes: Vec<String>,
}

impl Plan {
    /// For a command that gets all of this process's CPUs, and whose flops and bytes are not counted.
    pub(crate) fn new(options: RunOptions) -> Result<Self, Error> {
        Ok(Self { options, cpus: affinity::allowed(gettid())?, notes: Vec::new() })
    }

    /// Adds each group that can be counted beside those before it.
    pub(crate) fn count_what_is_possible(&mut self) {
        for (group, [best, fallback]) in GROUPS {
            if let Err(error) = self.add(group, best).or_else(|_| self.add(group, fallback)) {
                self.notes.push(format!("`-g {group}` is not counted: {}", error.reason()));
            }
        }
        // With no counters at all, the first refusal says it all.
        self.notes.truncate(1);
        // This group is never refused. Where it cannot be counted, its figures are absent.
        self.options.counted.groups.push("memory".into());
    }

    fn add(&mut self, group: &str, metrics: &[&str]) -> Result<(), Error> {
        let mut options = self.options.clone();
        options.counted.groups.extend(metrics.iter().map(|metric| format!("{group}/{metric}")));
        (self.cpus, self.options) = (run::cpus_for(&options)?, options);
        Ok(())
    }

    /// Also gives how many CPUs the command kept busy on average.
    pub(crate) fn execute(
        &self,
        words: &[OsString],
        user: Option<&User>,
    ) -> anyhow::Result<(Measured, Option<f64>)> {
        let before = Usage::read(UsageWho::RUSAGE_CHILDREN);
        let measured = run::measure(&[words], &self.options, user, None)?.remove(0);
        let cpu_time = Usage::read(UsageWho::RUSAGE_CHILDREN).minus(before).count(Software::TaskClock);
        let busy = measured.report.as_ref().and_then(|report| {
            let wall_time = report.regions.first()?.value(TIME)?.total * report.executions?;
            Some(cpu_time as f64 / wall_time as f64)
        });
        Ok((measured, busy))
    }
}
