//! One event, open on every kind of core.

use std::cell::RefCell;
use std::os::fd::RawFd;
use std::sync::{Arc, Weak};

use nix::errno::Errno;
use nix::unistd::{Pid, gettid};
use perf_event_open_sys::bindings as abi;
use rawpmc_model::{CpuList, Encoding, Error, Event, KernelEvent, Origin, Result, Ring, Software};

use serde::{Deserialize, Serialize};

use super::choice::{Choice, KindOfCore};
use super::kernel_events::Selector;
use super::refusal;
use crate::descriptor::Descriptor;
use crate::sys;

/// How an event gets its counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scheduling {
    /// It has one whenever its thread runs. If it ever cannot, the kernel turns it off for good.
    Pinned,
    /// It takes turns with others when there are too few.
    Shared,
}

/// Which of the tasks that a thread starts get a copy of its event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Inherit {
    /// None do.
    No,
    /// Its threads do. This needs Linux 5.13.
    Threads,
    /// Its threads and processes do.
    All,
}

/// What an event counts, and how.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scope {
    /// The thread that is counted, or [`ALL_TASKS`](Self::ALL_TASKS).
    pub thread: Pid,
    /// Of all tasks, count only those in the cgroup whose directory is open as this descriptor.
    pub cgroup: Option<RawFd>,
    /// Count only while the thread is on this CPU.
    pub cpu: Option<usize>,
    /// What is counted of the tasks that it goes on to start.
    pub inherit: Inherit,
    /// Count nothing before its next `exec`.
    pub from_exec: bool,
    /// How the event gets its counter.
    pub scheduling: Scheduling,
}

impl Scope {
    /// The number that stands for whichever task is on the CPU.
    pub const ALL_TASKS: Pid = Pid::from_raw(-1);

    /// Everything that runs on `cpu`.
    pub fn of_cpu(cpu: usize) -> Self {
        Self { thread: Self::ALL_TASKS, cpu: Some(cpu), ..Self::this_thread(Scheduling::Shared) }
    }

    /// Whether it follows a thread, and not a CPU.
    pub fn is_of_thread(self) -> bool {
        self.thread != Self::ALL_TASKS
    }

    /// The calling thread alone, on any CPU.
    pub fn this_thread(scheduling: Scheduling) -> Self {
        Self { thread: gettid(), cgroup: None, cpu: None, inherit: Inherit::No, from_exec: false, scheduling }
    }

    /// An event that counts nothing, and only keeps time.
    pub fn open_clock(self) -> Result<Descriptor> {
        let scope = Self { scheduling: Scheduling::Shared, ..self };
        let opened = Attributes::software(abi::PERF_COUNT_SW_DUMMY, Ring::User, scope).open();
        opened.map_err(|errno| Error::io("open an event to check the counters with", errno))
    }

    /// A descriptor for a type and a config of `perf_event_attr`: the calling thread's own, if it has one.
    pub fn open_or_share(self, perf_type: u32, config: u64, ring: Ring) -> nix::Result<Arc<Descriptor>> {
        Attributes::new(Selector::new(perf_type, config), ring, self).open_or_share(&Descriptors::default())
    }

    /// Why the kernel would not open `event`.
    pub fn refusal(self, errno: Errno, event: &Event) -> Error {
        refusal::explain(errno, event, event.ring, self.thread)
    }
}

/// Everything that decides what a descriptor counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Attributes {
    selector: Selector,
    /// The bits of an [`Encoding`] that are in no selector.
    limits: u64,
    ring: Ring,
    scope: Scope,
}

/// Open descriptors. Two names for one event share one on each kind of core, as they share a counter in a plan.
#[derive(Default)]
pub(crate) struct Descriptors {
    open: RefCell<Vec<(Attributes, Weak<Descriptor>)>>,
    is_group: bool,
}

impl Descriptors {
    /// A set whose events for each kind of core form a group. The kernel gives counters to all of a group or to none.
    pub fn group() -> Self {
        Self { is_group: true, ..Self::default() }
    }

