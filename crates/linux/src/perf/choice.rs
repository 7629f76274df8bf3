//! The events to open, resolved for every kind of core that the thread may run on.

use std::collections::BTreeSet;

use rawpmc_model::events::{DEFAULT_EVENTS, branch_events, defaults};
use rawpmc_model::processor::CoreGroup;
use rawpmc_model::{
    Absent, CpuList, Encoding, Error, ErrorKind, Event, Reason, Result, Ring, Selection, Software,
};

use super::cores::core_groups;
use super::format::can_encode;
use super::refusal::no_pmu;
use crate::options::{Options, Where};

/// Resolved events, which can be opened any number of times.
#[derive(Clone, Debug)]
pub struct Choice {
    /// The events that every kind of core has.
    pub selection: Selection,
    /// The ring of events with no suffix.
    pub ring: Ring,
    /// The kinds of core on which the events are opened.
    pub kinds: Vec<KindOfCore>,
    /// Whether the machine has a kind of core on which these events are not counted.
    pub is_partial: bool,
    /// Whether an event that cannot be opened is an error.
    pub insists: bool,
}

/// One kind of core, and how it encodes the events.
#[derive(Clone, Debug)]
pub struct KindOfCore {
    /// Its CPUs and its PMU.
    pub group: CoreGroup,
    selection: Selection,
}

impl Choice {
    /// Resolves `options` for a thread that runs on `cpus`.
    pub fn new(options: &Options, cpus: &CpuList) -> Result<Self> {
        Self::among(&core_groups(), options, cpus)
    }

    /// As [`new`](Self::new), on a machine that has these kinds of core.
    pub fn among(groups: &[CoreGroup], options: &Options, cpus: &CpuList) -> Result<Self> {
        let ring = options.ring.unwrap_or_default();
        let (mut needed, mut optional) = (Vec::new(), Vec::new());
        for group in groups {
            let is_needed = group.has_any_of(cpus);
            let kind = KindOfCore::new(options, ring, group.clone());
            if is_needed { needed.push(kind?) } else { optional.push(kind.ok()) }
        }
        if needed.is_empty() {
            return Self::without_counters(options, &no_pmu());
        }
        let selection = common_selection(&needed, options.insists())?;
        let mut is_partial = false;
        for kind in optional {
            match kind {
                Some(kind) if kind.selection.includes(&selection) => needed.push(kind),
                _ => is_partial = true,
            }
        }
        Ok(Self { selection, ring, kinds: needed, is_partial, insists: options.insists() })
    }

    /// Only the software events of `options`. The others are absent for `reason`, or are an error.
    pub fn without_counters(options: &Options, reason: &Error) -> Result<Self> {
        let ring = options.ring.unwrap_or_default();
        let explain = |error: Error| {
            let is_for_lack_of_counters = error.kind() == ErrorKind::Unavailable && options.has_tables();
            if is_for_lack_of_counters { reason.clone() } else { error }
        };
        let mut selection = Selection::default();
        if options.names_events() {
            selection = options.look_up(Where::NoPmu, ring).map_err(explain)?;
        } else {
            selection.events = vec![Software::PageFaults.event(), Software::ContextSwitches.event()];
            selection.absent =
                DEFAULT_EVENTS.iter().map(|name| Absent::new(name, Reason::default())).collect();
        }
        selection.absent.iter_mut().for_each(|absent| absent.reason = reason.reason().clone());
        Ok(Self { selection, ring, kinds: Vec::new(), is_partial: false, insists: options.insists() })
    }

    /// Just one software event, which is an error if it cannot be opened.
    pub fn of_software(software: Software) -> Self {
        Self::without_hardware(vec![software.event()])
    }

    /// These events, none of which takes a counter. One that cannot be opened is an error.
    pub fn without_hardware(events: Vec<Event>) -> Self {
        let selection = Selection { events, ..Selection::default() };
        Self { selection, ring: Ring::default(), kinds: Vec::new(), is_partial: false, insists: true }
    }

    /// The same with branches and their misses, if every kind of core counts them.
    pub fn with_branches(&self) -> Option<Self> {
        let (mut wider, mut events) = (self.clone(), None);
        for kind in &mut wider.kinds {
            kind.selection
                .events
                .extend_from_slice(events.insert(branch_events(&kind.group.processor, self.ring)?));
        }
        wider.selection.events.extend(events?);
        Some(wider)
    }

    /// Whether any event needs a counter.
    pub fn has_hardware(&self) -> bool {
        self.selection.events.iter().any(Event::is_hardware)
    }

    /// The CPUs that are set up, if these events need a counter. perf gets none there.
    pub fn cpus_to_avoid(&self) -> Option<CpuList> {
        self.has_hardware().then(crate::set_up::set_up_cpus).filter(|set_up| !set_up.is_empty())
    }

    /// Whether each kind of core is sure to have too few counters for two copies of the events.
    pub(crate) fn cannot_fit_twice(&self) -> bool {
        // Further fixed counters count top-down events, which no general counter can stand in for.
        const CLASSIC_FIXED: u32 = 0b111;
        self.kinds.iter().all(|kind| {
            let encodings = self.selection.events.iter().filter_map(|event| kind.encoding(&event.name));
            let distinct = BTreeSet::from_iter(encodings.map(|encoding| encoding.config));
            kind.group.processor.pmu.as_ref().filter(|_| !kind.is_passed_over()).is_some_and(|pmu| {
                2 * distinct.len()
                    > (pmu.general.count_ones() + (pmu.fixed & CLASSIC_FIXED).count_ones()) as usize
            })
        })
    }

