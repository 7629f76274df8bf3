//! The machine's CPUs: which are online, where each one sits, and which kinds of core there are.

use std::fs;
use std::io;
use std::path::Path;
use std::str::FromStr;

use rawpmc_model::processor::KernelView;
use rawpmc_model::{CpuList, Error, Result};

/// The directory in which the kernel describes the CPUs.
pub const CPUS: &str = "/sys/devices/system/cpu";

/// Where an online CPU sits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// The CPU's number.
    pub cpu: usize,
    /// Its socket.
    pub package: usize,
    /// Its die.
    pub die: usize,
    /// Its core. The number is unique within the die, and on most machines within the socket.
    pub core: usize,
}

/// The topology of the machine whose sysfs the function reads. Tests give it the files of a model.
///
/// Nothing is cached, because CPUs go offline and come back while a program runs.
#[derive(Clone, Copy)]
pub struct Topology<'a>(pub &'a dyn Fn(&Path) -> io::Result<String>);

impl Topology<'_> {
    /// The machine that this process runs on.
    pub const HERE: Self = Self(&|path| fs::read_to_string(path));

    /// The CPUs that are online.
    pub fn online(self) -> Result<CpuList> {
        let path = Path::new(CPUS).join("online");
        self.0(&path).map_err(|cause| Error::io(format_args!("read {}", path.display()), cause))?.parse()
    }

    /// Whether `cpu` exists, online or not. A CPU that is offline still has the file that brings it back.
    pub fn is_present(self, cpu: usize) -> Result<bool> {
        Ok(self.online()?.contains(cpu) || self.value::<u8>(&format!("cpu{cpu}/online")).is_some())
    }

    /// The place of each online CPU, lowest first. A machine without sysfs is taken to have only CPU 0.
    pub fn places(self) -> Vec<Place> {
        let place = |cpu| {
            let id = |name| self.value(&format!("cpu{cpu}/topology/{name}_id")).unwrap_or(0);
            Place { cpu, package: id("physical_package"), die: id("die"), core: id("core") }
        };
        self.online().unwrap_or_else(|_| CpuList::of(0)).iter().map(place).collect()
    }

    /// The other online threads of the core that `cpu` is on.
    pub fn siblings(self, cpu: usize) -> CpuList {
        let threads = self.value::<CpuList>(&format!("cpu{cpu}/topology/thread_siblings_list"));
        threads.unwrap_or_default().iter().filter(|&thread| thread != cpu).collect()
    }

    /// Whether some core has a second thread online.
    pub fn is_smt_active(self) -> Option<bool> {
        self.value("smt/active").map(|active: u8| active == 1)
    }

    /// The kinds of core, each with the PMU that the kernel has for it.
    pub fn pmus(self) -> KernelView {
        KernelView::read(&|path| self.0(path).ok())
    }

    fn value<T: FromStr>(self, file: &str) -> Option<T> {
        self.0(&Path::new(CPUS).join(file)).ok()?.trim().parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn two_threads_and_one_offline(path: &Path) -> io::Result<String> {
        match path.strip_prefix(CPUS).unwrap().to_str().unwrap() {
            "online" | "cpu1/topology/thread_siblings_list" => Ok("0-1\n".into()),
            "cpu1/topology/physical_package_id" => Ok("3\n".into()),
            "cpu2/online" => Ok("0\n".into()),
            _ => Err(io::ErrorKind::NotFound.into()),
        }
    }

    #[test]
    fn an_offline_cpu_is_present_and_has_no_place() {
        let topology = Topology(&two_threads_and_one_offline);
        assert_eq!([1, 2, 3].map(|cpu| topology.is_present(cpu).unwrap()), [true, true, false]);
        assert_eq!(topology.places()[1..], [Place { cpu: 1, package: 3, die: 0, core: 0 }]);
        assert_eq!(topology.siblings(1), CpuList::of(0));
    }

    #[test]
    fn without_sysfs_the_online_cpus_are_an_error_and_only_cpu_0_has_a_place() {
        let topology = Topology(&|_| Err(io::ErrorKind::NotFound.into()));
        assert!(topology.online().is_err());
        assert_eq!(topology.places(), [Place { cpu: 0, package: 0, die: 0, core: 0 }]);
    }
}
