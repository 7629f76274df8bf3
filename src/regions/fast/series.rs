//! Any number of rows of counts in bounded memory. One thread adds rows, and any may read.
//!
//! Adding a row only stores it. When the store is full, its rows are *folded*: added to sums and
//! histograms, two lanes at a time. That takes far fewer instructions than doing so row by row.
//!
//! | Part | Holds |
//! |---|---|
//! | first rows | the first two, on the heap, so that a region that is seldom called takes no page of its own |
//! | blocks | 128 rows each: the first pair of lanes of all of them, then the second, and so on; mapped at the next row |
//! | folds | a [`Fold`] for each pair of lanes |
//! | histograms | one for each lane, with a page for each power of two; mapped at the first fold |
//!
//! Histograms take megabytes of address space. Where a limit leaves none for them, rows are folded into
//! sorted lists of the buckets in use, which is slower and gives the same figures.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, fence};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;

use crate::regions::distribution::{BUCKETS, Distribution, MANTISSA_DROPPED, OFFSET, middle_of};
use crate::regions::memory::{self, Histograms};
use crate::sys::pair::Pair;
use crate::sys::words::Words;

/// Counts must be below 2^this.
pub(super) const COUNT_BITS: u32 = 52;
/// The bits of 2^52 as an `f64`. With a count in its low bits, it is 2^52 plus the count.
const BIAS: u64 = 0x4330_0000_0000_0000;

const FIRST_ROWS: usize = 2;
const BLOCK_ROWS: usize = 128;
/// The words that one pair of lanes takes in a block.
const STRIDE: usize = 2 * BLOCK_ROWS;
/// How many blocks fill before the first fold; until then percentiles are exact. After it only one block
/// is used, to spare the cache.
const EXACT_BLOCKS: usize = 8;
/// How many words must follow the start of a histogram, so that a 16-bit index needs no bounds check.
const REACH: usize = 1 << 16;
/// How often a reader retries the seqlock before it gives up.
const READ_ATTEMPTS: usize = 10_000;

type Cell = [AtomicU64; 2];
/// Four statistics of the folded counts: the uncorrected sum, the sum, the least and the most. For the last
/// three, each count is first raised to at least the baseline, and has [`BIAS`] added.
type Fold = [Cell; 4];

#[derive(Default)]
pub(super) struct Series {
    /// Room for the first rows, one after the other, and how many of its cells are in use. They are never folded.
    first_rows: Box<[Cell]>,
    first_cells: AtomicUsize,
    /// The blocks and the folds.
    words: OnceLock<Words>,
    /// Holds `None` if there was no room for them at the first fold.
    histograms: OnceLock<Option<Histograms>>,
    /// For each lane, the rows that were folded with no histogram.
    lists: Mutex<Vec<Distribution>>,
    pairs: usize,
    /// The word at which the next row starts. With 32 bits, adding to it needs no check for overflow.
    cursor: AtomicU32,
    /// How many rows are in the folds and histograms.
    folded: AtomicU64,
    /// The seqlock. It is odd while rows are being folded or discarded.
    version: AtomicU64,
}

impl Series {
    pub fn new(pairs: usize) -> Self {
        let first_rows = (0..FIRST_ROWS * pairs).map(|_| Cell::default()).collect();
        Self { first_rows, ..Self::without_first_rows(pairs) }
    }

    /// A series that allocates nothing, and so maps its blocks for its first row.
    pub fn without_first_rows(pairs: usize) -> Self {
        Self { pairs, ..Self::default() }
    }

    pub fn has_blocks(&self) -> bool {
        self.words.get().is_some()
    }

