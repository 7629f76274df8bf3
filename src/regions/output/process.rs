//! What `/proc` says of this process and its ancestors.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, SystemTime};

use nix::sys::signal::Signal;
use nix::time::ClockId;

/// Fields of `stat`, as `proc(5)` numbers them.
const PARENT: usize = 4;
const GROUP: usize = 5;
const FLAGS: usize = 9;
const START_TIME: usize = 22;
const IGNORED_SIGNALS: usize = 33;
/// From `linux/sched.h`: the process has forked, and has not called `exec` since.
const PF_FORKNOEXEC: u64 = 0x40;
/// The unit of `START_TIME`, which is fixed on x86.
const TICK: Duration = Duration::from_millis(10);

pub(super) struct Process {
    /// The fields of `/proc/PID/stat`, from the third on.
    stat: Vec<u64>,
    /// Its environment as it was at `exec`. It is empty if it may not be read.
    environment: Vec<u8>,
}

impl Process {
    pub fn this() -> Option<Self> {
        Self::read("self")
    }

    pub fn parent(&self) -> Option<Self> {
        Self::read(self.field(PARENT))
    }

    fn read(id: impl std::fmt::Display) -> Option<Self> {
        let stat = fs::read(format!("/proc/{id}/stat")).ok()?;
        // The second field is the program's name, which is in brackets and may hold any byte.
        let fields = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?.split_whitespace();
        Some(Self {
            stat: fields.map(|field| field.parse().unwrap_or(0)).collect(),
            environment: fs::read(format!("/proc/{id}/environ")).unwrap_or_default(),
        })
    }

    fn field(&self, number: usize) -> u64 {
        self.stat.get(number - 3).copied().unwrap_or(0)
    }

    pub fn is_forked(&self) -> bool {
        self.field(FLAGS) & PF_FORKNOEXEC != 0
    }

    /// Whether it is an interactive shell, which started `child` as a job of its own.
    pub fn controls_job_of(&self, child: &Self) -> bool {
        let ignores_stop = self.field(IGNORED_SIGNALS) >> (Signal::SIGTSTP as u32 - 1) & 1 == 1;
        ignores_stop && self.field(GROUP) != child.field(GROUP)
    }

    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        let mut entries = self.environment.split(|&byte| byte == 0);
        entries
            .find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))
            .map(OsStr::from_bytes)
    }

    /// The end of the tick in which it started.
    pub fn started_by(&self) -> Option<SystemTime> {
        let since_boot =
            Duration::from_millis((self.field(START_TIME) + 1) * u64::try_from(TICK.as_millis()).ok()?);
        // In this order, a delay between the two clocks can only make the result earlier.
        let (now, uptime) = (SystemTime::now(), ClockId::CLOCK_BOOTTIME.now().ok()?);
        now.checked_sub(uptime.into())?.checked_add(since_boot)
    }
}
