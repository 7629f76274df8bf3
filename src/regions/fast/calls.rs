//! The calls of one region on one thread. That thread writes them, and any may read.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use rawpmc_linux::simulation::ThreadAccounts;
use rawpmc_linux::source::SharedTotals;
use rawpmc_model::Reason;
use rawpmc_model::report::{Scope, VERDICTS, Verdict};

use super::series::{Series, add_one};
use crate::regions::distribution::Distribution;
use crate::regions::memory::RoomForReport;
use crate::regions::summary::{Lane, Summary, Work};
use crate::sys::pair::Pair;

/// How often the regions have been reset. [`Calls`] of an earlier epoch count as empty, and their own
/// thread clears them at the region's next call.
static EPOCH: AtomicU64 = AtomicU64::new(0);

/// Forgets the calls of all regions on all threads.
pub fn reset_all() {
    EPOCH.fetch_add(1, Relaxed);
}

/// A call's verdict, and the details behind it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Quality {
    pub verdict: Verdict,
    /// Bit `n` stands for the thread's reason `n`.
    pub reasons: u64,
    /// Bit `n` is set if count `n` was multiplexed and scaled up.
    pub estimated: u64,
    /// Bit `n` is set if count `n` never had a counter.
    pub missing: u64,
    /// Whether the call is clean and has declared no work, so that the fast form may record it.
    pub is_plain: bool,
}

impl Quality {
    pub const CLEAN: Self =
        Self { verdict: Verdict::Clean, reasons: 0, estimated: 0, missing: 0, is_plain: true };

    pub fn is_valid(self) -> bool {
        self.verdict != Verdict::Invalid
    }

    /// Keeps the worse of the two in each respect.
    #[inline]
    pub fn add(&mut self, other: Self) {
        self.verdict = self.verdict.max(other.verdict);
        self.reasons |= other.reasons;
        self.estimated |= other.estimated;
        self.missing |= other.missing;
        self.is_plain &= other.is_plain && other.verdict == Verdict::Clean;
    }
}

/// Whose work a region counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// That of the thread which enters it.
    OneThread,
    /// That of all threads of the process.
    ProcessWide,
}

/// What is kept only on request, since it takes a lock.
#[derive(Default)]
pub(super) struct OptIn {
    /// For each call that was not invalid, its row of counts and whether its verdict was `Switched`.
    pub samples: Vec<(Box<[Pair]>, bool)>,
    pub shared: SharedTotals,
    pub work: Work,
    pub simulated: ThreadAccounts,
}

pub(super) struct Calls {
    pub form: Form,
    epoch: AtomicU64,
    /// The rows of clean and unchecked calls.
    undisturbed: Series,
    /// The rows of switched calls.
    switched: Series,
    /// How many calls had these two verdicts.
    unchecked: AtomicU64,
    invalid: AtomicU64,
    /// These three are the union of the bits of each call's [`Quality`].
    reasons: AtomicU64,
    estimated: AtomicU64,
    missing: AtomicU64,
    /// The nanoseconds of CPU time that other threads are known to have used during the calls.
    others_time: AtomicU64,
    opt_in: OnceLock<Box<Mutex<OptIn>>>,
    _room: RoomForReport,
}

impl Calls {
    pub fn new(pairs: usize, form: Form) -> Self {
        Self {
            form,
            epoch: EPOCH.load(Relaxed).into(),
            undisturbed: Series::new(pairs),
            switched: Series::without_first_rows(pairs),
            unchecked: 0.into(),
            invalid: 0.into(),
            reasons: 0.into(),
            estimated: 0.into(),
            missing: 0.into(),
            others_time: 0.into(),
            opt_in: OnceLock::new(),
            _room: RoomForReport::new(),
        }
    }

    /// Whether a [`Summary`] of the calls would take less memory than they do.
    pub fn is_large(&self) -> bool {
        self.undisturbed.has_blocks() || self.switched.has_blocks()
    }

    /// The fast path for a clean call, whose counts are `row`. It returns false, with nothing changed, if the
    /// regions were reset or the row would fill the current block. The caller then uses [`add`](Self::add).
    #[inline(always)]
    #[must_use]
    pub fn add_clean(&self, row: &[Pair]) -> bool {
        self.is_current() && self.undisturbed.push_within_block(row)
    }

