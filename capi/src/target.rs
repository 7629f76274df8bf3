//! The fields of `rawpmc_options` that say whose work is counted.

use std::ffi::{c_long, c_uint};

use rawpmc_linux::counters::{Target, Targets};

use crate::boundary::{Failure, Result, Text};

/// `rawpmc_target`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Thread,
    ThreadAndChildren,
    ThreadOnCpu,
    Process,
    OtherThread,
    Cpus,
}

/// This is indexed by the values of `rawpmc_target`.
pub const KINDS: [Kind; 6] =
    [Kind::Thread, Kind::ThreadAndChildren, Kind::ThreadOnCpu, Kind::Process, Kind::OtherThread, Kind::Cpus];

/// Three successive fields of `rawpmc_options`.
#[derive(Default)]
#[repr(C)]
pub struct Whose {
    id: c_long,
    cpus: Text,
    cgroup: Text,
}

impl Whose {
    /// `None` is the calling thread. A field that the target does not use is an error, or the caller would take
    /// one thread's counts for another's.
    pub fn resolve(&self, kind: Kind, cpu: c_uint) -> Result<Option<Targets>> {
        let unused = |field, cure| {
            Failure::invalid(format!("{field} is set, but nothing uses it\n  try: the target {cure}"))
        };
        if self.id != 0 && ![Kind::Process, Kind::OtherThread].contains(&kind) {
            return Err(unused("`id`", "RAWPMC_PROCESS or RAWPMC_OTHER_THREAD"));
        }
        if !(self.cpus.is_null() && self.cgroup.is_null()) && kind != Kind::Cpus {
            return Err(unused("`cpus` or `cgroup`", "RAWPMC_CPUS"));
        }
        let id = || {
            let id = u32::try_from(self.id).ok().filter(|&id| id > 0);
            id.ok_or_else(|| Failure::invalid(format!("`id` is {}, which is no process or thread", self.id)))
        };
        Ok(match kind {
            Kind::Thread => None,
            Kind::ThreadAndChildren => Some(Target::ThreadAndChildren.into()),
            Kind::ThreadOnCpu => Some(Target::ThreadOnCpu(cpu as usize).into()),
            Kind::Process => Some(Targets::Tasks { processes: vec![id()?], threads: Vec::new() }),
            Kind::OtherThread => Some(Targets::Tasks { processes: Vec::new(), threads: vec![id()?] }),
            Kind::Cpus => {
                let cpus = optional(&self.cpus, "list of CPUs")?.map(str::parse).transpose()?;
                Some(Targets::of_cpus(cpus, optional(&self.cgroup, "cgroup")?)?)
            }
        })
    }
}

fn optional<'a>(text: &'a Text, what: &str) -> Result<Option<&'a str>> {
    (!text.is_null()).then(|| text.get(what)).transpose()
}
