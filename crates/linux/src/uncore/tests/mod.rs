//! Servers that the emulator cannot model, as sysfs trees with the files that Linux's drivers make.

mod events;
mod memory;
mod totals;
mod vendor;

use std::fs;

use rawpmc_model::events::processor_named;
use rawpmc_model::processor::Identity;
use rawpmc_model::uncore::{Plan, split};
use rawpmc_model::{Absent, Reason, Request, Result};
use tempfile::TempDir;

use super::Pmus;

const SERVER_FORMAT: &[(&str, &str)] =
    &[("event", "config:0-7"), ("umask", "config:8-15"), ("edge", "config:18"), ("thresh", "config:24-31")];

struct Machine {
    root: TempDir,
    identity: Identity,
    is_guest: bool,
    next_type: u32,
}

impl Machine {
    /// A machine with no PMU yet, whose sockets have `cpus` CPUs each.
    fn new(model: &str, sockets: usize, cpus: usize) -> Self {
        let identity = processor_named(model, &[]).unwrap().identity;
        let machine = Self { root: TempDir::new().unwrap(), identity, is_guest: false, next_type: 10 };
        machine.write("sys/devices/system/cpu/online", &format!("0-{}\n", sockets * cpus - 1));
        for cpu in 0..sockets * cpus {
            let file = format!("sys/devices/system/cpu/cpu{cpu}/topology/physical_package_id");
            machine.write(&file, &format!("{}\n", cpu / cpus));
        }
        machine
    }

    /// Two sockets with `boxes` memory controllers. Their types run from 10.
    fn xeon(model: &str, boxes: usize) -> Self {
        let mut machine = Self::new(model, 2, 18);
        (0..boxes).for_each(|number| machine.add(&format!("uncore_imc_{number}"), "0,18", SERVER_FORMAT));
        machine
    }

    /// Two sockets with six channels each. Their types run from 10, and the data fabric follows.
    fn genoa(with_umc: bool) -> Self {
        let mut machine = Self::new("AuthenticAMD-25-11", 2, 8);
        for number in (0..12).filter(|_| with_umc) {
            let format = [("event", "config:0-7"), ("rdwrmask", "config:8-9")];
            machine.add(&format!("amd_umc_{number}"), if number < 6 { "0" } else { "8" }, &format);
        }
        machine.add("amd_df", "0,8", &[("event", "config:0-7,32-37"), ("umask", "config:8-15,24-27")]);
        machine.add("amd_l3", "0,4,8,12", &[("event", "config:0-7"), ("umask", "config:8-15")]);
        machine
    }

    fn add(&mut self, pmu: &str, cpumask: &str, format: &[(&str, &str)]) {
        self.set(pmu, "type", &format!("{}\n", self.next_type));
        self.set(pmu, "cpumask", &format!("{cpumask}\n"));
        format.iter().for_each(|(term, bits)| self.set(pmu, &format!("format/{term}"), &format!("{bits}\n")));
        self.next_type += 1;
    }

    fn set(&self, pmu: &str, file: &str, text: &str) {
        self.write(&format!("sys/bus/event_source/devices/{pmu}/{file}"), text);
    }

    fn write(&self, file: &str, text: &str) {
        let path = self.root.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn plan(&self, request: &Request) -> Result<Plan> {
        let pmus = Pmus::under(self.root.path(), self.identity.vendor, self.is_guest);
        pmus.plan(&split(&self.identity, request, true)?.1)
    }

    fn events(&self, events: &str) -> Result<Plan> {
        self.plan(&Request { events: vec![events.into()], ..Request::default() })
    }

    fn memory(&self) -> Plan {
        self.plan(&Request { groups: vec!["Memory".into()], ..Request::default() }).unwrap()
    }
}

/// The type, config and CPU of each counter of a figure, sorted.
fn counters(plan: &Plan, name: &str) -> Vec<(u32, u64, usize)> {
    let figure = plan.figures.iter().find(|figure| figure.name == name).unwrap_or_else(|| panic!("{plan:?}"));
    let all = figure.counters.iter().map(|counter| counter.attributes);
    let mut all = Vec::from_iter(all.map(|it| (it.perf_type, it.config[0], it.cpu)));
    all.sort_unstable();
    all
}

/// Every combination, in the order of [`counters`].
fn each(types: std::ops::Range<u32>, configs: &[u64], cpus: &[usize]) -> Vec<(u32, u64, usize)> {
    let of_type = |ty| configs.iter().flat_map(move |&config| cpus.iter().map(move |&cpu| (ty, config, cpu)));
    types.flat_map(of_type).collect()
}

fn why_absent(plan: &Plan, name: &str) -> Reason {
    Absent::find(&plan.selection.absent, name).unwrap_or_else(|| panic!("{plan:?}")).reason.clone()
}