    /// Adds a call, unless there is no memory for its row.
    #[must_use]
    pub fn add(&self, row: &[Pair], baseline: &[Pair], quality: Quality) -> bool {
        self.clear_after_reset();
        let mark = |word: &AtomicU64, bits| word.store(word.load(Relaxed) | bits, Relaxed);
        mark(&self.reasons, quality.reasons);
        if quality.verdict == Verdict::Invalid {
            add_one(&self.invalid);
            return true;
        }
        mark(&self.estimated, quality.estimated);
        mark(&self.missing, quality.missing);
        let series = if quality.verdict == Verdict::Switched { &self.switched } else { &self.undisturbed };
        let is_stored = series.push(row, baseline);
        if is_stored && quality.verdict == Verdict::Unchecked {
            fence(Release);
            add_one(&self.unchecked);
        }
        is_stored
    }

    /// Adds the CPU time that other threads used during the call that was added last.
    pub fn add_others_time(&self, nanoseconds: u64) {
        self.others_time.store(self.others_time.load(Relaxed).saturating_add(nanoseconds), Relaxed);
    }

    pub fn opt_in(&self) -> MutexGuard<'_, OptIn> {
        self.opt_in.get_or_init(Box::default).lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn existing_opt_in(&self) -> Option<MutexGuard<'_, OptIn>> {
        self.opt_in.get().map(|_| self.opt_in())
    }

    #[inline(always)]
    fn is_current(&self) -> bool {
        self.epoch.load(Relaxed) == EPOCH.load(Relaxed)
    }

    /// Does for this region alone what [`reset_all`] does.
    pub fn forget(&self) {
        self.epoch.store(u64::MAX, Release);
    }

    #[inline(always)]
    pub fn clear_after_reset(&self) {
        if !self.is_current() {
            self.clear();
        }
    }

    #[cold]
    fn clear(&self) {
        let epoch = EPOCH.load(Relaxed);
        self.undisturbed.clear();
        self.switched.clear();
        for word in
            [&self.unchecked, &self.invalid, &self.reasons, &self.estimated, &self.missing, &self.others_time]
        {
            word.store(0, Relaxed);
        }
        if let Some(mut opt_in) = self.existing_opt_in() {
            opt_in.samples = Vec::new();
            opt_in.work.clear();
            opt_in.simulated.accounts.clear();
            opt_in.shared.clear();
        }
        self.epoch.store(epoch, Release);
    }

    /// A copy of the calls so far. If [`reset_all`] runs meanwhile, it may lack some. `reasons` are those in the
    /// thread's log.
    pub fn summary(&self, baseline: &[u64], reasons: &[Reason]) -> Summary {
        let is_current = self.epoch.load(Acquire) == EPOCH.load(Relaxed);
        if is_current { self.summary_in_any_epoch(baseline, reasons) } else { Summary::default() }
    }

    /// The same, even after a reset. Only the thread that records the calls may use it.
    pub fn summary_in_any_epoch(&self, baseline: &[u64], reasons: &[Reason]) -> Summary {
        let mut summary = Summary::default();
        let opt_in = self.existing_opt_in();
        let unchecked = self.unchecked.load(Acquire);
        let Some((undisturbed, switched)) = self.undisturbed.read(baseline).zip(self.switched.read(baseline))
        else {
            return Summary::unreadable();
        };
        let calls = [
            undisturbed[0].count.saturating_sub(unchecked),
            switched[0].count,
            unchecked,
            self.invalid.load(Relaxed),
        ];
        summary.others_time = self.others_time.load(Relaxed);
        summary.region.scope = if self.form == Form::ProcessWide { Scope::Process } else { Scope::Whole };
        summary.region.calls = calls.iter().sum();
        summary.region.verdicts = VERDICTS.into_iter().zip(calls).collect();
        let has = |word: &AtomicU64, bit: usize| bit < 64 && word.load(Relaxed) >> bit & 1 == 1;
        let reasons = reasons.iter().enumerate().filter(|&(bit, _)| has(&self.reasons, bit));
        summary.region.reasons = reasons.map(|(_, reason)| reason.clone()).collect();
        for (index, (undisturbed, switched)) in undisturbed.into_iter().zip(switched).enumerate() {
            let (estimated, missing) = (has(&self.estimated, index), has(&self.missing, index));
            let mut lane = Lane { undisturbed, switched, estimated, missing, ..Lane::default() };
            opt_in.iter().for_each(|opt_in| opt_in.refine(&mut lane, index, baseline[index]));
            summary.lanes.push(lane);
        }
        summary.work = opt_in.as_ref().map(|opt_in| opt_in.work.clone()).unwrap_or_default();
        let simulated = opt_in.iter().map(|opt_in| &opt_in.simulated).filter(|it| !it.accounts.is_empty());
        summary.simulated = simulated.cloned().collect();
        opt_in.iter().for_each(|opt_in| opt_in.shared.add_to(&mut summary.region));
        summary
    }
}

impl OptIn {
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
