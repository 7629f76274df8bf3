//! The types that every stage shares: rings, events and counters.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::constants::Constants;
use crate::error::{Error, Result};
use crate::formula::Formula;
use crate::kernel_event::KernelEvent;
use crate::names::{answers_to, find_named, is_same_request};
use crate::reason::Reason;

/// The privilege levels in which a counter counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Ring {
    /// The program's own code.
    #[default]
    User,
    /// System calls, faults and interrupts.
    Kernel,
    /// Both.
    All,
}

impl Ring {
    fn name(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Kernel => "kernel",
            Self::All => "all",
        }
    }

    /// Whether it includes the program's own code.
    pub fn counts_user(self) -> bool {
        self != Self::Kernel
    }

    /// Whether it includes the kernel.
    pub fn counts_kernel(self) -> bool {
        self != Self::User
    }
}

impl FromStr for Ring {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        [Self::User, Self::Kernel, Self::All]
            .into_iter()
            .find(|ring| ring.name().eq_ignore_ascii_case(text.trim()))
            .ok_or_else(|| {
                Error::invalid(format_args!("`{text}` is not a ring")).with_cure("user, kernel or all")
            })
    }
}

impl fmt::Display for Ring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// What a hardware event counts, in the form that `perf_event_open` takes. Two names for one event
/// have equal encodings, whichever counter they land on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Encoding {
    /// The selector without its ring, interrupt and enable bits; of alternatives, the first. Events
    /// of fixed counters have perf's codes: 0xC0, 0x3C, then 0x0300, 0x0400 and so on.
    pub config: u64,
    /// The value of the offcore, latency or front-end register: perf's `config1`.
    pub extra: Option<u64>,
}

impl Encoding {
    /// perf's `:G`. This and the next two bits of `config` are in no selector, and only perf's events have them.
    pub const GUESTS_ONLY: u64 = 1 << 63;
    /// perf's `:H`.
    pub const HOST_ONLY: u64 = 1 << 62;
    /// Counts in no ring.
    pub const NO_RING: u64 = 1 << 61;
    /// What an event of one kind of core is on the other kinds: branches, in no ring. It stays at 0 and still keeps
    /// time, so a thread that moves between the kinds is accounted for as with any other event.
    pub const OF_OTHER_KIND: Self = Self { config: Self::NO_RING | 0xc4, extra: None };

    /// `config` without those three bits.
    pub fn selector(self) -> u64 {
        self.config & !(Self::GUESTS_ONLY | Self::HOST_ONLY | Self::NO_RING)
    }
}

/// What the kernel keeps account of for every task, with no PMU and no perf.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Software {
    /// Nanoseconds on a CPU.
    TaskClock,
    /// Minor and major page faults.
    PageFaults,
    /// Voluntary and forced context switches.
    ContextSwitches,
}

impl Software {
    /// Every software event.
    pub const ALL: [Self; 3] = [Self::TaskClock, Self::PageFaults, Self::ContextSwitches];

    /// The event's name, as perf spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::TaskClock => "task-clock",
            Self::PageFaults => "page-faults",
            Self::ContextSwitches => "context-switches",
        }
    }

    /// The event under its own name.
    pub fn event(self) -> Event {
        let label = match self {
            Self::TaskClock => "CPU Time (ns)",
            Self::PageFaults => "Page Faults",
            Self::ContextSwitches => "Context Switches",
        };
        Event::new(self.name(), label, Ring::All, Origin::Software(self))
    }
}

/// Where an event's count comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    /// A counter of the PMU.
    Hardware(Encoding),
    /// The kernel's account of a task.
    Software(Software),
    /// An event of perf's that takes no counter.
    Kernel(KernelEvent),
}

/// An event, resolved for one kind of core.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    /// The name as the user gave it, suffixes included.
    pub name: String,
    /// The name for people: `Instructions Retired`. For most events it is `name`.
    pub label: String,
    /// The rings counted, once `:u` and `:k` are applied.
    pub ring: Ring,
    /// What is counted.
    pub source: Origin,
}

impl Event {
    /// An event with these fields.
    pub fn new(name: &str, label: &str, ring: Ring, source: Origin) -> Self {
        Self { name: name.into(), label: label.into(), ring, source }
    }

    /// What a counter counts for it. `None` for a software event.
    pub fn encoding(&self) -> Option<Encoding> {
        if let Origin::Hardware(encoding) = self.source { Some(encoding) } else { None }
    }

