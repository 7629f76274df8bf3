//! The events to open, resolved for every kind of core that the thread may run on.

use std::fs;

use super::refusal::no_pmu;
use crate::cpu_list::CpuList;
use crate::error::{Error, ErrorKind, Result};
use crate::event::{Absent, Encoding, Event, Ring, Selection, Software, Source};
use crate::options::Options;
use crate::processor::{CoreGroup, Processor, core_groups};
use crate::{record, sysfs};

/// The names of the default events, for saying that they are missing where there is no PMU.
const DEFAULT_EVENTS: [&str; 6] =
    ["instructions", "cycles", "ref-cycles", "llc-misses", "l2-misses", "l2-references"];

/// Resolved events, which can be opened any number of times.
#[derive(Clone, Debug)]
pub struct Choice {
    /// What all the kinds have in common.
    pub selection: Selection,
    /// The ring of events with no suffix.
    pub ring: Ring,
    pub(crate) kinds: Vec<Kind>,
    /// Whether the machine has a kind of core on which these events are not counted.
    pub(crate) is_partial: bool,
    /// Whether an event that cannot be opened is an error.
    pub(crate) insists: bool,
}

/// One kind of core, and how it encodes the events.
#[derive(Clone, Debug)]
pub(crate) struct Kind {
    pub group: CoreGroup,
    selection: Selection,
}

impl Choice {
    /// Resolves `options` for a thread that runs on `cpus`.
    pub fn new(options: &Options, cpus: &CpuList) -> Result<Self> {
        let ring = options.ring.unwrap_or_default();
        let (mut needed, mut optional) = (Vec::new(), Vec::new());
        for group in core_groups() {
            let is_needed = group.has_any_of(cpus);
            let kind = Kind::new(options, ring, group);
            if is_needed { needed.push(kind?) } else { optional.push(kind.ok()) }
        }
        if needed.is_empty() {
            return Self::without_counters(options, &no_pmu());
        }
        let selection = common_selection(&needed, options.insists())?;
        let others = optional.len();
        let mut also: Vec<Kind> =
            optional.into_iter().flatten().filter(|kind| kind.has_all(&selection)).collect();
        let is_partial = also.len() < others;
        needed.append(&mut also);
        Ok(Self { selection, ring, kinds: needed, is_partial, insists: options.insists() })
    }

    /// Only the software events of `options`. The others are absent for `reason`, or are an error.
    pub fn without_counters(options: &Options, reason: &Error) -> Result<Self> {
        let ring = options.ring.unwrap_or_default();
        let explain =
            |error: Error| if error.kind() == ErrorKind::Unavailable { reason.clone() } else { error };
        let mut selection = match options.resolver {
            Some(_) => options.select(None, ring).map_err(explain)?,
            None => options.select(None, ring)?,
        };
        if !options.names_events() {
            selection.events = [Software::PageFaults, Software::ContextSwitches].map(Software::event).into();
            selection.absent =
                DEFAULT_EVENTS.map(|name| Absent { name: name.into(), reason: String::new() }).into();
        }
        selection.absent.iter_mut().for_each(|absent| absent.reason = reason.one_line());
        Ok(Self { selection, ring, kinds: Vec::new(), is_partial: false, insists: options.insists() })
    }

    /// Whether any event needs a counter.
    pub fn has_hardware(&self) -> bool {
        self.selection.events.iter().any(Event::is_hardware)
    }

    /// The CPUs on which counting these events would overwrite a set-up.
    pub(crate) fn cpus_to_avoid(&self) -> Option<CpuList> {
        self.has_hardware().then(record::set_up_cpus).filter(|set_up| !set_up.is_empty())
    }

    /// Whether the events leave each kind of core a general counter to spare for the NMI watchdog.
    /// Opening them tells that too, but only for the kind that the thread is on.
    pub(crate) fn fits_every_kind(&self) -> bool {
        const ALWAYS_FIXED: [u64; 2] = [0xc0, 0x300];
        self.kinds.iter().all(|kind| {
            let encodings = self.selection.events.iter().filter_map(|event| kind.encoding(&event.name));
            let general = encodings.filter(|encoding| !ALWAYS_FIXED.contains(&encoding.config)).count();
            kind.group.processor.pmu.as_ref().is_some_and(|pmu| general <= pmu.general.count_ones() as usize)
        })
    }
}

impl Kind {
    fn new(options: &Options, ring: Ring, group: CoreGroup) -> Result<Self> {
        let selection = match &group.cpus {
            _ if group.is_mixed => select_for_mixed(options, ring, &group.processor)?,
            Some(cpus) => options
                .select(Some(&group.processor), ring)
                .map_err(|error| error.in_context(format_args!("on CPUs {cpus}")))?,
            None => options.select(Some(&group.processor), ring)?,
        };
        let kind = Self { group, selection };
        kind.selection.events.iter().try_for_each(|event| kind.check_kernel_knows(event))?;
        Ok(kind)
    }

    pub fn encoding(&self, name: &str) -> Option<Encoding> {
        match self.selection.events.iter().find(|event| event.name == name)?.source {
            Source::Hardware(encoding) => Some(encoding),
            Source::Software(_) => None,
        }
    }

