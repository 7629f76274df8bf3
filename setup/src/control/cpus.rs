//! The argument of `-c`.

use std::str::FromStr;

use rawpmc_model::{CpuList, Error};

use super::Result;
use crate::machine::{Machine, kernel};

/// The default is not CPU 0, which takes more than its share of interrupts and housekeeping.
pub(crate) const DEFAULT_CPU: usize = 1;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Cpus {
    All,
    These(CpuList),
}

impl Cpus {
    /// Lists the CPUs. `all` means those that are online and in this process's cpuset.
    pub(crate) fn resolve(&self, machine: &dyn Machine) -> Result<CpuList> {
        if let Some(cpus) = self.listed() {
            return Ok(cpus.clone());
        }
        let view = kernel::view(machine);
        Ok(kernel::online_cpus(machine)?
            .iter()
            .filter(|&cpu| machine.processor(cpu, &view).is_ok())
            .collect())
    }

    pub(crate) fn listed(&self) -> Option<&CpuList> {
        match self {
            Self::All => None,
            Self::These(cpus) => Some(cpus),
        }
    }
}

impl Default for Cpus {
    fn default() -> Self {
        Self::These(CpuList::of(DEFAULT_CPU))
    }
}

impl FromStr for Cpus {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.trim().eq_ignore_ascii_case("all") {
            return Ok(Self::All);
        }
        match text.parse::<CpuList>()? {
            cpus if cpus.is_empty() => {
                Err(Error::invalid("the list of CPUs is empty").with_cure("1, 0,2-5 or all"))
            }
            cpus => Ok(Self::These(cpus)),
        }
    }
}