    /// Adds a row, or returns false if memory is short. `baseline` is what to subtract from each count,
    /// and must be the same in every call.
    #[must_use]
    pub fn push(&self, row: &[Pair], baseline: &[Pair]) -> bool {
        if !self.has_blocks() {
            let used = self.first_cells.load(Relaxed);
            if let Some(cells) = self.first_rows.get(used..used + row.len()) {
                row.iter().zip(cells).for_each(|(pair, cell)| pair.store(cell));
                self.first_cells.store(used + row.len(), Release);
                return true;
            }
            let Some(words) = memory::map((EXACT_BLOCKS + 1) * self.pairs * STRIDE) else { return false };
            self.words.get_or_init(|| words);
        }
        let cursor = self.cursor.load(Relaxed) as usize;
        self.push_within_block(row)
            || self.store(cursor, row) && self.end_block(cursor / (self.pairs * STRIDE) + 1, baseline)
    }

    /// Adds a row, or returns false if there is no block or it would fill one. [`push`](Self::push) must then add it.
    #[inline(always)]
    #[must_use]
    pub fn push_within_block(&self, row: &[Pair]) -> bool {
        let cursor = self.cursor.load(Relaxed);
        let next = cursor.wrapping_add(2);
        let fits = !(next as usize).is_multiple_of(STRIDE) && self.store(cursor as usize, row);
        if fits {
            self.cursor.store(next, Release);
        }
        fits
    }

    #[inline(always)]
    fn store(&self, cursor: usize, row: &[Pair]) -> bool {
        let Some(words) = self.words.get().and_then(|words| words.get(cursor..cursor + row.len() * STRIDE))
        else {
            return false;
        };
        let ((twos, odd), (columns, last)) = (row.as_chunks(), words.as_chunks::<STRIDE>().0.as_chunks());
        for (&two, columns) in twos.iter().zip(columns) {
            Pair::store_two(two, columns);
        }
        for (pair, column) in odd.iter().zip(last) {
            pair.store(&column.as_chunks().0[0]);
        }
        true
    }

    /// Moves on to the next block, or folds the `blocks` that are full.
    #[inline(never)]
    fn end_block(&self, blocks: usize, baseline: &[Pair]) -> bool {
        let folded = self.folded.load(Relaxed);
        if folded == 0 && blocks < EXACT_BLOCKS {
            self.cursor.store((blocks * self.pairs * STRIDE).try_into().expect("a row is short"), Release);
            return true;
        }
        let map = || Histograms::map((2 * self.pairs - 1) * BUCKETS + REACH);
        let Some(histograms) = self.histograms.get_or_init(map) else {
            return self.fold_into_lists(baseline);
        };
        self.rewrite(|| {
            for (pair, &baseline) in baseline.iter().enumerate() {
                if folded == 0 {
                    Pair::new([f64::INFINITY.to_bits(); 2]).store(&self.fold_of(pair)[2]);
                }
                (0..blocks).for_each(|block| self.fold(block, pair, baseline, histograms));
            }
            self.folded.store(folded + (blocks * BLOCK_ROWS) as u64, Relaxed);
        });
        true
    }

    #[cold]
    fn fold_into_lists(&self, baseline: &[Pair]) -> bool {
        if !memory::has_room_for(0) {
            return false;
        }
        self.rewrite(|| {
            let mut lists = self.lists();
            lists.resize(2 * self.pairs, Distribution::default());
            for (lane, list) in lists.iter_mut().enumerate() {
                let cells = (0..EXACT_BLOCKS).flat_map(|block| self.column(block, lane / 2));
                let counts = cells.map(|cell| Pair::load(cell).lanes()[lane % 2]);
                list.add(&Distribution::of(counts, baseline[lane / 2].lanes()[lane % 2]));
                list.bin();
            }
        });
        true
    }

