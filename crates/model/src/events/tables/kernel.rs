//! The names of the events that take no counter: software events, times, tracepoints, breakpoints and `msr/`.

use super::syntax::{self, Spec};
use super::table::Table;
use crate::error::{Error, Result};
use crate::event::{Event, Origin, Ring, Software};
use crate::kernel_event::{Breakpoint, KernelEvent};

/// The events of the PMU `msr`, which perf counts for a task.
pub(super) const REGISTERS: [&str; 7] = ["tsc", "aperf", "mperf", "pperf", "smi", "ptsc", "irperf"];
/// perf's software events, in the order of their configs.
const BY_CONFIG: [&str; 12] = [
    "cpu-clock",
    "task-clock",
    "page-faults",
    "context-switches",
    "cpu-migrations",
    "minor-faults",
    "major-faults",
    "alignment-faults",
    "emulation-faults",
    "dummy",
    "bpf-output",
    "cgroup-switches",
];

/// Those that have one name.
pub fn named() -> impl Iterator<Item = Event> {
    let others =
        KernelEvent::NAMED.map(|(it, name, label)| Event::new(name, label, Ring::All, Origin::Kernel(it)));
    Software::ALL.map(Software::event).into_iter().chain(others)
}

/// Whether `text`, which has a slash, is counted for a task and not by a PMU outside the cores.
pub(crate) fn is_of_a_task(text: &str) -> bool {
    let before = text.split('/').next().unwrap_or_default();
    let is_named = |name: &str| named().any(|event| event.name == name) || name.contains([':', '.']);
    ["software", "tool"].contains(&before)
        || is_named(before) && !before.to_ascii_lowercase().starts_with("unc_")
        || register(text).is_some()
        || syntax::parse(text).is_ok()
}

/// The subsystem and the event of a tracepoint, either of which may have wildcards, and the text after them.
pub fn tracepoint_pattern(text: &str) -> Option<(&str, &str, &str)> {
    let (subsystem, rest) = text.split_once(':')?;
    let (event, after) = rest.split_at(rest.find([':', '/']).unwrap_or(rest.len()));
    let is_word = |word: &str| {
        !word.is_empty() && word.chars().all(|it| it.is_ascii_alphanumeric() || "_-*?[]!".contains(it))
    };
    // Linux spells subsystems in lower case, and the other tools spell events in upper case.
    let is_subsystem = is_word(subsystem) && !subsystem.contains(|it: char| it.is_ascii_uppercase());
    let is_suffix = || syntax::parse_modifiers(text, "", &[event], true).is_ok();
    (is_subsystem && is_word(event) && !is_suffix()).then_some((subsystem, event, after))
}

/// The other terms and the suffixes of `msr/NAME/`.
fn register(text: &str) -> Option<(&str, &str)> {
    let ("msr", terms, suffixes) = syntax::around_slashes(text)? else { return None };
    let (name, others) = terms.split_once(',').unwrap_or((terms, ""));
    (REGISTERS.contains(&name) && !others.contains("cpu=")).then_some((others, suffixes))
}

/// An event that takes no counter, as its text asks for it.
pub(super) struct Uncounted {
    pub(super) event: Event,
    pub(super) spec: Spec,
    pub(super) notes: Vec<String>,
}

impl Table {
    /// What `text` stands for, if that takes no counter.
    pub(super) fn kernel_event(&self, text: &str) -> Result<Option<Uncounted>> {
        let Some((event, spec)) = self.find_kernel_event(text.trim())? else { return Ok(None) };
        if spec.mask != 0 || spec.extra.is_some() || spec.in_guests && !spec.in_host {
            return Err(Error::invalid(format!(
                "`{text}` is counted by the kernel, and takes only :u and :k"
            ))
            .with_cure(&event.name));
        }
        let mut notes = Vec::from_iter(spec.notes(text));
        let mut event = Event { name: text.into(), ..event };
        if let Some(ring) = spec.ring.filter(|&ring| ring != Ring::All) {
            notes.extend(keep_to(&mut event, ring)?.map(|clause| format!("{text}: {clause}")));
        }
        Ok(Some(Uncounted { event, spec, notes }))
    }

