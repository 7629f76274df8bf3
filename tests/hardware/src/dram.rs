//! The emulator's DRAM traffic, as its README gives it.

use std::fmt::Debug;
use std::fs;
use std::time::Duration;

use crate::machine::Machine;

/// The GB/s of the machine under test.
#[derive(Clone, Debug)]
pub struct Dram {
    /// For each socket, what it reads and what it writes.
    pub sockets: Vec<[f64; 2]>,
    /// Whether its counters tell reads from writes.
    pub has_directions: bool,
}

impl Dram {
    /// `None` on real silicon, and on a profile that has no memory controllers.
    pub fn of(machine: &Machine) -> Option<Self> {
        let profile = machine.profile().filter(|it| ["zen3", "zen4", "alder-lake"].contains(&&it[..]))?;
        let cpus = fs::read_to_string("/proc/cpuinfo").expect("/proc is mounted");
        let sockets = if cpus.contains("physical id\t: 1") { 2 } else { 1 };
        let sockets = [[1.92, 0.768], [4.48, 1.792]][..sockets].into();
        Some(Self { sockets, has_directions: profile != "zen3" })
    }

    /// Reads and writes of all sockets together.
    pub fn gb_per_s(&self) -> f64 {
        self.sockets.iter().flatten().sum()
    }
}

/// Requires that each figure of one `attempt` is within 1 % of what it should be. An attempt measures for the time
/// that it is given. Each of its entries is a name, the figure and that value.
///
/// Boxes are read in turn, and a busy host may hold the emulator up between two of them. So each further attempt is
/// longer. A box that is missed or counted twice spoils them all.
#[track_caller]
pub fn assert_within_one_percent<N: Debug>(mut attempt: impl FnMut(Duration) -> Vec<(N, f64, f64)>) {
    let mut failed = Vec::new();
    for milliseconds in [500, 2000, 8000, 32_000] {
        let figures = attempt(Duration::from_millis(milliseconds));
        assert!(!figures.is_empty(), "the attempt has no figures");
        if figures.iter().all(|(_, figure, expected)| (figure / expected - 1.0).abs() <= 0.01) {
            return println!("in {milliseconds} ms: {figures:?}, after {failed:?}");
        }
        failed.push(figures);
    }
    panic!("{failed:?}");
}