    fn lists(&self) -> MutexGuard<'_, Vec<Distribution>> {
        self.lists.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds one pair of lanes of one block to its [`Fold`] and histograms. SSE2 has no 64-bit integer
    /// minimum or maximum, so it works on the counts as `f64`, whose top bits also give the bucket.
    #[inline(always)]
    fn fold(&self, block: usize, pair: usize, baseline: Pair, histograms: &[AtomicU64]) {
        let bias = Pair::new([BIAS; 2]);
        let floor = baseline.or(bias);
        let origin = floor.float_sub(Pair::new([(OFFSET as f64).to_bits(); 2]));
        let histograms = [histogram(histograms, 2 * pair), histogram(histograms, 2 * pair + 1)];
        let fold = self.fold_of(pair);
        let [mut uncorrected, mut sum, mut least, mut most] = fold.each_ref().map(Pair::load);
        for cells in self.column(block, pair).as_chunks().0 {
            for counts in Pair::load_four(cells) {
                uncorrected = uncorrected.wrapping_add(counts);
                let biased = counts.or(bias).float_max(floor);
                sum = sum.wrapping_add(biased);
                (least, most) = (least.float_min(biased), most.float_max(biased));
                for (histogram, bucket) in
                    histograms.iter().zip(biased.float_sub(origin).field::<MANTISSA_DROPPED>())
                {
                    add_one(&histogram[bucket]);
                }
            }
        }
        for (value, cell) in [uncorrected, sum, least, most].into_iter().zip(fold) {
            value.store(cell);
        }
    }

    pub fn clear(&self) {
        self.rewrite(|| {
            self.first_cells.store(0, Relaxed);
            self.words.get().into_iter().for_each(Words::clear);
            self.histograms.get().into_iter().flatten().for_each(|histograms| histograms.clear());
            self.lists().clear();
            self.folded.store(0, Relaxed);
        });
    }

    /// Runs `change` and empties the blocks, under the seqlock.
    #[inline(always)]
    fn rewrite(&self, change: impl FnOnce()) {
        add_one(&self.version);
        fence(Release);
        change();
        self.cursor.store(0, Relaxed);
        fence(Release);
        add_one(&self.version);
    }

    /// Each lane's corrected counts. `None` if the seqlock was never free.
    ///
    /// The histograms are too large to copy between two folds, so the percentiles of a thread that
    /// is running may rest on a few more rows than its totals.
    pub fn read(&self, baseline: &[u64]) -> Option<Vec<Distribution>> {
        let Snapshot { folded, folds, rows, lists } = (0..READ_ATTEMPTS).find_map(|_| self.copy())?;
        let distributions = baseline.iter().enumerate().map(|(lane, &baseline)| {
            let counts = rows[lane / 2].iter().map(|pair| pair.lanes()[lane % 2]);
            let mut distribution = Distribution::of(counts, baseline);
            lists.get(lane).into_iter().for_each(|list| distribution.add(list));
            if let (Some(fold), Some(Some(histograms))) = (folds.get(lane / 2), self.histograms.get()) {
                let fold = fold.map(|pair| pair.lanes()[lane % 2]);
                distribution.add(&unfold(histogram(histograms, lane), folded, fold, BIAS + baseline));
            }
            distribution
        });
        Some(distributions.collect())
    }

    fn copy(&self) -> Option<Snapshot> {
        let version = self.version.load(Acquire);
        let (folded, cursor) = (self.folded.load(Relaxed), self.cursor.load(Acquire) as usize);
        let stored = cursor / (self.pairs * STRIDE) * BLOCK_ROWS + cursor % STRIDE / 2;
        let folds = (0..self.pairs).filter(|_| folded > 0);
        let folds = folds.map(|pair| self.fold_of(pair).each_ref().map(Pair::load)).collect();
        let cell = |pair, row| Pair::load(&self.column(row / BLOCK_ROWS, pair)[row % BLOCK_ROWS]);
        let first_rows = &self.first_rows[..self.first_cells.load(Acquire)];
        let first = |pair| first_rows.iter().skip(pair).step_by(self.pairs).map(Pair::load);
        let rows_of = |pair| first(pair).chain((0..stored).map(|row| cell(pair, row))).collect();
        let rows = (0..self.pairs).map(rows_of).collect();
        let lists = self.lists().clone();
        fence(Acquire);
        if version % 2 == 1 || self.version.load(Relaxed) != version {
            thread::yield_now();
            return None;
        }
        Some(Snapshot { folded, folds, rows, lists })
    }