    /// Whether it needs a counter.
    pub fn is_hardware(&self) -> bool {
        self.encoding().is_some()
    }

    /// Whether it names another kind of core than the one that it was resolved for.
    pub fn is_of_other_kind(&self) -> bool {
        self.encoding() == Some(Encoding::OF_OTHER_KIND)
    }

    /// Whether it is an event of perf's that takes no counter.
    pub fn is_of_kernel(&self) -> bool {
        matches!(self.source, Origin::Kernel(_))
    }

    /// Whether it is `duration_time`, `user_time` or `system_time`, for which nothing is opened.
    pub fn is_time(&self) -> bool {
        matches!(self.source, Origin::Kernel(kind) if kind.is_time())
    }

    /// Whether a request for `name` means this event. A request cannot name an event by its label.
    pub fn is_called(&self, name: &str) -> bool {
        answers_to(&self.name, name)
    }
}

/// An event or energy domain that has no value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Absent {
    /// Its name.
    pub name: String,
    /// The reason, and the cure if there is one.
    pub reason: Reason,
}

impl Absent {
    /// The one of `absent` that `name` stands for.
    pub fn find<'a>(absent: &'a [Self], name: &str) -> Option<&'a Self> {
        find_named(absent, name, |&absent| (&absent.name, ""))
    }

    /// `name` is absent for `reason`.
    pub fn new(name: &str, reason: impl Into<Reason>) -> Self {
        Self { name: name.into(), reason: reason.into() }
    }
}

/// What a user asks to count.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Request {
    /// Each entry is a comma-separated list. With no events, groups or metrics, the default events.
    pub events: Vec<String>,
    /// Each entry is a comma-separated list.
    pub groups: Vec<String>,
    /// Each entry is a comma-separated list of metrics and the vendor's groups of metrics.
    pub metrics: Vec<String>,
    /// What the constants in formulas stand for.
    pub constants: Constants,
    /// For events with no ring suffix.
    pub ring: Ring,
    /// Whether instructions, cycles and reference cycles come first, where there is room for them.
    pub with_fixed: bool,
    /// Table files to load beside the built-in and installed ones.
    pub tables: Vec<std::path::PathBuf>,
}

/// A [`Request`], resolved for one kind of core.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Selection {
    /// In the order in which they are shown.
    pub events: Vec<Event>,
    /// The derived metrics of the groups.
    pub formulas: Vec<Formula>,
    /// Default events that this core lacks. An event asked for by name is an error instead.
    pub absent: Vec<Absent>,
    /// What the user should know: errata, an unknown model, default events that got no counter.
    pub notes: Vec<String>,
}

impl Selection {
    /// The index of the event that `name` stands for.
    pub fn position(&self, name: &str) -> Option<usize> {
        find_named(0..self.events.len(), name, |&index| (&self.events[index].name, &self.events[index].label))
    }

    fn has(&self, name: &str) -> bool {
        self.events.iter().any(|event| is_same_request(&event.name, name))
    }

    /// Whether it has all the events and formulas of `other`.
    pub fn includes(&self, other: &Self) -> bool {
        other.events.iter().all(|event| self.has(&event.name))
            && other.formulas.iter().all(|formula| self.formulas.contains(formula))
    }

    /// Keeps only what `other`, the selection of another kind of core, has too. An event that one kind
    /// lacks would be undercounted whenever the thread ran there, so it becomes absent for `reason`.
    pub fn intersect(&mut self, other: &Self, reason: &Error) {
        self.give_up(&|event| !other.has(&event.name), reason);
        self.formulas.retain(|formula| other.formulas.contains(formula));
    }

    /// Makes the events for which `is_lost` holds absent for `reason`.
    pub fn give_up(&mut self, is_lost: &dyn Fn(&Event) -> bool, reason: &Error) {
        for event in self.events.extract_if(.., |event| is_lost(event)) {
            self.absent.push(Absent::new(&event.name, reason.clone()));
        }
    }
}

/// One hardware counter of a core.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Counter {
    /// A fixed-function counter.
    Fixed(u8),
    /// A general-purpose counter.
    General(u8),
}

impl Counter {
    /// The value of ECX with which `rdpmc` reads it.
    pub fn rdpmc_index(self) -> u32 {
        match self {
            Self::Fixed(index) => 1 << 30 | u32::from(index),
            Self::General(index) => u32::from(index),
        }
    }
}

impl fmt::Display for Counter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match self {
            Self::Fixed(index) => format!("fixed{index}"),
            Self::General(index) => format!("gp{index}"),
        })
    }
}
