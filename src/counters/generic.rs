//! Events that are given as `perf_event_open` takes them, and so mean what they mean to the kernel.

use nix::errno::Errno;
use perf_event_open_sys::bindings as abi;

use super::opening::Opener;
use super::{Counters, Target};
use crate::cpu_list::CpuList;
use crate::error::{Error, Result};
use crate::event::{self, Encoding, Ring, Selection, Software, Source};
use crate::options::Options;
use crate::perf::{Choice, Event, Scope, no_pmu};
use crate::processor::{CoreGroup, core_groups};
use crate::report::Backend;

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
            Some(Ring::All) => ":uk",
        };
        let hardware =
            HARDWARE_NAMES.into_iter().zip(0..).find(|&(_, id)| self.is(abi::PERF_TYPE_HARDWARE, id));
        match hardware.map(|(name, _)| name).or(self.software().map(Software::name)) {
            Some(name) => format!("{name}{suffix}"),
            None => format!("type={},config={:#x}{suffix}", self.perf_type, self.config),
        }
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

    fn event(&self, ring: Ring) -> event::Event {
        // These happen in the kernel, so in user mode alone they would be a false 0.
        let is_of_kernel = self.perf_type == abi::PERF_TYPE_TRACEPOINT
            || [abi::PERF_COUNT_SW_CPU_MIGRATIONS, abi::PERF_COUNT_SW_CGROUP_SWITCHES]
                .into_iter()
                .any(|id| self.is(abi::PERF_TYPE_SOFTWARE, id));
        let ring = self.ring.unwrap_or(if is_of_kernel { Ring::All } else { ring });
        let (name, encoding) = (self.name(), Encoding { config: self.config, extra: None });
        let other = || event::Event::new(&name, &name, ring, Source::Hardware(encoding));
        self.software().map_or_else(other, Software::event)
    }

    /// On a hybrid, a generic event goes to one kind of core, which the upper half of its config names.
    /// So it is opened for each kind that has it.
    fn open(&self, event: &event::Event, scope: Scope, groups: &[CoreGroup]) -> Result<Event> {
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
                Ok(Event { is_partial: is_of_cores && files.len() < groups.len(), files, scope })
            }
            errno => Err(scope.refusal(errno, event)),
        }
    }
}

impl Counters {
    /// Opens those of `events` that the kernel offers. The others are absent.
    #[doc(hidden)]
    pub fn of_generic(events: &[GenericEvent], options: &Options, target: Target) -> Result<Self> {
        let ring = options.ring.unwrap_or_default();
        let mut selection = Selection::default();
        for event in events.iter().map(|generic| generic.event(ring)) {
            if !selection.events.contains(&event) {
                selection.events.push(event);
            }
        }
        let groups = core_groups();
        let no_counters = match options.backend {
            Some(Backend::Raw) => return Err(super::raw_follows_no_thread()),
            Some(Backend::Clock) => Some(super::clock_has_no_counters()),
            _ => None,
        };
        let choice = Choice { selection, ring, ..Choice::without_counters(&Options::default(), &no_pmu())? };
        let open = |event: &event::Event, scope| match events.iter().find(|it| it.name() == event.name) {
            Some(generic) if event.is_hardware() => match &no_counters {
                Some(refusal) => Err(Error::clone(refusal)),
                None if groups.is_empty() && generic.perf_type == abi::PERF_TYPE_HARDWARE => Err(no_pmu()),
                None => generic.open(event, scope, &groups),
            },
            _ => Event::open(&choice, event, scope),
        };
        let is_basic =
            |event: &event::Event| ["instructions", "cycles", "ref-cycles"].contains(&&*event.name);
        // `PerfEvent.hpp` nearly fills the counters, and may add events later.
        let is_crowded = target == Target::ThreadAndChildren;
        Opener { choice: &choice, open: &open, is_basic: &is_basic, is_crowded }.open_for(target)
    }
}