    #[inline(always)]
    fn column(&self, block: usize, pair: usize) -> &[Cell; BLOCK_ROWS] {
        self.cells((block * self.pairs + pair) * STRIDE)
    }

    #[inline(always)]
    fn fold_of(&self, pair: usize) -> &Fold {
        self.cells(EXACT_BLOCKS * self.pairs * STRIDE + pair * 8)
    }

    #[inline(always)]
    fn cells<const N: usize>(&self, word: usize) -> &[Cell; N] {
        let words = self.words.get().expect("there are rows in the blocks");
        words[word..].as_chunks().0.first_chunk().expect("the layout has room")
    }
}

/// All of a series but its histograms, at one moment.
struct Snapshot {
    folded: u64,
    folds: Vec<[Pair; 4]>,
    /// The stored rows of each pair.
    rows: Vec<Vec<Pair>>,
    lists: Vec<Distribution>,
}

#[inline(always)]
fn histogram(all: &[AtomicU64], lane: usize) -> &[AtomicU64; REACH] {
    all[lane * BUCKETS..].first_chunk().expect("the layout has room")
}

/// The distribution of the `count` folded rows of one lane. `floor` is its baseline plus [`BIAS`].
fn unfold(histogram: &[AtomicU64], count: u64, fold: [u64; 4], floor: u64) -> Distribution {
    let [uncorrected, sum, least, most] = fold;
    let mut distribution = Distribution {
        count,
        uncorrected,
        total: sum.wrapping_sub(floor.wrapping_mul(count)),
        range: Some((least - floor, most - floor)),
        is_binned: true,
        weights: Vec::new(),
    };
    let weights = distribution.buckets().map(|bucket| (middle_of(bucket), histogram[bucket].load(Relaxed)));
    distribution.weights = weights.filter(|&(_, weight)| weight > 0).collect();
    distribution
}

/// Increments a word that only this thread writes, with no locked instruction.
#[inline(always)]
pub(super) fn add_one(word: &AtomicU64) {
    word.store(word.load(Relaxed).wrapping_add(1), Relaxed);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use rawpmc_model::report::{Percentiles, Value};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(48))]
        #[test]
        fn statistics_agree_with_sorting_every_count(
            counts in prop::collection::vec((0..1_u64 << COUNT_BITS, 0..52_u32), 1..2500),
            least_shift in 0..52_u32,
            baseline in 0..100_u64,
            has_histograms: bool,
        ) {
            let counts: Vec<u64> = counts.iter().map(|&(count, shift)| count >> shift.max(least_shift)).collect();
            let (series, baselines) = (Series::new(2), [Pair::ZERO, Pair::new([0, baseline])]);
            if !has_histograms {
                series.histograms.get_or_init(|| None);
            }
            for &count in &counts {
                prop_assert!(series.push(&[Pair::ZERO, Pair::new([1, count])], &baselines));
            }
            let (lane, mut got) = (series.read(&[0, 0, 0, baseline]).unwrap().remove(3), Value::default());
            lane.describe(&mut got);
            let corrected: Vec<u64> = counts.iter().map(|count| count.saturating_sub(baseline)).collect();
            let exact = Value::from_samples("", "", &corrected);
            prop_assert_eq!((lane.total, lane.uncorrected), (exact.total, counts.iter().sum()));
            prop_assert_eq!((got.count, got.min, got.max), (exact.count, exact.min, exact.max));
            prop_assert!(counts.len() > 1000 || got.percentiles == Percentiles::Exact);
            for (ours, right) in [(got.median, exact.median), (got.p99, exact.p99)] {
                let slack = if got.percentiles == Percentiles::Exact { 0 } else { right / 1000 };
                prop_assert!(ours.abs_diff(right) <= slack, "{ours}, not {right}");
            }
        }
    }
}
