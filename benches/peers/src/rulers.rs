//! Descriptors that give a running total for everything on one CPU, in both rings.

use std::fs::{self, File};
use std::io::{Seek, SeekFrom};
use std::os::fd::{FromRawFd, IntoRawFd, OwnedFd};

use anyhow::{Context, Result};
use perf_event::Builder;
use perf_event::events::{Event, Hardware, Tracepoint};

/// The CPU on which every contender runs.
pub const CPU: usize = 1;

const APERF: u64 = 0xe8;
const INTEL_FIXED_CTR0: u64 = 0x309;
const AMD_PERF_CTR0: u64 = 0xc001_0201;

/// Core cycles, from a register that no contender programs.
pub fn cycles() -> Result<OwnedFd> {
    register(APERF)
}

/// Instructions, from the first counter of `rawpmc setup --ring all`.
pub fn raw_instructions(is_intel: bool) -> Result<OwnedFd> {
    register(if is_intel { INTEL_FIXED_CTR0 } else { AMD_PERF_CTR0 })
}

/// Instructions, on a counter that perf must have to spare.
pub fn perf_instructions() -> Result<OwnedFd> {
    on_cpu(Hardware::INSTRUCTIONS)
}

pub fn system_calls() -> Result<OwnedFd> {
    let id = fs::read_to_string("/sys/kernel/tracing/events/raw_syscalls/sys_enter/id").context("tracefs")?;
    on_cpu(Tracepoint::with_id(id.trim().parse()?))
}

/// The MSR device reads the register at its offset, and does not advance.
fn register(address: u64) -> Result<OwnedFd> {
    let mut device = File::open(format!("/dev/cpu/{CPU}/msr")).context("the msr module")?;
    device.seek(SeekFrom::Start(address))?;
    Ok(device.into())
}

fn on_cpu(event: impl Event) -> Result<OwnedFd> {
    let mut builder = Builder::new(event);
    builder
        .any_pid()
        .one_cpu(CPU)
        .include_kernel()
        .enabled(true)
        .read_format(perf_event::ReadFormat::empty());
    let fd = builder.build()?.into_raw_fd();
    // SAFETY: the counter has given the descriptor up.
    #[allow(unsafe_code)]
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}
