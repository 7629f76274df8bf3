//! The readings that take a system call.
//!
//! The slowest source is read first at the start and last at the end, so that its cost is in no other count.

use nix::sched::sched_getcpu;
use nix::sys::resource::UsageWho;
use nix::time::ClockId;
use rawpmc_linux::energy::Meter;
use rawpmc_linux::uncore;
use rawpmc_linux::usage::Usage;
use rawpmc_model::Software;
use rawpmc_model::report::Backend;
use rawpmc_read::sys::{SyscallReadings, tsc};

use super::backend::Counting;
use super::reads::Reads;
use super::sample::{Condition, Sample};

/// All that one [`Metrics`](super::Metrics) reads by system call.
#[derive(Default)]
pub(crate) struct SystemCalls {
    pub uncore: Option<uncore::Meter>,
    pub energy: Option<Meter>,
    /// Hardware events that `rdpmc` cannot read. They take the first slots.
    reads: Option<Reads>,
    /// The software events, and the slot of the first.
    software: Vec<Software>,
    first_software_slot: usize,
    /// Tracepoints and the like. They take the last slots.
    kernel_reads: Option<Reads>,
    reads_usage: bool,
    reads_cpu_time: bool,
    usage: [Usage; 2],
    /// The CPU at the end of the region.
    pub cpu: Option<usize>,
    /// The time at both ends, by the kernel's clock. It is read only if the CPUs' TSCs are not in step.
    clock: Option<[u64; 2]>,
}

impl SystemCalls {
    pub(super) fn new(
        reads: Option<Reads>,
        software: Vec<Software>,
        kernel_reads: Option<Reads>,
        counting: &Counting,
    ) -> Self {
        if counting.backend == Backend::Simulated {
            return Self::default();
        }
        let may_migrate = counting.backend != Backend::Raw;
        Self {
            clock: (may_migrate && !tsc::is_synchronized()).then_some([0; 2]),
            reads_usage: !counting.readout.sees_switches() || !software.is_empty() || kernel_reads.is_some(),
            first_software_slot: counting.hardware_slots,
            reads_cpu_time: software.contains(&Software::TaskClock),
            reads,
            software,
            kernel_reads,
            ..Self::default()
        }
    }

    /// Whether there is anything but energy and the uncore to read.
    #[inline]
    pub(super) fn has_counts(&self) -> bool {
        self.reads_usage || self.clock.is_some()
    }

    fn read_usage(&self) -> Usage {
        let usage = Usage::read(UsageWho::RUSAGE_THREAD);
        if self.reads_cpu_time { usage.timed_by(ClockId::CLOCK_THREAD_CPUTIME_ID) } else { usage }
    }

    /// The time at both ends in ticks, given the routine's readings of the TSC.
    pub(super) fn times(&self, tsc: [u64; 2]) -> [u64; 2] {
        self.clock.unwrap_or(tsc)
    }

    /// Adds these counts to a valid sample, and worsens its condition if they show a disturbance.
    pub(super) fn complete(&self, sample: &mut Sample) {
        let used = self.usage[1].minus(self.usage[0]);
        for (count, &event) in sample.counts[self.first_software_slot..].iter_mut().zip(&self.software) {
            *count = used.count(event);
        }
        let first_kernel_slot = self.first_software_slot + self.software.len();
        let kernel_fault =
            self.kernel_reads.as_ref().and_then(|reads| reads.complete(sample, first_kernel_slot));
        if let Some(fault) = self.reads.as_ref().and_then(|reads| reads.complete(sample, 0)).or(kernel_fault)
        {
            sample.condition = fault;
        } else if sample.estimated | sample.missing != 0 {
            sample.condition = Condition::Multiplexed;
        } else if sample.condition == Condition::CLEAN && used.count(Software::ContextSwitches) > 0 {
            sample.condition = Condition::SWITCHED;
        }
    }
}

// Inlined, these would make their caller save and restore registers while the counters are counting.
impl SyscallReadings for SystemCalls {
    #[inline(never)]
    fn before(&mut self) {
        self.uncore.iter_mut().for_each(uncore::Meter::start);
        if let Some(energy) = &mut self.energy {
            energy.start();
        }
        if self.reads_usage {
            self.kernel_reads.iter_mut().for_each(Reads::start);
            self.usage[0] = self.read_usage();
        }
        self.reads.iter_mut().for_each(Reads::start);
        self.clock.iter_mut().for_each(|clock| clock[0] = tsc::now());
    }

    #[inline(never)]
    fn after(&mut self) {
        self.clock.iter_mut().for_each(|clock| clock[1] = tsc::now());
        self.reads.iter_mut().for_each(Reads::end);
        if self.reads_usage {
            self.usage[1] = self.read_usage();
            self.cpu = sched_getcpu().ok();
            self.kernel_reads.iter_mut().for_each(Reads::end);
        }
        if let Some(energy) = &mut self.energy {
            energy.end();
        }
        self.uncore.iter_mut().for_each(uncore::Meter::end);
    }
}
