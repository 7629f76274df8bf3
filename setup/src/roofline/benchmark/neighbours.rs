//! Work on other CPUs, which slows a measurement without ever interrupting it.

use std::collections::BTreeMap;

use procfs::{CurrentSI, KernelStats};
use rawpmc_linux::topology::{Place, Topology};
use rawpmc_model::{Code, CpuList, Reason};

use crate::roofline::roof::{Level, Roof};

/// Below this load, in CPUs, the best of many trials finds a quiet moment.
const BUSY: f64 = 0.5;

/// For each online CPU, the ticks for which it has been busy and idle.
pub(super) struct Ticks(BTreeMap<usize, [u64; 2]>);

impl Ticks {
    pub(super) fn now() -> Self {
        let all = KernelStats::current().map_or(Vec::new(), |statistics| statistics.cpu_time);
        let ticks = all.iter().map(|it| {
            let busy = it.user + it.nice + it.system + it.irq.unwrap_or(0) + it.softirq.unwrap_or(0);
            [busy, it.idle + it.iowait.unwrap_or(0)]
        });
        Self(Topology::HERE.online().unwrap_or_default().iter().zip(ticks).collect())
    }

    /// The load since then on the other CPUs in the packages of `cpus`.
    pub(super) fn load_beside(&self, cpus: &CpuList) -> Load {
        let (now, places) = (Self::now(), Topology::HERE.places());
        let load = |cpu| {
            let (before, after) = self.0.get(&cpu).zip(now.0.get(&cpu))?;
            let [busy, idle] = [0, 1].map(|at| after[at].saturating_sub(before[at]) as f64);
            Some(busy / (busy + idle).max(1.0))
        };
        let (ours, others): (Vec<Place>, Vec<Place>) =
            places.iter().partition(|place| cpus.contains(place.cpu));
        let mut sum = Load::default();
        for other in others {
            let mut in_package = ours.iter().filter(|our| our.package == other.package).peekable();
            let Some(load) = in_package.peek().and_then(|_| load(other.cpu)) else { continue };
            sum.package += load;
            sum.package_cpus += 1;
            if in_package.any(|our| (our.die, our.core) == (other.die, other.core)) {
                sum.busiest_sibling = sum.busiest_sibling.max(load);
            }
        }
        sum
    }
}

/// How many CPUs were busy on average.
#[derive(Default)]
pub(super) struct Load {
    package: f64,
    /// How many CPUs `package` is the sum of.
    package_cpus: u32,
    busiest_sibling: f64,
}

impl Load {
    /// Why the ceiling of `roof` may be too low under this load.
    pub(super) fn disturbance(&self, roof: Roof) -> Option<Reason> {
        let is_shared = roof.level() > Some(Level::Cache(2));
        // A package lowers its clock rate as more of its cores work.
        let is_crowded = self.package >= BUSY * f64::from(self.package_cpus.max(1));
        let cause = if self.busiest_sibling >= BUSY {
            "another task kept an SMT sibling busy"
        } else if is_crowded || is_shared && self.package >= BUSY {
            "other tasks kept other CPUs of the package busy"
        } else {
            return None;
        };
        Some(Code::SharedCpu.because(cause))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::roofline::roof::Precision;

    #[test]
    fn a_load_disturbs_only_what_it_shares() {
        let disturbed = |package, busiest_sibling| {
            let load = Load { package, package_cpus: 15, busiest_sibling };
            [Roof::Peak(Precision::Double), Roof::Bandwidth(Level::Cache(2)), Roof::Bandwidth(Level::Dram)]
                .map(|roof| load.disturbance(roof).is_some())
        };
        assert_eq!(disturbed(0.1, 0.1), [false; 3]);
        assert_eq!(disturbed(1.0, 0.0), [false, false, true]);
        assert_eq!([disturbed(1.0, 1.0), disturbed(12.0, 0.0)], [[true; 3]; 2]);
    }
}
