//! What `rawpmc run` tells the library inside the command that it measures.
//!
//! Its events hold the counters, so events opened in the command would compete with them. It lends
//! its descriptors instead.

use std::os::fd::RawFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::{env, fs};

use serde::{Deserialize, Serialize};

use super::event::{Event, Scheduling, Scope};
use crate::event::{Ring, Selection};
use crate::sys;

/// The events of one pass. The command may link another release than `run`, so it has a version.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Loan {
    format: u32,
    pub(crate) ring: Ring,
    /// What regions are to count.
    pub selection: Selection,
    /// Whether regions are to measure energy.
    pub energy: bool,
    /// The table files that the events' names may need.
    pub tables: Vec<PathBuf>,
    /// One for each hardware event. `None` leaves the counters to the command, to open for itself.
    pub(crate) events: Option<Vec<LentEvent>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LentEvent {
    /// For each kind of core, the descriptor and the kernel's id of its event.
    pub descriptors: Vec<(RawFd, u64)>,
    pub is_partial: bool,
}

impl Loan {
    /// Names the file that holds the loan, as JSON.
    pub const VARIABLE: &str = "RAWPMC_RUN_COUNTERS";
    /// How each reason begins for which a region could not use the loan. It is `run`'s sign to give
    /// the regions passes of their own.
    pub const UNUSABLE: &str = "`rawpmc run` has the counters";
    const FORMAT: u32 = 1;

    /// Asks the command to count `selection` by itself.
    pub fn without_descriptors(ring: Ring, selection: Selection) -> Self {
        Self { format: Self::FORMAT, ring, selection, energy: false, tables: Vec::new(), events: None }
    }

    /// `None` outside `rawpmc run`, and once that has ended.
    pub(crate) fn from_environment() -> Option<Self> {
        Self::parse(&fs::read_to_string(env::var_os(Self::VARIABLE)?).ok()?)
    }

    fn parse(text: &str) -> Option<Self> {
        serde_json_wasm::from_str(text).ok().filter(|loan: &Self| loan.format == Self::FORMAT)
    }
}

impl LentEvent {
    /// `None` if a descriptor was closed, or its number has been used again.
    pub fn borrow(&self) -> Option<Event> {
        let copy = |&(fd, id): &(RawFd, u64)| {
            sys::perf::duplicate(fd).ok().filter(|file| sys::perf::id(file) == Ok(id)).map(Arc::new)
        };
        Some(Event {
            files: self.descriptors.iter().map(copy).collect::<Option<_>>()?,
            scope: Scope { inherit: true, ..Scope::this_thread(Scheduling::Shared) },
            is_partial: self.is_partial,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsRawFd;

    use super::*;

    const FORMAT_1: &str = r#"{"format": 1, "ring": "user", "energy": false, "tables": [],
        "selection": {"formulas": [], "absent": [], "notes": [], "events": [{"name": "branches",
            "label": "Branches", "ring": "user", "source": {"hardware": {"config": 196, "extra": null}}}]},
        "events": [{"descriptors": [[64, 7]], "is_partial": false}]}"#;

    #[test]
    fn a_loan_of_format_1_opens_and_a_newer_one_is_ignored() {
        assert_eq!(Loan::parse(FORMAT_1).unwrap().events.unwrap()[0].descriptors, [(64, 7)]);
        assert_eq!(Loan::parse(&FORMAT_1.replace("\"format\": 1", "\"format\": 2")), None);
    }

    #[test]
    fn a_descriptor_that_is_closed_or_is_something_else_is_not_borrowed() {
        let file = fs::File::open("/dev/null").unwrap();
        for fd in [file.as_raw_fd(), -1, RawFd::MAX] {
            assert!(LentEvent { descriptors: vec![(fd, 0)], is_partial: false }.borrow().is_none());
        }
    }
}
