//! Measuring regions of other processes: their counters, the package's energy and the time.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use indexmap::IndexMap;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::{Pid, Uid};
use rawpmc::{Error, Ring};
use rawpmc_linux::energy::{Reading, Selection, Sensors, Totals};
use rawpmc_linux::perf::Choice;
use rawpmc_linux::shared_counters::{Count, Span};
use rawpmc_linux::topology::Topology;
use rawpmc_model::report::Energy;
use rawpmc_read::sys::tsc;

use super::process::Process;
use super::tlpc::ENERGY_KEY;
use super::wanted::{Column, Wanted};

pub(super) const DETACHED: &str = "a process ran a set-id program, and the kernel detached its counters";
const MOST_PROCESSES: usize = 4096;
/// Counters may use up every other descriptor, and a report can still be written.
const SPARE_DESCRIPTORS: usize = 8;

/// The energy of the packages.
pub(crate) struct Meter {
    sensors: Sensors,
    /// The domain that TLPC-sensor reports: the package of the first CPU.
    first_package: String,
}

impl Meter {
    /// What it opens can read energy and nothing else, so it may outlive root's rights.
    pub fn open() -> Self {
        let package = Topology::HERE.places().first().map_or(0, |place| place.package);
        Self {
            sensors: Sensors::open(&Selection::PACKAGES_WITHOUT_MSR),
            first_package: format!("package-{package}"),
        }
    }

    fn read(&mut self) -> Reading {
        let mut reading = self.sensors.slot();
        self.sensors.read(&mut reading);
        reading
    }

    pub(super) fn totals<'a>(&self, calls: impl IntoIterator<Item = &'a Figures>) -> Totals {
        let mut totals = self.sensors.totals();
        calls.into_iter().for_each(|call| totals.add(&call.energy[0], &call.energy[1]));
        totals
    }

    /// `None` also where the counter may have wrapped unseen.
    pub(super) fn first_package(&self, call: &Figures) -> Option<Energy> {
        let totals = self.totals([call]);
        totals.all_packages().and(totals.get(&self.first_package))
    }

    pub(super) fn is_too_short(&self, call: &Figures) -> bool {
        self.totals([call]).below_resolution(&self.first_package).is_some()
    }

    pub(super) fn is_absent(&self) -> bool {
        self.sensors.availability().iter().any(|(_, source)| source.is_err())
    }

    fn why_absent(&self) -> Option<String> {
        let reason = self
            .sensors
            .availability()
            .into_iter()
            .find_map(|(_, source)| source.err())?
            .reason()
            .to_string();
        // The library's cure is to run as root, which alone would not help here.
        Some(reason.replace("run as root", "sudo rawpmc sensor --user USER --share-energy"))
    }
}

/// A region that has begun.
pub(super) struct Running {
    pub process: Rc<Process>,
    span: Span,
    energy: Reading,
    started: u64,
}

/// What one call of a region measured.
#[derive(Clone)]
pub(super) struct Figures {
    /// In the order of the choice.
    pub counts: Vec<Count>,
    /// If so, the counts cover only part of the call, and are not to be given.
    pub is_detached: bool,
    pub ticks: u64,
    energy: [Reading; 2],
}

pub(super) struct Record {
    pub name: String,
    pub figures: Figures,
}

pub(crate) struct Instrument {
    pub(super) choice: Choice,
    pub(super) columns: Vec<Column>,
    pub(super) meter: Meter,
    user: Uid,
    with_family: bool,
    /// All regions of a process share its counters, which outlast them until the next [`tidy`](Self::tidy).
    processes: HashMap<Pid, Rc<Process>>,
    most_processes: usize,
}

impl Instrument {
    /// Measures for the user that this process runs as.
    pub fn new(wanted: &Wanted<'_>, meter: Meter, with_family: bool) -> anyhow::Result<Self> {
        let (_, descriptors) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, descriptors, descriptors)?;
        let (choice, columns) = wanted.resolve()?;
        // One for `/proc`, and one for each event on each of two kinds of core.
        let each = 1 + 2 * choice.selection.events.len();
        let most_processes = (usize::try_from(descriptors)? / each).clamp(1, MOST_PROCESSES);
        let (user, processes) = (Uid::effective(), HashMap::new());
        Ok(Self { choice, columns, meter, user, with_family, processes, most_processes })
    }

    /// What this user may count, and once each, the keys that will be null.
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
        let events = self.columns.iter().map(|column| (&column.key[..], column.event.clone().err()));
        for (key, reason) in [(ENERGY_KEY, self.meter.why_absent())].into_iter().chain(events) {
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
        let (energy, started) = (self.meter.read(), tsc::now());
        Ok(Running { span: process.counters.begin(), process, energy, started })
    }

    fn open(&mut self, pid: Pid) -> Result<Rc<Process>, Error> {
        if self.is_full() {
            self.close_unused();
        }
        if self.is_full() && !self.processes.contains_key(&pid) {
            let cause = format!("{} processes have open regions, which is the limit", self.most_processes);
            return Err(Error::unavailable(cause).with_cure("stop some"));
        }
        let _spare = [(); SPARE_DESCRIPTORS].map(|()| std::fs::File::open("/"));
        let process = Rc::new(Process::open(pid, self.user, &self.choice, self.with_family)?);
        self.processes.insert(pid, Rc::clone(&process));
        Ok(process)
    }

    /// The figures so far.
    pub(super) fn figures(&mut self, region: &mut Running) -> Figures {
        let counts = region.span.counts();
        let ticks = tsc::now().saturating_sub(region.started);
        let energy = [region.energy.clone(), self.meter.read()];
        let is_detached = region.process.is_detached() || region.span.has_lost_a_child();
        Figures { counts, is_detached, ticks, energy }
    }

    pub(super) fn is_full(&self) -> bool {
        self.processes.len() >= self.most_processes
    }

    pub(super) fn close_unused(&mut self) {
        self.processes.retain(|_, process| Rc::strong_count(process) > 1);
    }

    /// Closes the counters that no region uses, and reads the energy so that no wrap goes unseen.
    pub(super) fn tidy(&mut self) {
        self.close_unused();
        self.meter.read();
    }

    /// How often to [`tidy`](Self::tidy). With nothing open there is no need, and waking costs energy.
    pub(super) fn tidy_interval(&self) -> Option<Duration> {
        (!self.processes.is_empty()).then(|| self.meter.sensors.poll_interval().min(Duration::from_secs(1)))
    }
}
