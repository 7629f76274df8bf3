//! The readings that take a system call.
//!
//! The slowest source is read first at the start and last at the end, so that its cost is in no other count.

use nix::sched::sched_getcpu;
use nix::sys::resource::{UsageWho, getrusage};
use rawpmc_linux::energy::Meter;
use rawpmc_model::Software;
use rawpmc_model::report::Backend;
use rawpmc_read::sys::{SyscallReadings, tsc};

use super::backend::Counting;
use super::other_threads::thread_cpu_time;
use super::reads::Reads;
use super::sample::{Condition, Sample};

/// Software events of the calling thread. They come from the kernel's own accounting, which unlike
/// perf is open to every user and sees context switches without the right to count kernel mode.
#[derive(Clone, Copy, Debug, Default)]
struct ThreadUsage {
    cpu_time: u64,
    faults: u64,
    switches: u64,
}

impl ThreadUsage {
    fn read(with_cpu_time: bool) -> Self {
        let mut usage = Self::default();
        if let Ok(thread) = getrusage(UsageWho::RUSAGE_THREAD) {
            usage.faults = (thread.minor_page_faults() + thread.major_page_faults()).cast_unsigned();
            usage.switches =
                (thread.voluntary_context_switches() + thread.involuntary_context_switches()).cast_unsigned();
        }
        // `getrusage` has the CPU time too, but only as of the last timer tick.
        if with_cpu_time && let Some(time) = thread_cpu_time() {
            usage.cpu_time = time;
        }
        usage
    }

    fn of(&self, event: Software) -> u64 {
        match event {
            Software::TaskClock => self.cpu_time,
            Software::PageFaults => self.faults,
            Software::ContextSwitches => self.switches,
        }
    }
}

/// All that one [`Metrics`](super::Metrics) reads by system call.
#[derive(Default)]
pub(crate) struct SystemCalls {
    pub energy: Option<Meter>,
    /// Hardware events that `rdpmc` cannot read. They take the first slots.
    reads: Option<Reads>,
    /// The software events, and the slot of the first.
    software: Vec<Software>,
    first_software_slot: usize,
    reads_usage: bool,
    reads_cpu_time: bool,
    usage: [ThreadUsage; 2],
    /// The CPU at the end of the region.
    pub cpu: Option<usize>,
    /// The time at both ends, by the kernel's clock. It is read only if the CPUs' TSCs are not in step.
    clock: Option<[u64; 2]>,
}

impl SystemCalls {
    pub(super) fn new(reads: Option<Reads>, software: Vec<Software>, counting: &Counting) -> Self {
        let may_migrate = counting.backend != Backend::Raw;
        Self {
            clock: (may_migrate && !tsc::is_synchronized()).then_some([0; 2]),
            reads_usage: !counting.readout.sees_switches() || !software.is_empty(),
            first_software_slot: counting.hardware_slots,
            reads_cpu_time: software.contains(&Software::TaskClock),
            reads,
            software,
            ..Self::default()
        }
    }

    /// Whether there is anything but energy to read.
    #[inline]
    pub(super) fn has_counts(&self) -> bool {
        self.reads_usage || self.clock.is_some()
    }

    /// The time at both ends in ticks, given the routine's readings of the TSC.
    pub(super) fn times(&self, tsc: [u64; 2]) -> [u64; 2] {
        self.clock.unwrap_or(tsc)
    }

    /// Adds these counts to a valid sample, and worsens its condition if they show a disturbance.
    pub(super) fn complete(&self, sample: &mut Sample) {
        let [start, end] = &self.usage;
        for (count, &event) in sample.counts[self.first_software_slot..].iter_mut().zip(&self.software) {
            *count = end.of(event).wrapping_sub(start.of(event));
        }
        if let Some(fault) = self.reads.as_ref().and_then(|reads| reads.complete(sample)) {
            sample.condition = fault;
        } else if sample.estimated | sample.missing != 0 {
            sample.condition = Condition::Multiplexed;
        } else if sample.condition == Condition::CLEAN && start.switches != end.switches {
            sample.condition = Condition::SWITCHED;
        }
    }
}

// Inlined, these would make their caller save and restore registers while the counters are counting.
impl SyscallReadings for SystemCalls {
    #[inline(never)]
    fn before(&mut self) {
        if let Some(energy) = &mut self.energy {
            energy.start();
        }
        if self.reads_usage {
            self.usage[0] = ThreadUsage::read(self.reads_cpu_time);
        }
        self.reads.iter_mut().for_each(Reads::start);
        self.clock.iter_mut().for_each(|clock| clock[0] = tsc::now());
    }

    #[inline(never)]
    fn after(&mut self) {
        self.clock.iter_mut().for_each(|clock| clock[1] = tsc::now());
        self.reads.iter_mut().for_each(Reads::end);
        if self.reads_usage {
            self.usage[1] = ThreadUsage::read(self.reads_cpu_time);
            self.cpu = sched_getcpu().ok();
        }
        if let Some(energy) = &mut self.energy {
            energy.end();
        }
    }
}
