//! Events that are given as `perf_event_open` takes them, and so mean what they mean to the kernel.

use nix::errno::Errno;
use perf_event_open_sys::bindings as abi;
use rawpmc_model::processor::CoreGroup;
use rawpmc_model::report::Backend;
use rawpmc_model::{CpuList, Encoding, Error, Event, Origin, Result, Ring, Selection, Software};

use super::{Counters, Target};
use crate::options::{Options, Where};
use crate::per_process::PerProcess;
use crate::perf::{Choice, OpenEvent, Scope, core_groups, no_pmu};
use crate::source::Opener;

/// perf's names for the configs of `PERF_TYPE_HARDWARE`, from 0.
const HARDWARE_NAMES: [&str; 10] = [
    "cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branches",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend",
    "stalled-cycles-backend",
    "ref-cycles",
];

/// The same for the first byte of a config of `PERF_TYPE_HW_CACHE`,
const CACHE_NAMES: [&str; 7] = ["L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"];
/// and for its second and third.
const OPERATION_NAMES: [[&str; 2]; 3] =
    [["loads", "load-misses"], ["stores", "store-misses"], ["prefetches", "prefetch-misses"]];

/// A type and a config of `perf_event_attr`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GenericEvent {
    /// `PERF_TYPE_HARDWARE` and so on, or the number of a PMU.
    pub perf_type: u32,
    /// Its meaning depends on the type.
    pub config: u64,
    /// `None` is the ring of the whole set.
    pub ring: Option<Ring>,
}

impl GenericEvent {
    /// What its count is got by.
    pub fn name(&self) -> String {
        let suffix = match self.ring {
            None => "",
            Some(Ring::User) => ":u",
            Some(Ring::Kernel) => ":k",
            Some(_) => ":uk",
        };
        let other = || format!("type={},config={:#x}", self.perf_type, self.config);
        self.perfs_name().or(self.software().map(|it| it.name().into())).unwrap_or_else(other) + suffix
    }

    /// The name in perf of an event of the cores.
    fn perfs_name(&self) -> Option<String> {
        match (self.perf_type, self.config.to_le_bytes().map(usize::from)) {
            (abi::PERF_TYPE_HARDWARE, [id, 0, 0, 0, 0, 0, 0, 0]) => Some((*HARDWARE_NAMES.get(id)?).into()),
            (abi::PERF_TYPE_HW_CACHE, [cache, operation, result, 0, 0, 0, 0, 0]) => {
                Some(format!("{}-{}", CACHE_NAMES.get(cache)?, OPERATION_NAMES.get(operation)?.get(result)?))
            }
            (abi::PERF_TYPE_RAW, _) => Some(format!("r{:x}", self.config)),
            _ => None,
        }
    }

    /// Under a hypervisor the kernel takes an event that is filtered out, so the tables are asked, which probe
    /// it. Gives the encoding that was probed.
    fn probed(&self, groups: &[CoreGroup]) -> Result<Option<Encoding>> {
        // The headers open counters for each region, and loading a table takes milliseconds.
        type Finding = (String, Result<Option<Encoding>>);
        static KNOWN: PerProcess<Vec<Finding>> = PerProcess::new(Vec::new());
        let is_probed =
            |group: &&CoreGroup| group.processor.pmu.as_ref().is_some_and(|pmu| pmu.probe.is_some());
        let Some((group, name)) = groups.iter().find(is_probed).zip(self.perfs_name()) else {
            return Ok(None);
        };
        if let Some((_, finding)) = KNOWN.lock().iter().find(|(known, _)| *known == name) {
            return finding.clone();
        }
        let mut options = Options::with_tables();
        options.events.push(name.clone());
        let mut unprobed = group.processor.clone();
        unprobed.pmu.iter_mut().for_each(|pmu| pmu.probe = None);
        let finding = match options.look_up(Where::Core(&group.processor), Ring::User) {
            Ok(selection) => Ok(selection.events.iter().find_map(Event::encoding)),
            Err(filtered) if options.look_up(Where::Core(&unprobed), Ring::User).is_ok() => Err(filtered),
            // The kernel may know more than the tables.
            Err(_) => Ok(None),
        };
        KNOWN.lock().push((name, finding.clone()));
        finding
    }

    fn is(&self, perf_type: u32, config: u32) -> bool {
        (self.perf_type, self.config) == (perf_type, config.into())
    }

