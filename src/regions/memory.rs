//! Named regions take memory only while enough is left for the program and for their own report. A
//! failed allocation would abort the program.

use std::ops::Deref;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use nix::sys::resource::{Resource, getrlimit};

use crate::sys::words::Words;

/// How many bytes must stay free for the program. On top of that, the report may need as much as the rows take.
const LEAST_FREE: usize = 16 << 20;
/// Under a limit on memory, histograms take at most that limit divided by this.
const HISTOGRAMS_SHARE: u64 = 16;

/// The bytes that are mapped for each purpose.
static ROWS: AtomicUsize = AtomicUsize::new(0);
static HISTOGRAMS: AtomicUsize = AtomicUsize::new(0);

/// Whether the kernel would give `bytes` more.
pub(super) fn is_available(bytes: usize) -> bool {
    !Words::reserve(bytes.div_ceil(size_of::<u64>())).is_empty()
}

/// Whether the regions may take `bytes` more.
pub(super) fn has_room_for(bytes: usize) -> bool {
    is_available(bytes + LEAST_FREE + ROWS.load(Relaxed))
}

/// Zeroed words that are counted in `ROWS` or `HISTOGRAMS` for as long as they are mapped.
pub(super) struct Mapping {
    words: Words,
    total: &'static AtomicUsize,
}

impl Mapping {
    pub fn for_rows(words: usize) -> Option<Self> {
        Self::new(words, &ROWS)
    }

    pub fn for_histograms(words: usize) -> Option<Self> {
        let limit = |resource| getrlimit(resource).map_or(u64::MAX, |(soft, _)| soft);
        let share = limit(Resource::RLIMIT_AS).min(limit(Resource::RLIMIT_DATA)) / HISTOGRAMS_SHARE;
        let wanted = HISTOGRAMS.load(Relaxed) + words * size_of::<u64>();
        (wanted as u64 <= share).then(|| Self::new(words, &HISTOGRAMS))?
    }

    fn new(length: usize, total: &'static AtomicUsize) -> Option<Self> {
        let words =
            (length == 0 || has_room_for(length * size_of::<u64>())).then(|| Words::reserve(length))?;
        total.fetch_add(size_of_val(&*words), Relaxed);
        (words.len() == length).then_some(Self { words, total })
    }
}

impl Deref for Mapping {
    type Target = Words;

    #[inline(always)]
    fn deref(&self) -> &Words {
        &self.words
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        self.total.fetch_sub(size_of_val(&*self.words), Relaxed);
    }
}