    fn open(&self, attributes: Attributes) -> nix::Result<Arc<Descriptor>> {
        let mut open = self.open.borrow_mut();
        open.retain(|(_, file)| file.strong_count() > 0);
        if let Some(file) =
            open.iter().rfind(|(known, _)| *known == attributes).and_then(|(_, it)| it.upgrade())
            && file.is_open()
        {
            return Ok(file);
        }
        let leader = open
            .iter()
            .find(|(known, _)| self.is_group && known.selector.perf_type == attributes.selector.perf_type);
        let file = Arc::new(attributes.open_under(leader.and_then(|(_, file)| file.upgrade()).as_deref())?);
        open.push((attributes, Arc::downgrade(&file)));
        Ok(file)
    }
}

/// The descriptors whose counts add up to one event's.
#[derive(Clone, Debug)]
pub struct OpenEvent {
    /// The event's name.
    pub name: String,
    /// One for each kind of core.
    pub files: Vec<Arc<Descriptor>>,
    /// What it counts.
    pub scope: Scope,
    /// Whether there is a kind of core that it does not count on.
    pub is_partial: bool,
}

impl OpenEvent {
    /// Opens one of `choice`'s events. It counts from now on.
    pub fn open(choice: &Choice, event: &Event, scope: Scope) -> Result<Self> {
        Self::open_in(&Descriptors::default(), choice, event, scope)
    }

    /// As [`open`](Self::open), as one of a set of events that are opened together.
    pub(crate) fn open_in(set: &Descriptors, choice: &Choice, event: &Event, scope: Scope) -> Result<Self> {
        let refused = |ring| move |errno| refusal::explain(errno, event, ring, scope.thread);
        let alone = |file| Self { name: event.name.clone(), files: vec![file], scope, is_partial: false };
        match event.source {
            Origin::Software(software) => {
                return open_software(software, scope).map(alone).map_err(refused(Ring::All));
            }
            Origin::Kernel(kind) => return open_kernel_event(kind, event, scope).map(alone),
            Origin::Hardware(_) => {}
        }
        let is_wanted =
            |kind: &&KindOfCore| scope.cpu.is_none_or(|cpu| kind.group.has_any_of(&CpuList::of(cpu)));
        let open = |kind: &KindOfCore| {
            let encoding = kind.encoding(&event.name).ok_or(Errno::ENOENT)?;
            let config = [encoding.selector(), encoding.extra.unwrap_or(0), 0];
            let selector = Selector { perf_type: kind.group.perf_type, config, bp_type: 0 };
            Attributes { selector, limits: encoding.config ^ config[0], ring: event.ring, scope }
                .open_or_share(set)
        };
        let files = choice.kinds.iter().filter(is_wanted).map(open).collect::<nix::Result<_>>();
        let files = files.map_err(refused(event.ring))?;
        Ok(Self { name: event.name.clone(), files, scope, is_partial: choice.is_partial })
    }
}

/// What an event leaves out once `limit_page_faults_to_user_mode` has relabelled it.
pub const USER_FAULTS_ONLY: &str = "page faults inside system calls, such as a `read` into fresh memory, are not \
                                    counted; try: sudo sysctl kernel.perf_event_paranoid=1";

/// At `perf_event_paranoid` 2, faults taken in the kernel are not counted. This then relabels the event.
pub fn limit_page_faults_to_user_mode(event: &mut Event) {
    let scope = || Scope::this_thread(Scheduling::Shared);
    let probe = || Attributes::software(abi::PERF_COUNT_SW_DUMMY, Ring::All, scope()).open();
    let has_user_part = match event.source {
        Origin::Kernel(kind) => kind.has_user_part(),
        source => source == Origin::Software(Software::PageFaults),
    };
    if has_user_part && event.ring == Ring::All && probe().err() == Some(Errno::EACCES) {
        event.ring = Ring::User;
        event.label += " (user)";
    }
}

fn open_software(software: Software, scope: Scope) -> nix::Result<Arc<Descriptor>> {
    let config = match software {
        Software::TaskClock => abi::PERF_COUNT_SW_TASK_CLOCK,
        Software::PageFaults => abi::PERF_COUNT_SW_PAGE_FAULTS,
        Software::ContextSwitches => abi::PERF_COUNT_SW_CONTEXT_SWITCHES,
    };
    let open = |ring| Attributes::software(config, ring, scope).open().map(Arc::new);
    // Switches happen in the kernel, so without it they would be a false 0. The task clock ignores
    // the ring, and faults lose only those taken inside system calls.
    match open(Ring::All) {
        Err(Errno::EACCES) if software != Software::ContextSwitches => open(Ring::User),
        outcome => outcome,
    }
}

