//! What a back end hands over to become a [`Metrics`](super::Metrics).

use std::any::Any;

use super::mapped::MappedChecks;
use super::reads::Reads;
use crate::error::Error;
use crate::event::{Ring, Selection};
use crate::report::Backend;
use crate::sys::boxed::Boxed;
use rawpmc_read::checks::Checks;
use rawpmc_read::sys::Routines;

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
    pub selection: Boxed<Selection>,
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
    pub fn clock(ring: Ring, selection: Boxed<Selection>) -> Result<Boxed<Self>, Error> {
        Ok(Boxed::new(Self {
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
        }))
    }
}
