//! The machine under test, lent to one test at a time and put back afterwards.

use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{env, fs};

use vpmu_model::Encoding;

use crate::command::{Run, rawpmc};

/// The user and group with no privilege.
pub const NOBODY: u32 = 65534;

/// The right to change the machine. Dropping it resets every CPU and undoes each [`set`](Self::set).
pub struct Machine {
    settings: Vec<(String, String)>,
    _turn: MutexGuard<'static, ()>,
}

impl Machine {
    /// Waits for the machine.
    pub fn take() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        assert!(
            env::var_os("RAWPMC_HARDWARE_TESTS").is_some(),
            "this test changes MSRs and kernel settings: run it through tests/hardware/run"
        );
        Self { settings: Vec::new(), _turn: TURN.lock().unwrap_or_else(PoisonError::into_inner) }
    }

    /// The emulator's profile; `None` on real silicon, where counts follow no exact rule.
    pub fn profile(&self) -> Option<String> {
        env::var("VPMU_CPU").ok()
    }

    /// Whether the processor is Intel's.
    pub fn is_intel(&self) -> bool {
        fs::read_to_string("/proc/cpuinfo").expect("/proc is mounted").contains("GenuineIntel")
    }

    /// One CPU of each kind of core, never CPU 0.
    pub fn cpu_of_each_kind(&self) -> Vec<usize> {
        let atoms = fs::read_to_string("/sys/bus/event_source/devices/cpu_atom/cpus").unwrap_or_default();
        let last_atom = atoms.trim().rsplit([',', '-']).next().and_then(|cpu| cpu.parse().ok());
        [1].into_iter().chain(last_atom).collect()
    }

    /// Writes a file of `/proc/sys` or `/sys`.
    pub fn set(&mut self, path: &str, value: &str) {
        let before = fs::read_to_string(path).unwrap_or_else(|cause| panic!("{path}: {cause}"));
        fs::write(path, value).unwrap_or_else(|cause| panic!("{path}: {cause}"));
        self.settings.push((path.into(), before));
    }

    /// Sets `perf_event_paranoid`.
    pub fn set_paranoid(&mut self, level: i32) {
        self.set("/proc/sys/kernel/perf_event_paranoid", &level.to_string());
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        let _ = rawpmc("reset --force").output();
        for (path, value) in self.settings.iter().rev() {
            let _ = fs::write(path, value);
        }
    }
}

/// What the emulator adds per instruction for a selector and its second register.
pub fn signature(config: u64, extra: u64) -> u64 {
    Encoding { companion: extra, ..Encoding::from_select(config) }.signature()
}

/// Reads a register with `msr-tools`, which share no code with the product.
pub fn rdmsr(cpu: usize, address: u32) -> u64 {
    let text = Command::new("rdmsr").args([format!("-p{cpu}"), address.to_string()]).succeeds().stdout;
    u64::from_str_radix(text.trim(), 16).expect("rdmsr prints hex")
}

/// Writes a register with `msr-tools`.
pub fn wrmsr(cpu: usize, address: u32, value: u64) {
    Command::new("wrmsr").args([format!("-p{cpu}"), address.to_string(), value.to_string()]).succeeds();
}
