//! The calls of one region on one thread. That thread writes them, and any may read.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use rawpmc_linux::energy::Totals;
use rawpmc_model::reason::Reason;
use rawpmc_model::report::{Region, VERDICTS, Verdict};

use super::distribution::Distribution;
use super::series::{Series, add_one};
use super::summary::{Lane, Summary};
use crate::sys::pair::Pair;

/// How often the regions have been reset. A tally of an earlier epoch counts as empty, and its own
/// thread clears it at its next call.
pub(super) static EPOCH: AtomicU64 = AtomicU64::new(0);

/// What is wrong with a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Flaws {
    pub verdict: Verdict,
    /// Bit `n` stands for the thread's reason `n`.
    pub reasons: u64,
    /// By slot, as in a sample.
    pub estimated: u64,
    pub missing: u64,
}

impl Flaws {
    pub const NONE: Self = Self { verdict: Verdict::Clean, reasons: 0, estimated: 0, missing: 0 };

    #[inline]
    pub fn add(&mut self, other: Self) {
        self.verdict = self.verdict.max(other.verdict);
        self.reasons |= other.reasons;
        self.estimated |= other.estimated;
        self.missing |= other.missing;
    }
}

/// What is kept only on request, since it takes a lock.
#[derive(Default)]
pub(super) struct Extras {
    /// The row of each valid call, and whether it was switched.
    pub samples: Vec<(Box<[Pair]>, bool)>,
    pub energy: Option<Totals>,
}

pub(super) struct Tally {
    epoch: AtomicU64,
    /// The rows of clean and unchecked calls.
    undisturbed: Series,
    /// Made at the first such call. Holds `None` if memory was short then.
    switched: OnceLock<Option<Series>>,
    unchecked: AtomicU64,
    invalid: AtomicU64,
    reasons: AtomicU64,
    estimated: AtomicU64,
    missing: AtomicU64,
    extras: Mutex<Extras>,
}

impl Tally {
    /// `None` if memory is short.
    pub fn new(pairs: usize) -> Option<Self> {
        Some(Self {
            epoch: EPOCH.load(Relaxed).into(),
            undisturbed: Series::new(pairs)?,
            switched: OnceLock::new(),
            unchecked: 0.into(),
            invalid: 0.into(),
            reasons: 0.into(),
            estimated: 0.into(),
            missing: 0.into(),
            extras: Mutex::default(),
        })
    }

    /// For a node that stands for no region.
    pub fn empty() -> Self {
        Self::new(0).expect("no pairs take no memory")
    }

    /// Adds a clean call, unless that takes more than storing its row.
    #[inline(always)]
    #[must_use]
    pub fn add_clean(&self, row: &[Pair]) -> bool {
        self.is_current() && self.undisturbed.push_within_block(row)
    }

    /// Adds a call, unless there is no memory for its row.
    #[must_use]
    pub fn add(&self, row: &[Pair], baseline: &[Pair], flaws: Flaws) -> bool {
        if !self.is_current() {
            self.clear();
        }
        let mark = |word: &AtomicU64, bits| word.store(word.load(Relaxed) | bits, Relaxed);
        mark(&self.reasons, flaws.reasons);
        if flaws.verdict == Verdict::Invalid {
            add_one(&self.invalid);
            return true;
        }
        mark(&self.estimated, flaws.estimated);
        mark(&self.missing, flaws.missing);
        let series = match flaws.verdict {
            Verdict::Switched => self.switched.get_or_init(|| Series::new(row.len())).as_ref(),
            _ => Some(&self.undisturbed),
        };
        let is_stored = series.is_some_and(|series| series.push(row, baseline));
        if is_stored && flaws.verdict == Verdict::Unchecked {
            fence(Release);
            add_one(&self.unchecked);
        }
        is_stored
    }

    pub fn extras(&self) -> MutexGuard<'_, Extras> {
        self.extras.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline(always)]
    fn is_current(&self) -> bool {
        self.epoch.load(Relaxed) == EPOCH.load(Relaxed)
    }

    #[cold]
    fn clear(&self) {
        let epoch = EPOCH.load(Relaxed);
        self.undisturbed.clear();
        self.switched.get().into_iter().flatten().for_each(Series::clear);
        for word in [&self.unchecked, &self.invalid, &self.reasons, &self.estimated, &self.missing] {
            word.store(0, Relaxed);
        }
        let mut extras = self.extras();
        extras.samples = Vec::new();
        extras.energy.iter_mut().for_each(Totals::clear);
        self.epoch.store(epoch, Release);
    }

    /// The calls so far. The caller keeps the epoch from changing. `reasons` are the thread's.
    pub fn summary(&self, baseline: &[Pair], reasons: &[Reason]) -> Summary {
        let is_current = self.epoch.load(Acquire) == EPOCH.load(Relaxed);
        if is_current { self.summary_in_any_epoch(baseline, reasons) } else { Summary::default() }
    }

    /// For the tally's own thread, under which it cannot change.
    pub fn summary_in_any_epoch(&self, baseline: &[Pair], reasons: &[Reason]) -> Summary {
        let mut summary = Summary::default();
        let extras = self.extras();
        let unchecked = self.unchecked.load(Acquire);
        let switched = match self.switched.get() {
            Some(Some(series)) => series.read(baseline),
            _ => Some(vec![Distribution::default(); 2 * baseline.len()]),
        };
        let Some((undisturbed, switched)) = self.undisturbed.read(baseline).zip(switched) else {
            return Summary::unreadable();
        };
        let calls =
            [undisturbed[0].count - unchecked, switched[0].count, unchecked, self.invalid.load(Relaxed)];
        summary.verdicts = VERDICTS.into_iter().zip(calls).collect();
        let has = |word: &AtomicU64, bit: usize| bit < 64 && word.load(Relaxed) >> bit & 1 == 1;
        let reasons = reasons.iter().enumerate().filter(|&(bit, _)| has(&self.reasons, bit));
        summary.reasons = reasons.map(|(_, reason)| reason.clone()).collect();
        for (index, (undisturbed, switched)) in undisturbed.into_iter().zip(switched).enumerate() {
            let (estimated, missing) = (has(&self.estimated, index), has(&self.missing, index));
            let mut lane = Lane { undisturbed, switched, estimated, missing, samples: Vec::new() };
            extras.refine(&mut lane, index, baseline[index / 2].lanes()[index % 2]);
            summary.lanes.push(lane);
        }
        let mut region = Region::default();
        extras.energy.iter().for_each(|totals| totals.describe(&mut region));
        (summary.energy, summary.unavailable) = (region.energy, region.unavailable);
        summary
    }
}

impl Extras {
    /// With every sample kept, percentiles are exact for any number of calls.
    fn refine(&self, lane: &mut Lane, index: usize, baseline: u64) {
        if self.samples.len() as u64 != lane.undisturbed.count + lane.switched.count {
            return;
        }
        let samples =
            || self.samples.iter().map(|(row, switched)| (row[index / 2].lanes()[index % 2], *switched));
        let of = |wanted| {
            Distribution::of(samples().filter(|sample| sample.1 == wanted).map(|sample| sample.0), baseline)
        };
        (lane.undisturbed, lane.switched) = (of(false), of(true));
        lane.samples = samples().map(|(count, _)| count.saturating_sub(baseline)).collect();
    }
}