    fn has(&self, name: &str) -> bool {
        self.selection.events.iter().any(|event| event.name == name)
    }

    fn has_all(&self, wanted: &Selection) -> bool {
        wanted.events.iter().all(|event| self.has(&event.name))
            && wanted.formulas.iter().all(|formula| self.selection.formulas.contains(formula))
    }

    /// The kernel silently drops the bits that it does not know, and would count another event.
    fn check_kernel_knows(&self, event: &Event) -> Result<()> {
        /// Event, unit mask, edge, invert and counter mask, which every kernel knows.
        const UNIVERSAL: u64 = 0xff84_ffff;
        let Source::Hardware(Encoding { config, .. }) = event.source else { return Ok(()) };
        if config & !UNIVERSAL == 0 {
            return Ok(());
        }
        let fields = fs::read_dir(self.group.directory.join("format")).into_iter().flatten().flatten();
        let known = fields
            .filter_map(|field| sysfs::read::<String>(field.path()))
            .fold(0, |bits, field| bits | config_bits(&field));
        if config & !known == 0 {
            return Ok(());
        }
        Err(Error::unavailable(format_args!("this kernel's perf cannot encode `{}`", event.name))
            .with_cure("a newer kernel, or the raw back end: sudo rawpmc setup"))
    }
}

/// One encoding would reach every kind of core, so only the architectural events are safe.
fn select_for_mixed(options: &Options, ring: Ring, processor: &Processor) -> Result<Selection> {
    const WHY: &str =
        "this kernel does not tell the kinds of core apart, so perf has only the architectural events";
    let mut any_model = processor.clone();
    any_model.identity.model = 0;
    let selection = options.select(Some(&any_model), ring).map_err(|error| error.in_context(WHY))?;
    Ok(Selection { notes: vec![format!("{WHY}; try: a newer kernel, or sudo rawpmc setup")], ..selection })
}

/// The bits that a file of a PMU's `format` directory claims: `config:8-15,40-47`.
fn config_bits(field: &str) -> u64 {
    let bits: CpuList = field.strip_prefix("config:").and_then(|bits| bits.parse().ok()).unwrap_or_default();
    bits.iter().filter(|&bit| bit < 64).fold(0, |mask, bit| mask | 1 << bit)
}

/// An event that one kind of core lacks would be undercounted whenever the thread ran there.
fn common_selection(kinds: &[Kind], insists: bool) -> Result<Selection> {
    let mut common = kinds[0].selection.clone();
    for kind in &kinds[1..] {
        let differs = Error::unavailable(
            "the kinds of core that this thread may run on count these events differently",
        )
        .with_cure(format_args!(
            "keep to one kind: taskset -c {}",
            kind.group.cpus.clone().unwrap_or_default()
        ));
        if insists && !kind.has_all(&common) {
            return Err(differs);
        }
        let lacking = common.events.extract_if(.., |event| !kind.has(&event.name));
        common.absent.extend(lacking.map(|event| Absent { name: event.name, reason: differs.one_line() }));
        common.formulas.retain(|formula| kind.selection.formulas.contains(formula));
    }
    Ok(common)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[cfg(feature = "tables")]
    fn kind(model: &str, events: &str, is_mixed: bool, umask_format: &str) -> Result<Kind> {
        let directory = tempfile::tempdir().unwrap();
        fs::create_dir(directory.path().join("format")).unwrap();
        for (field, bits) in [("event", "config:0-7"), ("umask", umask_format)] {
            fs::write(directory.path().join("format").join(field), bits).unwrap();
        }
        let processor = crate::events::processor_named(model, &[]).unwrap();
        let group =
            CoreGroup { processor, directory: directory.path().into(), cpus: None, perf_type: 4, is_mixed };
        let mut options = Options::with_tables();
        options.request.events.push(events.into());
        Kind::new(&options, Ring::User, group)
    }

    #[test]
    #[cfg(feature = "tables")]
    fn bits_that_the_kernel_would_drop_are_refused() {
        let with_umask2 = |format| kind("GenuineIntel-6-BD/core", "r100000000c4", false, format);
        assert!(with_umask2("config:8-15").unwrap_err().to_string().contains("cannot encode"));
        assert!(with_umask2("config:8-15,40-47").is_ok());
    }

    #[test]
    #[cfg(feature = "tables")]
    fn one_pmu_for_two_kinds_of_core_gets_only_the_architectural_events() {
        let mixed = |event| kind("GenuineIntel-6-CC/core", event, true, "config:8-15");
        assert_eq!(mixed("branches").unwrap().encoding("branches").unwrap().config, 0xc4);
        assert!(mixed("l2-misses").unwrap_err().to_string().contains("kinds of core"));
    }

    #[test]
    fn format_files_give_their_bits_of_config_only() {
        assert_eq!(config_bits("config:8-15,40-47"), 0xff00_0000_ff00);
        assert_eq!(config_bits("config:21"), 0x20_0000);
        assert_eq!(config_bits("config1:0-63"), 0);
    }
}
