//! The mapped pages of one thread's perf events, through which `rdpmc` reads them.

use std::fs::File;
use std::mem::offset_of;

use perf_event_open_sys::bindings::perf_event_mmap_page;

use super::pages::Pages;
use super::routines::{self, Family, PAGE, Routine};
use super::{rdpmc, rseq};
use crate::record::MOST_COUNTERS;

/// The pages keep the events open, so their descriptors can be closed.
pub(crate) struct EventPages {
    pub(super) pages: Pages,
    pub(super) routine: Routine,
    pub events: usize,
    kinds_of_core: usize,
    /// Of the counters, in bits.
    pub width: u32,
}

/// An event's page, as the kernel left it when the event last got or lost its counter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct PageState {
    /// Changes with every update of the page.
    pub sequence: u32,
    pub has_counter: bool,
    /// For how many nanoseconds its thread had run.
    pub enabled: u64,
    /// Of those, how many it had a counter for.
    pub running: u64,
}

impl PageState {
    /// Of shared page `index`. The page may change meanwhile, so read it until it reads the same twice.
    pub fn read(pages: &Pages, index: usize) -> Self {
        let field = |offset| pages.word(index * PAGE + offset);
        let [lock @ .., _, _, _, _] = field(offset_of!(perf_event_mmap_page, lock)).to_le_bytes();
        Self {
            sequence: u32::from_le_bytes(lock),
            // `index` is the upper half of the same word.
            has_counter: field(offset_of!(perf_event_mmap_page, lock)) >> 32 != 0,
            enabled: field(offset_of!(perf_event_mmap_page, time_enabled)),
            running: field(offset_of!(perf_event_mmap_page, time_running)),
        }
    }
}

impl EventPages {
    /// `sets` has the same events once for each kind of core. `None` where `rdpmc` cannot read them, or
    /// the process may lock no more memory.
    pub fn map(sets: &[Vec<&File>], is_hybrid: bool) -> Option<Self> {
        // Only a restartable sequence is safe from a move to a core that lacks the counter. A set
        // that is left out reads as zeros, like events that have no counter.
        let (family, room) = match sets {
            [_] if !is_hybrid => (Family::Perf, 0),
            _ if !rseq::is_registered() => return None,
            [_] => (Family::HybridPerf, MOST_COUNTERS),
            [first, second] if first.len() == second.len() => (Family::HybridPerf, MOST_COUNTERS),
            _ => return None,
        };
        let events = Some(sets[0].len()).filter(|count| (1..=MOST_COUNTERS).contains(count))?;
        rdpmc::place()?;
        let mut pages = Pages::new(room + events).ok()?;
        let mut width = 0;
        for (set, files) in sets.iter().enumerate() {
            for (index, file) in (set * MOST_COUNTERS..).zip(files) {
                pages.map(index, file).ok()?;
                width = rdpmc_width(&pages, index)?;
            }
        }
        Some(Self {
            pages,
            routine: routines::reading(family, events),
            events,
            kinds_of_core: sets.len(),
            width,
        })
    }

    /// A kind of core that has no events reads as zeros.
    pub fn state(&self, kind_of_core: usize, event: usize) -> PageState {
        if kind_of_core >= self.kinds_of_core {
            return PageState::default();
        }
        PageState::read(&self.pages, kind_of_core * MOST_COUNTERS + event)
    }
}

/// The counters' width, if shared page `index` is of an event that `rdpmc` may read.
fn rdpmc_width(pages: &Pages, index: usize) -> Option<u32> {
    const CAP_USER_RDPMC: u64 = 1 << 2;
    let field = |offset| pages.word(index * PAGE + offset);
    let capabilities = field(offset_of!(perf_event_mmap_page, __bindgen_anon_1));
    let width = (field(offset_of!(perf_event_mmap_page, pmc_width)) & 0xffff) as u32;
    (capabilities & CAP_USER_RDPMC != 0 && (1..=64).contains(&width)).then_some(width)
}
