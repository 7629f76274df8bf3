//! Named regions take memory only while enough is left for the program and for their own report. A
//! failed allocation would abort the program.

use std::ops::Deref;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use nix::sys::resource::{Resource, getrlimit};

use crate::sys::words::Words;

/// How many bytes must stay free for the program, beside those for the report.
const LEAST_FREE: usize = 16 << 20;
/// About how much memory one region needs while a whole report is made and written.
pub(super) const BYTES_PER_REGION: usize = 16 << 10;
/// Under a limit on memory, histograms take at most that limit divided by this.
const HISTOGRAMS_SHARE: u64 = 16;

/// How many [`RoomForReport`]s there are.
static REGIONS: AtomicUsize = AtomicUsize::new(0);
/// The bytes that are mapped for histograms.
static HISTOGRAMS: AtomicUsize = AtomicUsize::new(0);

/// Whether the kernel would give `bytes` more.
pub(super) fn is_available(bytes: usize) -> bool {
    !Words::reserve(bytes.div_ceil(size_of::<u64>())).is_empty()
}

/// Whether the regions may take `bytes` more.
pub(super) fn has_room_for(bytes: usize) -> bool {
    is_available(bytes + LEAST_FREE + REGIONS.load(Relaxed) * BYTES_PER_REGION)
}

/// `length` zeroed words, if the regions may take that many.
pub(super) fn map(length: usize) -> Option<Words> {
    has_room_for(length * size_of::<u64>()).then(|| Words::reserve(length)).filter(|words| !words.is_empty())
}

/// While this lives, the regions leave enough memory free to report one more of them.
pub(super) struct RoomForReport(());

impl RoomForReport {
    pub fn new() -> Self {
        REGIONS.fetch_add(1, Relaxed);
        Self(())
    }
}

impl Drop for RoomForReport {
    fn drop(&mut self) {
        REGIONS.fetch_sub(1, Relaxed);
    }
}

/// Zeroed words that are counted in `HISTOGRAMS` for as long as they are mapped.
pub(super) struct Histograms(Words);

impl Histograms {
    pub fn map(length: usize) -> Option<Self> {
        let limit = |resource| getrlimit(resource).map_or(u64::MAX, |(soft, _)| soft);
        let share = limit(Resource::RLIMIT_AS).min(limit(Resource::RLIMIT_DATA)) / HISTOGRAMS_SHARE;
        let bytes = length * size_of::<u64>();
        let words = ((HISTOGRAMS.load(Relaxed) + bytes) as u64 <= share).then(|| map(length))??;
        HISTOGRAMS.fetch_add(bytes, Relaxed);
        Some(Self(words))
    }
}

impl Deref for Histograms {
    type Target = Words;

    #[inline(always)]
    fn deref(&self) -> &Words {
        &self.0
    }
}

impl Drop for Histograms {
    fn drop(&mut self) {
        HISTOGRAMS.fetch_sub(size_of_val(&*self.0), Relaxed);
    }
}
