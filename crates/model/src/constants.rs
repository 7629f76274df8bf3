//! The facts about a machine that decide how a metric is computed, and whether it can be.

/// What the formulas' constants stand for. The default is what `--model` assumes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Constants {
    /// Whether cores run a second thread. `None` takes it to be so if the core has one.
    pub smt: Option<bool>,
    /// Whether the firmware describes persistent memory.
    pub has_pmem: bool,
    /// How many CPUs are online.
    pub cpus_online: Option<usize>,
    /// Whether the NMI watchdog has the fixed counter for cycles, which perf then counts on a general one.
    pub has_watchdog: bool,
    /// Whether perf refuses this user the events of kernel mode.
    pub forbids_kernel: bool,
    /// Whether perf refuses this user the events that count the SMT sibling too.
    pub forbids_sibling: bool,
}