    /// These have rules of their own for what an ordinary user may count.
    fn software(&self) -> Option<Software> {
        let ids = [
            abi::PERF_COUNT_SW_TASK_CLOCK,
            abi::PERF_COUNT_SW_PAGE_FAULTS,
            abi::PERF_COUNT_SW_CONTEXT_SWITCHES,
        ];
        let known = Software::ALL.into_iter().zip(ids).find(|&(_, id)| self.is(abi::PERF_TYPE_SOFTWARE, id));
        known.filter(|_| self.ring.is_none()).map(|(software, _)| software)
    }

    fn event(&self, ring: Ring, probed: Option<Encoding>) -> Event {
        // These happen in the kernel, so in user mode alone they would be a false 0.
        let is_of_kernel = self.perf_type == abi::PERF_TYPE_TRACEPOINT
            || [abi::PERF_COUNT_SW_CPU_MIGRATIONS, abi::PERF_COUNT_SW_CGROUP_SWITCHES]
                .into_iter()
                .any(|id| self.is(abi::PERF_TYPE_SOFTWARE, id));
        let ring = self.ring.unwrap_or(if is_of_kernel { Ring::All } else { ring });
        // The encoding is not what is opened. It only finds what a probe has seen of the event.
        let (name, encoding) = (self.name(), probed.unwrap_or(Encoding { config: 0, extra: None }));
        let other = || Event::new(&name, &name, ring, Origin::Hardware(encoding));
        self.software().map_or_else(other, Software::event)
    }

    /// On a hybrid, a generic event goes to one kind of core, which the upper half of its config names.
    /// So it is opened for each kind that has it.
    fn open(&self, event: &Event, scope: Scope, groups: &[CoreGroup]) -> Result<OpenEvent> {
        let is_generic = [abi::PERF_TYPE_HARDWARE, abi::PERF_TYPE_HW_CACHE].contains(&self.perf_type);
        let is_of_cores = is_generic || self.perf_type == abi::PERF_TYPE_RAW;
        let mut configs = vec![self.config];
        if is_generic && groups.len() > 1 && self.config >> abi::PERF_PMU_TYPE_SHIFT == 0 {
            let kinds =
                groups.iter().filter(|it| scope.cpu.is_none_or(|cpu| it.has_any_of(&CpuList::of(cpu))));
            configs =
                kinds.map(|it| self.config | u64::from(it.perf_type) << abi::PERF_PMU_TYPE_SHIFT).collect();
        }
        let (mut files, mut refusal) = (Vec::new(), Errno::ENOENT);
        for config in configs {
            match scope.open_or_share(self.perf_type, config, event.ring) {
                Ok(file) => files.push(file),
                Err(errno) => refusal = errno,
            }
        }
        match refusal {
            Errno::ENOENT if is_of_cores && groups.is_empty() => Err(no_pmu()),
            Errno::ENOENT | Errno::EINVAL if !files.is_empty() => {
                let is_partial = is_of_cores && files.len() < groups.len();
                Ok(OpenEvent { name: event.name.clone(), files, scope, is_partial })
            }
            errno => Err(scope.refusal(errno, event)),
        }
    }
}

impl Counters {
    /// Opens those of `events` that the kernel offers. The others are absent.
    pub fn of_generic(events: &[GenericEvent], options: &Options, target: Target) -> Result<Self> {
        let ring = options.ring.unwrap_or_default();
        let (groups, mut selection) = (core_groups(), Selection::default());
        for event in
            events.iter().map(|generic| generic.event(ring, generic.probed(&groups).unwrap_or_default()))
        {
            if !selection.events.contains(&event) {
                selection.events.push(event);
            }
        }
        let no_counters = match options.backend {
            Some(Backend::Raw) => return Err(super::raw_follows_no_thread()),
            Some(Backend::Clock) => Some(super::clock_has_no_counters()),
            _ => None,
        };
        let choice = Choice { selection, ring, ..Choice::without_counters(&Options::default(), &no_pmu())? };
        let open = |event: &Event, scope| match events.iter().find(|it| it.name() == event.name) {
            Some(generic) if event.is_hardware() => match &no_counters {
                Some(refusal) => Err(Error::clone(refusal)),
                None if groups.is_empty() && generic.perf_type == abi::PERF_TYPE_HARDWARE => Err(no_pmu()),
                None => generic.probed(&groups).and_then(|_| generic.open(event, scope, &groups)),
            },
            _ => OpenEvent::open(&choice, event, scope),
        };
        let is_basic = |event: &Event| ["instructions", "cycles", "ref-cycles"].contains(&&*event.name);
        // `PerfEvent.hpp` nearly fills the counters, and may add events later.
        let is_crowded = target == Target::ThreadAndChildren;
        Self::follow(&target.into(), &Opener { choice: &choice, open: Box::new(open) }, is_basic, is_crowded)
    }
}
