//! What the hardware tests share. They change MSRs and kernel settings, so each is `#[ignore]`d,
//! starts with [`Machine::take`], and runs only through `tests/hardware/run`.

mod command;
mod dram;
mod machine;
mod measuring;
mod user;
mod workload;

pub use command::{Outcome, Run, built, rawpmc};
pub use dram::{Dram, assert_within_one_percent};
pub use machine::{Machine, NOBODY, rdmsr, signature, wrmsr};
pub use measuring::{measure, measure_clean, median_of};
pub use user::{
    Root, as_nobody, in_forked_child, move_thread, move_to, refuse_system_call, switch_perf_events, use_rates,
};
pub use workload::{rdpmc, spin, thousand_nops};

/// Leaves a test that cannot run on this machine, and says so where libtest does not hide it.
#[macro_export]
macro_rules! skip {
    ($($reason:tt)*) => {{
        use std::io::Write;
        let _ = write!(std::io::stdout(), "SKIPPED ({}) ", format_args!($($reason)*));
        return;
    }};
}
