//! What a back end hands over to become a [`Metrics`](super::Metrics).

use std::any::Any;

use rawpmc_model::error::Error;
use rawpmc_model::event::{Ring, Selection};
use rawpmc_model::report::Backend;
use rawpmc_read::checks::Checks;
use rawpmc_read::sys::Routines;

use super::mapped::MappedChecks;
use super::reads::Reads;

/// How the routine's readings become counts.
pub(super) enum Counters {
    Raw(Checks),
    Mapped(MappedChecks),
    /// The routine reads only the TSC.
    None,
}

/// What must stay alive while the counters are read: locks, descriptors, the thread's confinement.
#[derive(Default)]
pub(super) struct Holds(Vec<Box<dyn Any>>);

impl Holds {
    pub fn keep(&mut self, guard: impl Any) {
        self.0.push(Box::new(guard));
    }
}

pub(super) struct Parts {
    pub backend: Backend,
    pub ring: Ring,
    pub selection: Selection,
    pub program: Routines,
    pub counters: Counters,
    /// Events to be read by system call.
    pub reads: Option<Reads>,
    /// The selection's hardware events take the first slots. `raw` may read one more counter.
    pub hardware_slots: usize,
    /// Whether the routine's token shows context switches.
    pub sees_switches: bool,
    /// Whether the set-up asks for energy.
    pub energy: bool,
    pub holds: Holds,
}

impl Parts {
    /// The `clock` back end, from which the others differ by what they add.
    pub fn clock(ring: Ring, selection: Selection) -> Result<Self, Error> {
        Ok(Self {
            backend: Backend::Clock,
            ring,
            selection,
            program: Routines::clock().map_err(|errno| Error::io("map memory", errno))?,
            counters: Counters::None,
            reads: None,
            hardware_slots: 0,
            sees_switches: false,
            energy: false,
            holds: Holds::default(),
        })
    }
}