    /// Whether the events leave each kind of core this many general counters, and one for the NMI watchdog.
    /// Opening the events would show that only for the kind of core that the thread is on.
    pub fn leaves_free(&self, counters: usize) -> bool {
        const ALWAYS_FIXED: [u64; 2] = [0xc0, 0x300];
        self.kinds.iter().all(|kind| {
            let encodings = self.selection.events.iter().filter_map(|event| kind.encoding(&event.name));
            let general = encodings.filter(|encoding| !ALWAYS_FIXED.contains(&encoding.config)).count();
            kind.group
                .processor
                .pmu
                .as_ref()
                .is_some_and(|pmu| general + counters <= pmu.general.count_ones() as usize)
        })
    }
}

impl KindOfCore {
    fn new(options: &Options, ring: Ring, group: CoreGroup) -> Result<Self> {
        const MIXED: &str =
            "this kernel does not tell the kinds of core apart, so perf has only the architectural events";
        let mut processor = group.processor.clone();
        // One encoding would reach every kind of core, so only the architectural events, of no model, are safe.
        if group.is_mixed {
            processor.identity.model = 0;
        }
        let mut selection = match options.names_events() {
            false => defaults(&processor, ring),
            true => options.look_up(Where::Core(&processor), ring).map_err(|error| match &group.cpus {
                _ if group.is_mixed => error.in_context(MIXED),
                Some(cpus) => error.in_context(format_args!("on CPUs {cpus}")),
                None => error,
            })?,
        };
        if group.is_mixed {
            selection.notes = vec![format!("{MIXED}; try: a newer kernel, or sudo rawpmc setup")];
        }
        while let Some(event) = selection.events.iter().find(|event| !can_encode(&group.directory, event)) {
            let name = event.name.clone();
            let error = Error::unavailable(format_args!("this kernel's perf cannot encode `{name}`"))
                .with_cure("a newer kernel, or the raw back end: sudo rawpmc setup");
            if options.insists() {
                return Err(error);
            }
            selection.give_up(&|event| event.name == name, &error);
        }
        Ok(Self { group, selection })
    }

    /// Whether an event names another kind of core, and so counts nothing here.
    pub fn is_passed_over(&self) -> bool {
        self.selection.events.iter().any(Event::is_of_other_kind)
    }

    /// How this kind encodes the hardware event `name`.
    pub fn encoding(&self, name: &str) -> Option<Encoding> {
        self.selection.events.iter().find(|event| event.name == name)?.encoding()
    }
}

/// What all of `kinds` can count.
fn common_selection(kinds: &[KindOfCore], insists: bool) -> Result<Selection> {
    let mut common = kinds[0].selection.clone();
    for kind in &kinds[1..] {
        let differs =
            Error::unavailable("the kinds of core that the work may run on count these events differently")
                .with_cure(format_args!(
                    "keep to one kind: taskset -c {}",
                    kinds[0].group.cpus.clone().unwrap_or_default()
                ));
        if insists && !kind.selection.includes(&common) {
            return Err(differs);
        }
        common.intersect(&kind.selection, &differs);
        for event in common.events.iter_mut().filter(|event| event.is_of_other_kind()) {
            if let Some(own) = kind.selection.events.iter().find(|own| own.name == event.name) {
                event.clone_from(own);
            }
        }
    }
    let elsewhere = Error::unavailable("it is for a kind of core that the work cannot run on");
    common.give_up(&Event::is_of_other_kind, &elsewhere.with_cure("other CPUs, or no PMU before the event"));
    Ok(common)
}

#[cfg(all(test, feature = "tables"))]
mod tests {
    use std::fs;

    use super::*;

    fn kind(model: &str, events: &str, is_mixed: bool, umask_format: &str) -> Result<KindOfCore> {
        let directory = tempfile::tempdir().unwrap();
        fs::create_dir(directory.path().join("format")).unwrap();
        for (field, bits) in [("event", "config:0-7"), ("umask", umask_format)] {
            fs::write(directory.path().join("format").join(field), bits).unwrap();
        }
        let processor = rawpmc_model::events::processor_named(model, &[]).unwrap();
        let group =
            CoreGroup { processor, directory: directory.path().into(), cpus: None, perf_type: 4, is_mixed };
        let mut options = Options::with_tables();
        options.events.push(events.into());
        KindOfCore::new(&options, Ring::User, group)
    }

    #[test]
    fn bits_that_the_kernel_would_drop_are_refused() {
        let with_umask2 = |format| kind("GenuineIntel-6-BD/core", "r100000000c4", false, format);
        assert!(with_umask2("config:8-15").unwrap_err().to_string().contains("cannot encode"));
        assert!(with_umask2("config:8-15,40-47").is_ok());
    }

    #[test]
    fn one_pmu_for_two_kinds_of_core_gets_only_the_architectural_events() {
        let mixed = |event| kind("GenuineIntel-6-CC/core", event, true, "config:8-15");
        assert_eq!(mixed("branches").unwrap().encoding("branches").unwrap().config, 0xc4);
        assert!(mixed("l2-misses").unwrap_err().to_string().contains("kinds of core"));
    }

    #[test]
    fn a_default_event_that_the_kernel_would_cut_short_is_absent() {
        let selection = |format| kind("clearwaterforest", "", false, format).unwrap().selection;
        assert!(
            selection("config:8-15")
                .absent
                .iter()
                .any(|absent| absent.reason.cause.contains("encode `l2-misses`"))
        );
        assert!(selection("config:8-15,40-47").events.iter().any(|event| event.name == "l2-misses"));
    }
}
