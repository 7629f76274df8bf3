//! The mapped pages of one thread's perf events, through which `rdpmc` reads them.

use std::fs::File;

use super::layout::{MOST_COUNTERS, PAGE, field};
use super::pages::Pages;
use super::routines::{self, Routine};
use super::{cpu, rseq, tsc};

/// The pages keep the events open, so their descriptors can be closed.
pub struct PerfPages {
    pub(super) pages: Pages,
    pub(super) routine: Routine,
    /// How many events there are for each kind of core.
    pub events: usize,
    kinds_of_core: usize,
    /// Of the counters, in bits.
    pub width: u32,
}

/// An event's page, as the kernel left it when the event last got or lost its counter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PageState {
    /// Changes with every update of the page.
    pub sequence: u32,
    /// Whether it has a counter now.
    pub has_counter: bool,
    /// For how many nanoseconds its thread had run.
    pub enabled: u64,
    /// Of those, how many it had a counter for.
    pub running: u64,
}

impl PageState {
    /// Of shared page `index`. The page may change meanwhile, so read it until it reads the same twice.
    pub fn read(pages: &Pages, index: usize) -> Self {
        let word = |offset| pages.word(index * PAGE + offset);
        let [lock @ .., _, _, _, _] = word(field::LOCK).to_le_bytes();
        Self {
            sequence: u32::from_le_bytes(lock),
            // `index` is the upper half of the same word.
            has_counter: word(field::LOCK) >> 32 != 0,
            enabled: word(field::TIME_ENABLED),
            running: word(field::TIME_RUNNING),
        }
    }
}

impl PerfPages {
    /// `sets` has the same events once for each kind of core. `None` where `rdpmc` cannot read them, or
    /// the process may lock no more memory.
    pub fn map(sets: &[Vec<&File>], is_hybrid: bool) -> Option<Self> {
        // Only a restartable sequence is safe from a move to a core that lacks the counter. A set
        // that is left out reads as zeros, like events that have no counter.
        let (is_hybrid, room) = match sets {
            [_] if !is_hybrid => (false, 0),
            _ if !rseq::is_registered() => return None,
            [_] => (true, MOST_COUNTERS),
            [first, second] if first.len() == second.len() => (true, MOST_COUNTERS),
            _ => return None,
        };
        let events = Some(sets[0].len()).filter(|count| (1..=MOST_COUNTERS).contains(count))?;
        cpu::place()?;
        let mut pages = Pages::new(room + events).ok()?;
        let mut width = 0;
        for (set, files) in sets.iter().enumerate() {
            for (index, file) in (set * MOST_COUNTERS..).zip(files) {
                pages.map(index, file).ok()?;
                width = rdpmc_width(&pages, index)?;
            }
        }
        tsc::adopt_from_perf(&pages);
        Some(Self {
            pages,
            routine: routines::perf(events, is_hybrid),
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
    let word = |offset| pages.word(index * PAGE + offset);
    let capabilities = word(field::CAPABILITIES);
    let width = (word(field::PMC_WIDTH) & 0xffff) as u32;
    (capabilities & CAP_USER_RDPMC != 0 && (1..=64).contains(&width)).then_some(width)
}
