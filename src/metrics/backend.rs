//! What opening a back end yields, and how that becomes a [`Metrics`](super::Metrics).

use std::any::Any;
use std::sync::Arc;

use rawpmc_model::report::Backend;
use rawpmc_model::{Error, Ring, Selection};
use rawpmc_read::checks::Checks;
use rawpmc_read::sys::Routines;

use super::mapped::{MappedChecks, MappedEvents};
use super::reads::Reads;

/// What the assembly routines read, with the checks that turn their readings into counts.
pub(crate) enum Readout {
    Raw(Checks),
    Mapped(MappedChecks),
    TscOnly,
}

impl Readout {
    /// Whether the readings show a context switch, with no system call.
    pub fn sees_switches(&self) -> bool {
        match self {
            Self::Raw(checks) => checks.sees_switches(),
            Self::Mapped(_) => true,
            Self::TscOnly => false,
        }
    }
}

/// What is counted, and how.
pub(crate) struct Counting {
    pub backend: Backend,
    pub ring: Ring,
    pub selection: Selection,
    pub readout: Readout,
    /// The hardware events take the first slots of a sample. `raw` may read one more counter, as a check.
    pub hardware_slots: usize,
    /// Whether `rawpmc setup` or `rawpmc run` asks for energy.
    pub energy_by_default: bool,
    /// Locks and affinity guards that must live for as long as the counters are read.
    pub guards: Vec<Box<dyn Any>>,
}

/// An open back end.
pub(super) struct Opened {
    pub counting: Counting,
    /// `None` if `rdpmc` reads no counter.
    pub routines: Option<Routines>,
    /// The hardware events that must be read by system call.
    pub reads: Option<Reads>,
}

impl Opened {
    /// A back end with no counter yet. `raw` and `perf` go on to add theirs.
    pub fn new(backend: Backend, ring: Ring, selection: Selection) -> Self {
        let counting = Counting {
            backend,
            ring,
            selection,
            readout: Readout::TscOnly,
            hardware_slots: 0,
            energy_by_default: false,
            guards: Vec::new(),
        };
        Self { counting, routines: None, reads: None }
    }

    /// Makes the routines read these perf events.
    pub fn read_with_rdpmc(&mut self, events: Arc<MappedEvents>) -> Result<(), Error> {
        self.routines = Some(Routines::perf(Arc::clone(&events.pages)).map_err(cannot_map)?);
        self.counting.readout = Readout::Mapped(MappedChecks::new(events));
        Ok(())
    }
}

pub(super) fn cannot_map(cause: rawpmc_read::sys::Errno) -> Error {
    Error::io("map memory", cause)
}
