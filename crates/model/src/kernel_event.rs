//! The events that Linux counts with no counter of the PMU, beyond the three that every task's account has.

use serde::{Deserialize, Serialize};

/// An event of perf's that takes no counter. What tells one tracepoint, breakpoint or register from another is in
/// the event's name, so that a record keeps one number for each event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum KernelEvent {
    /// Nanoseconds by the CPU's clock.
    CpuClock,
    /// The page faults of one ring.
    PageFaults,
    /// The context switches of one ring.
    ContextSwitches,
    /// Moves to another CPU.
    CpuMigrations,
    /// Page faults that read no disk.
    MinorFaults,
    /// Page faults that did.
    MajorFaults,
    /// Unaligned accesses that the kernel mended.
    AlignmentFaults,
    /// Instructions that the kernel emulated.
    EmulationFaults,
    /// It counts nothing.
    Dummy,
    /// It counts nothing, and carries the output of BPF programs.
    BpfOutput,
    /// Context switches to a task of another control group.
    CgroupSwitches,
    /// `sched:sched_switch`.
    Tracepoint,
    /// `mem:0x1000/8:w`.
    Breakpoint,
    /// `msr/aperf/`: a free-running register, read at each context switch.
    Register,
    /// Nanoseconds of wall time.
    DurationTime,
    /// Nanoseconds in user mode.
    UserTime,
    /// Nanoseconds in the kernel.
    SystemTime,
}

impl KernelEvent {
    /// Those that have one name, with that name as perf spells it, and their label.
    pub const NAMED: [(Self, &str, &str); 12] = [
        (Self::CpuClock, "cpu-clock", "CPU Clock (ns)"),
        (Self::CpuMigrations, "cpu-migrations", "CPU Migrations"),
        (Self::MinorFaults, "minor-faults", "Minor Page Faults"),
        (Self::MajorFaults, "major-faults", "Major Page Faults"),
        (Self::AlignmentFaults, "alignment-faults", "Alignment Faults"),
        (Self::EmulationFaults, "emulation-faults", "Emulation Faults"),
        (Self::Dummy, "dummy", "Dummy Event"),
        (Self::BpfOutput, "bpf-output", "BPF Output"),
        (Self::CgroupSwitches, "cgroup-switches", "Control Group Switches"),
        (Self::DurationTime, "duration_time", "Duration (ns)"),
        (Self::UserTime, "user_time", "User Time (ns)"),
        (Self::SystemTime, "system_time", "System Time (ns)"),
    ];

    /// Whether it is one of the times that perf works out itself, and opens nothing for.
    pub fn is_time(self) -> bool {
        matches!(self, Self::DurationTime | Self::UserTime | Self::SystemTime)
    }

    /// Whether both rings cause it, so that user mode alone has a part of its count.
    pub fn has_user_part(self) -> bool {
        matches!(
            self,
            Self::PageFaults
                | Self::MinorFaults
                | Self::MajorFaults
                | Self::AlignmentFaults
                | Self::EmulationFaults
                | Self::Breakpoint
        )
    }
}

/// The accesses that `mem:ADDRESS[/LENGTH][:ACCESS]` counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Breakpoint {
    /// The first byte that is watched.
    pub address: u64,
    /// How many bytes are.
    pub length: u64,
    /// Linux's `HW_BREAKPOINT_R`, `_W` and `_X`.
    pub access: u32,
}

impl Breakpoint {
    const READ: u32 = 1;
    const WRITE: u32 = 2;
    const EXECUTE: u32 = 4;

    /// The breakpoint that `text` starts with, and the suffixes after it. The defaults are perf's.
    pub fn parse(text: &str) -> Option<(Self, &str)> {
        let number = |text: &str| match text.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16).ok(),
            None => text.parse().ok(),
        };
        let text = text.strip_prefix("mem:")?;
        let (place, rest) = text.split_once(':').unwrap_or((text, ""));
        let (letters, after) = rest.split_once(':').unwrap_or((rest, ""));
        let bit = |letter| match letter {
            'r' => Some(Self::READ),
            'w' => Some(Self::WRITE),
            'x' => Some(Self::EXECUTE),
            _ => None,
        };
        let (access, suffixes) = match letters.chars().try_fold(0, |all, letter| Some(all | bit(letter)?)) {
            Some(access @ 1..) => (access, after),
            _ => (Self::READ | Self::WRITE, rest),
        };
        let (address, length) = match place.split_once('/') {
            Some((address, length)) => (address, number(length)?),
            None => (place, if access == Self::EXECUTE { 8 } else { 4 }),
        };
        Some((Self { address: number(address)?, length, access }, suffixes))
    }
}
