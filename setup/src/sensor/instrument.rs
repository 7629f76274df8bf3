//! Measuring regions of other processes: their counters, the package's energy and the time.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use indexmap::IndexMap;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::Pid;
use rawpmc_linux::energy::{SensorRequest, Sensors};
use rawpmc_linux::perf::Choice;
use rawpmc_linux::source::{Column, Interval, PerfSet, Sample};
use rawpmc_linux::topology::Topology;
use rawpmc_model::{Code, Error, Reason, Ring};
use rawpmc_read::sys::tsc;

use super::process::Process;
use super::wanted::{Key, Wanted};
use crate::results::TLPC_ENERGY_KEY;

const DETACHED: &str = "a process ran a set-id program, and the kernel detached its counters";
const MOST_PROCESSES: usize = 4096;
/// Counters may use up every other descriptor, and a report can still be written.
const SPARE_DESCRIPTORS: usize = 8;

/// Opens the energy of the packages. The descriptors can read nothing else, so they may outlive root's rights.
pub(crate) fn open_energy() -> Sensors {
    Sensors::open(&SensorRequest::PACKAGES_WITHOUT_MSR)
}

/// A region that has begun.
pub(super) struct Running {
    pub process: Rc<Process>,
    counts: Interval<PerfSet>,
    energy: Interval<Sensors>,
    started: u64,
    /// How many children of the process had been detached before it began.
    detached_before: usize,
}

/// One call of a region.
pub(super) struct Record {
    pub name: String,
    pub sample: Sample,
}

pub(crate) struct Instrument {
    pub(super) choice: Choice,
    pub(super) columns: Vec<Column>,
    pub(super) keys: Vec<Key>,
    sensors: Sensors,
    /// The domain that TLPC-sensor reports: the package of the first CPU.
    pub(super) first_package: String,
    with_family: bool,
    /// All regions of a process share its counters, which outlast them until the next [`tidy`](Self::tidy).
    processes: HashMap<Pid, Rc<Process>>,
    most_processes: usize,
}

impl Instrument {
    /// Measures for the user that this process runs as.
    pub fn new(wanted: &Wanted<'_>, sensors: Sensors, with_family: bool) -> anyhow::Result<Self> {
        let (_, descriptors) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, descriptors, descriptors)?;
        let (choice, columns, keys) = wanted.resolve()?;
        // A process takes one descriptor for `/proc`, and one for each event on each of two kinds of core.
        let each = 1 + 2 * choice.selection.events.len();
        let most_processes = (usize::try_from(descriptors)? / each).clamp(1, MOST_PROCESSES);
        let first_package = format!("package-{}", Topology::HERE.places().first().map_or(0, |it| it.package));
        let processes = HashMap::new();
        Ok(Self { choice, columns, keys, sensors, first_package, with_family, processes, most_processes })
    }

    /// The lines that say what this user may count, and which keys will be null.
    pub fn notices(&self) -> Vec<String> {
        let scope = if self.with_family { "all threads and children of a process" } else { "one thread" };
        let mut notices = vec![match self.choice.ring {
            _ if self.choice.selection.events.is_empty() => {
                "counting nothing: this user may not use perf".into()
            }
            Ring::User => format!("counting {scope} in user mode only"),
            Ring::Kernel => format!("counting {scope} in kernel mode only"),
            _ => format!("counting {scope} in user and kernel mode"),
        }];
        let mut null: IndexMap<String, Vec<&str>> = IndexMap::new();
        let events = self.keys.iter().map(|key| (&key.name[..], key.column.clone().err()));
        for (key, reason) in
            [(TLPC_ENERGY_KEY, self.why_no_energy().map(String::from))].into_iter().chain(events)
        {
            reason.into_iter().for_each(|reason| null.entry(reason).or_default().push(key));
        }
        notices
            .extend(null.iter().map(|(reason, keys)| format!("{} will be null: {reason}", keys.join(", "))));
        notices.extend(self.choice.selection.notes.iter().map(|note| format!("note: {note}")));
        notices
    }

    pub(super) fn begin(&mut self, pid: Pid) -> Result<Running, Error> {
        let process = match self.processes.get(&pid).filter(|process| process.is_counted()) {
            Some(process) => Rc::clone(process),
            None => self.open(pid)?,
        };
        let (mut counts, mut energy) =
            (Interval::new(&*process.events.borrow()), Interval::new(&self.sensors));
        let detached_before = process.count_detached_children();
        energy.start(&mut self.sensors);
        let started = tsc::now();
        counts.start(&mut process.events.borrow_mut());
        Ok(Running { process, counts, energy, started, detached_before })
    }

    fn open(&mut self, pid: Pid) -> Result<Rc<Process>, Error> {
        if self.is_full() && !self.processes.contains_key(&pid) {
            let cause = format!("{} processes have open regions, which is the limit", self.most_processes);
            return Err(Error::unavailable(cause).with_cure("stop some"));
        }
        let _spare = [(); SPARE_DESCRIPTORS].map(|()| std::fs::File::open("/"));
        let process = Rc::new(Process::open(pid, &self.choice, self.with_family)?);
        self.processes.insert(pid, Rc::clone(&process));
        Ok(process)
    }

    /// What `region` has measured so far.
    pub(super) fn sample(&mut self, region: &mut Running) -> Sample {
        let (process, events) = (&region.process, &mut *region.process.events.borrow_mut());
        region.counts.end(events);
        let ticks = Some(tsc::now().saturating_sub(region.started));
        region.energy.end(&mut self.sensors);
        let is_detached = process.is_detached() || process.count_detached_children() > region.detached_before;
        let withheld = is_detached.then(|| Code::Detached.because(DETACHED));
        Sample {
            withheld,
            ticks,
            shared: region.energy.sample(&self.sensors).shared,
            ..region.counts.sample(events)
        }
    }

    /// Why some package's energy cannot be read.
    pub(super) fn why_no_energy(&self) -> Option<Reason> {
        let reason = Reason::from(self.sensors.availability().into_iter().find_map(|(_, it)| it.err())?);
        // The library's cure is to run as root, which alone would not help here.
        let cure = "sudo rawpmc sensor --user USER --share-energy, or sudo rawpmc setup --energy-group GROUP";
        Some(if reason.code == Code::Forbidden { reason.with_cure(cure) } else { reason })
    }

    /// Whether there is no room for another process, even once those that no region uses are closed.
    pub(super) fn is_full(&mut self) -> bool {
        if self.processes.len() >= self.most_processes {
            self.close_unused();
        }
        self.processes.len() >= self.most_processes
    }

    fn close_unused(&mut self) {
        self.processes.retain(|_, process| Rc::strong_count(process) > 1);
    }

    /// Closes the counters that no region uses, and reads the energy so that no wrap goes unseen.
    pub(super) fn tidy(&mut self) {
        self.close_unused();
        Interval::new(&self.sensors).end(&mut self.sensors);
    }

    /// How often to [`tidy`](Self::tidy). With nothing open there is no need, and waking costs energy.
    pub(super) fn tidy_interval(&self) -> Option<Duration> {
        (!self.processes.is_empty()).then(|| self.sensors.poll_interval().min(Duration::from_secs(1)))
    }
}