    /// The event without its suffixes, and what those say.
    fn find_kernel_event(&self, text: &str) -> Result<Option<(Event, Spec)>> {
        let unnamed = |kind, terms: &str, suffixes: &str| {
            let suffixes = Vec::from_iter(suffixes.split(':').filter(|suffix| !suffix.is_empty()));
            let spec = syntax::parse_modifiers(text, terms, &suffixes, true)?;
            Ok(Some((Event::new(text, text, Ring::All, Origin::Kernel(kind)), spec)))
        };
        if let Some((_, suffixes)) = Breakpoint::parse(text) {
            return unnamed(KernelEvent::Breakpoint, "", suffixes);
        } else if let Some((terms, suffixes)) = register(text) {
            return unnamed(KernelEvent::Register, terms, suffixes);
        } else if text.starts_with("mem:") {
            return Err(Error::invalid(format!("`{text}` is not a breakpoint")).with_cure("mem:0x1000/8:w"));
        }
        if let Some((_, _, after)) =
            tracepoint_pattern(text).filter(|(start, ..)| !self.has_event_like(start))
        {
            let (_, terms, suffixes) = syntax::around_slashes(after).unwrap_or(("", "", after));
            return unnamed(KernelEvent::Tracepoint, terms, suffixes);
        }
        let start = text.split([':', '/']).next().unwrap_or_default().trim();
        let spec = match syntax::around_slashes(text) {
            Some(("software" | "tool", terms, suffixes)) => {
                let (first, others) = terms.split_once(',').unwrap_or((terms, ""));
                let config = first.strip_prefix("config=").and_then(super::values::number);
                let name =
                    config.and_then(|config| BY_CONFIG.get(usize::try_from(config).ok()?)).unwrap_or(&first);
                syntax::parse(&format!("{name}/{others}/{suffixes}"))?
            }
            _ if syntax::core_pmu(start).is_some() || self.software(start).is_some() => syntax::parse(text)?,
            _ => return Ok(None),
        };
        Ok(spec.name.as_deref().and_then(|name| self.software(name)).map(|event| (event, spec)))
    }

    /// A table's own event comes first, since tables are older than most of these names.
    fn software(&self, name: &str) -> Option<Event> {
        let name = self.canonical(name);
        named()
            .find(|event| event.name.eq_ignore_ascii_case(name))
            .filter(|_| self.events.get(name).is_none())
    }

    /// Whether `start` is an event or the first part of one, and so no subsystem of tracepoints.
    fn has_event_like(&self, start: &str) -> bool {
        syntax::parse(start).is_ok_and(|spec| spec.name.is_none())
            || self.software(start).is_some()
            || self.has(start)
            || self.has_libpfm4_event(start)
    }
}

/// Keeps `event` to one ring, as perf does. It gives a clause if that has another effect than one would think.
fn keep_to(event: &mut Event, ring: Ring) -> Result<Option<&'static str>> {
    let kind = match event.source {
        Origin::Software(Software::PageFaults) => KernelEvent::PageFaults,
        Origin::Software(Software::ContextSwitches) if ring == Ring::User => KernelEvent::ContextSwitches,
        Origin::Software(Software::ContextSwitches) => return Ok(None),
        Origin::Kernel(KernelEvent::Register) => {
            return Err(Error::invalid(format!(
                "`{}` counts in all rings, so it takes no suffix",
                event.name
            ))
            .with_cure("leave it out"));
        }
        Origin::Kernel(kind) if !kind.is_time() && kind != KernelEvent::CpuClock => kind,
        _ => return Ok(Some("a time does not depend on the ring, so the suffix is ignored")),
    };
    if event.label != event.name {
        event.label += &format!(" ({ring})");
    }
    (event.source, event.ring) = (Origin::Kernel(kind), ring);
    let is_in_kernel = matches!(
        kind,
        KernelEvent::ContextSwitches | KernelEvent::CpuMigrations | KernelEvent::CgroupSwitches
    );
    Ok(match ring {
        Ring::User if is_in_kernel => Some("it happens in the kernel, so user mode has none; try: no :u"),
        Ring::User if kind == KernelEvent::Tracepoint && !event.name.starts_with("syscalls:") => {
            Some("most tracepoints are hit in the kernel, so user mode may have none; try: no :u")
        }
        _ => None,
    })
}
