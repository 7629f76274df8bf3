//! What `perf_event_open` is given for the events that take no counter.

use perf_event_open_sys::bindings as abi;
use rawpmc_model::{Breakpoint, Error, KernelEvent, Result};

use super::tracepoints;
use crate::sysfs;

const MSR: &str = "/sys/bus/event_source/devices/msr";

/// The fields of `perf_event_attr` that choose an event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Selector {
    pub perf_type: u32,
    /// `config`, `config1` and `config2`. The last two are a breakpoint's address and length.
    pub config: [u64; 3],
    pub bp_type: u32,
}

impl Selector {
    pub fn new(perf_type: u32, config: u64) -> Self {
        Self { perf_type, config: [config, 0, 0], bp_type: 0 }
    }

    /// That of the event which was asked for as `name`.
    pub fn of(kind: KernelEvent, name: &str) -> Result<Self> {
        let software = |config: u32| Ok(Self::new(abi::PERF_TYPE_SOFTWARE, config.into()));
        match kind {
            KernelEvent::CpuClock => software(abi::PERF_COUNT_SW_CPU_CLOCK),
            KernelEvent::PageFaults => software(abi::PERF_COUNT_SW_PAGE_FAULTS),
            KernelEvent::ContextSwitches => software(abi::PERF_COUNT_SW_CONTEXT_SWITCHES),
            KernelEvent::CpuMigrations => software(abi::PERF_COUNT_SW_CPU_MIGRATIONS),
            KernelEvent::MinorFaults => software(abi::PERF_COUNT_SW_PAGE_FAULTS_MIN),
            KernelEvent::MajorFaults => software(abi::PERF_COUNT_SW_PAGE_FAULTS_MAJ),
            KernelEvent::AlignmentFaults => software(abi::PERF_COUNT_SW_ALIGNMENT_FAULTS),
            KernelEvent::EmulationFaults => software(abi::PERF_COUNT_SW_EMULATION_FAULTS),
            KernelEvent::Dummy => software(abi::PERF_COUNT_SW_DUMMY),
            KernelEvent::BpfOutput => software(abi::PERF_COUNT_SW_BPF_OUTPUT),
            KernelEvent::CgroupSwitches => software(abi::PERF_COUNT_SW_CGROUP_SWITCHES),
            KernelEvent::Tracepoint => Ok(Self::new(abi::PERF_TYPE_TRACEPOINT, tracepoints::id(name)?)),
            KernelEvent::Breakpoint => {
                let (Breakpoint { address, length, access }, _) = Breakpoint::parse(name)
                    .ok_or_else(|| Error::invalid(format!("`{name}` is not a breakpoint")))?;
                Ok(Self {
                    perf_type: abi::PERF_TYPE_BREAKPOINT,
                    config: [0, address, length],
                    bp_type: access,
                })
            }
            KernelEvent::Register => register(name).ok_or_else(|| {
                Error::unavailable(format!("`{name}` cannot be counted: Linux found no such register here"))
                    .with_cure("rawpmc list --uncore msr/")
            }),
            KernelEvent::DurationTime | KernelEvent::UserTime | KernelEvent::SystemTime => Err(
                Error::unavailable(format!("`{name}` is known only of a command that `rawpmc run` starts"))
                    .with_cure("`time`, which every result has, or task-clock"),
            ),
        }
    }
}

/// The selector of `msr/NAME/`, whose file in sysfs says `event=0x01`.
fn register(text: &str) -> Option<Selector> {
    let name = text.split(['/', ',']).nth(1)?;
    let terms: String = sysfs::read(format!("{MSR}/events/{name}"))?;
    let config = u64::from_str_radix(terms.strip_prefix("event=0x")?, 16).ok()?;
    Some(Selector::new(sysfs::read(format!("{MSR}/type"))?, config))
}