fn open_kernel_event(kind: KernelEvent, event: &Event, scope: Scope) -> Result<Arc<Descriptor>> {
    let selector = Selector::of(kind, &event.name)?;
    let open = |ring| Attributes::new(selector, ring, scope).open().map(Arc::new);
    // The others happen in the kernel, so without it they would be a false 0.
    let works_in_user_mode = kind.has_user_part()
        || matches!(kind, KernelEvent::CpuClock | KernelEvent::Dummy | KernelEvent::BpfOutput);
    let opened = match open(event.ring) {
        Err(Errno::EACCES) if works_in_user_mode && event.ring == Ring::All => open(Ring::User),
        outcome => outcome,
    };
    opened.map_err(|errno| refusal::explain(errno, event, event.ring, scope.thread))
}

impl Attributes {
    fn new(selector: Selector, ring: Ring, scope: Scope) -> Self {
        Self { selector, limits: 0, ring, scope }
    }

    fn software(config: u32, ring: Ring, scope: Scope) -> Self {
        Self::new(Selector::new(abi::PERF_TYPE_SOFTWARE, config.into()), ring, scope)
    }

    /// Nested measurements of a thread share their descriptors, or they would soon use up the counters.
    /// Other events are shared only within `set`.
    fn open_or_share(self, set: &Descriptors) -> nix::Result<Arc<Descriptor>> {
        thread_local! {
            static OPEN: Descriptors = Descriptors::default();
        }
        // An inherited event would bring along the threads started since it was opened.
        if set.is_group || self.scope.inherit != Inherit::No || self.scope.thread != gettid() {
            return set.open(self);
        }
        // The list is gone while the thread ends.
        OPEN.try_with(|open| open.open(self)).unwrap_or_else(|_| set.open(self))
    }

    fn open(self) -> nix::Result<Descriptor> {
        self.open_under(None)
    }

    fn open_under(self, leader: Option<&Descriptor>) -> nix::Result<Descriptor> {
        let Selector { perf_type, config: [config, config1, config2], bp_type } = self.selector;
        let mut attr = abi::perf_event_attr {
            type_: perf_type,
            config,
            bp_type,
            read_format: (abi::PERF_FORMAT_TOTAL_TIME_ENABLED | abi::PERF_FORMAT_TOTAL_TIME_RUNNING).into(),
            ..Default::default()
        };
        (attr.config1, attr.config2) = (config1, config2);
        let has = |limit: u64| self.limits & limit != 0;
        attr.set_exclude_user((!self.ring.counts_user() || has(Encoding::NO_RING)).into());
        attr.set_exclude_kernel((!self.ring.counts_kernel() || has(Encoding::NO_RING)).into());
        attr.set_exclude_host(has(Encoding::GUESTS_ONLY).into());
        attr.set_exclude_guest(has(Encoding::HOST_ONLY).into());
        attr.set_pinned((self.scope.scheduling == Scheduling::Pinned).into());
        attr.set_inherit((self.scope.inherit != Inherit::No).into());
        attr.set_inherit_thread((self.scope.inherit == Inherit::Threads).into());
        // The members of a group start and stop with their leader.
        let waits_for_exec = self.scope.from_exec && leader.is_none();
        attr.set_disabled(waits_for_exec.into());
        attr.set_enable_on_exec(waits_for_exec.into());
        let cpu = self.scope.cpu.map_or(Ok(-1), i32::try_from).map_err(|_| Errno::ENODEV)?;
        let leader = leader.map(|leader| &**leader);
        let opened = match self.scope.cgroup {
            Some(cgroup) => sys::perf::open_for_cgroup(&mut attr, cgroup, cpu, leader),
            None => sys::perf::open(&mut attr, self.scope.thread.as_raw(), cpu, leader),
        };
        opened.map(Descriptor::of_event)
    }
}
