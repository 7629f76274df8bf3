//! The perf events that write a CPU's log of context switches, in the form that [`SwitchLog`] reads.

use std::fs::File;
use std::io;

use perf_event_open_sys::bindings as abi;
use rawpmc_linux::sys::perf;
use rawpmc_read::switch_log::SwitchLog;

/// A sample needs one user register to show whether the task has a user mode. The code segment's
/// selector gives nothing away.
const CODE_SEGMENT: u64 = 1 << 10;

/// The events that write a log. Dropping this stops them, whoever has the log mapped.
pub(crate) struct Writer {
    /// What a reader maps.
    pub(crate) switches: File,
    _migrations: File,
    /// The first mapping fixes the size of the ring, and makes it overwrite its oldest records.
    _log: SwitchLog,
}

impl Writer {
    /// Starts a log of `cpu`, which takes the privilege to count a whole CPU.
    pub(crate) fn open(cpu: i32) -> io::Result<Self> {
        let every = |config: u32, fields: u32| {
            let mut attr = abi::perf_event_attr {
                type_: abi::PERF_TYPE_SOFTWARE,
                config: config.into(),
                sample_type: fields.into(),
                ..Default::default()
            };
            attr.sample_period = 1;
            attr.set_write_backward(1);
            attr
        };
        let fields = abi::PERF_SAMPLE_TID | abi::PERF_SAMPLE_TIME | abi::PERF_SAMPLE_REGS_USER;
        let mut attr = every(abi::PERF_COUNT_SW_CONTEXT_SWITCHES, fields);
        attr.sample_regs_user = CODE_SEGMENT;
        attr.set_task(1);
        let switches = perf::open(&mut attr, -1, cpu, None)?;
        let log = SwitchLog::map(&switches)?;
        let mut attr = every(abi::PERF_COUNT_SW_CPU_MIGRATIONS, abi::PERF_SAMPLE_TID);
        let migrations = perf::open(&mut attr, -1, cpu, None)?;
        perf::share_ring(&migrations, &switches)?;
        Ok(Self { switches, _migrations: migrations, _log: log })
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        let _ = perf::disable(&self.switches);
    }
}
