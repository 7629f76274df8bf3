//! The fast path of named regions: all that runs on each entry and exit.
//!
//! This folder is tuned by the instruction, and the rest of `regions` is not. Before changing it, note the
//! figures of `tests/hardware/src/bin/region-cost.rs`; `tests/hardware/tests/regions.rs` bounds them.
//!
//! # How a call is counted
//!
//! Entering or leaving a region takes three steps: read the counters if a region is open, update the
//! [`Recorder`], and read them again if a region is open now. The program's code between one reading and
//! the next is a *stretch*. A call's counts are the sum of its stretches, so the update is in no count.
//!
//! ```text
//!        enter a       enter b        leave b        leave a
//!    ---[update]=======[update]=======[update]=======[update]---
//!                  a           a and b           a
//! ```
//!
//! The update has two forms. The fast form, in `specialised`, takes a region that the thread has seen
//! before and a stretch that passes `checks`. The general form, in `general` and `mistakes`, takes all
//! else. `dispatch` tries them in that order, and `thread_slot` makes the readings.
//!
//! A call's counts are a [`Row`], held as [`Pair`]s so that one instruction works on two counts. `names`
//! finds the region, `calls` and `series` store the row, and `log` shows them to other threads.
//! `open_calls` finds the calls that never end, at no cost to those that do. `work` keeps what calls declare,
//! `shared` reads energy and the uncore, and `tracing` passes calls on to a trace. `overlapping` ends a call that is
//! not the innermost.
//!
//! A region is *diverted* if its calls take system calls: it is process-wide, or so long that it is worth asking
//! whether other threads work meanwhile. The fast form neither enters nor leaves such a region.
//! Under `rawpmc run --simulate` all regions are, for `simulation`.
//!
//! # Invariants
//!
//! 1. **A stretch holds the same instructions of ours at every call site**, so `calibration` can measure
//!    and subtract them. Nothing may be computed before the first reading or after the second.
//! 2. **The fast form does what the general form would, or nothing.** Where it returns `None` it has
//!    changed nothing. It does not allocate, lock or panic. It only fails to divert a region whose calls grow
//!    somewhat longer, until one of them takes the general form.
//! 3. **`checks` passes only what `Metrics::take_sample` calls clean.** It may refuse a clean stretch.
//! 4. **The recorder is out of its slot during an update.** So a region that an allocator or a signal
//!    handler enters meanwhile finds no recorder, and is not recorded.
//! 5. **A frame that is not open has a zero sum and a clean quality.** Entering need not clear it.
//! 6. **An open call whose id is `last_call` has had one stretch only.** Whatever splits a stretch must
//!    advance `last_call`, or the fast form would ignore the frame's sum.
//! 7. **Stored counts are below 2^52**, since `series` works on them as `f64`.
//! 8. **Only its own thread writes a region's calls**, so it needs no locked instruction.
//!
//! `#[inline(always)]` lets a literal name be hashed at compile time in the program's crate.
//! `#[inline(never)]` keeps a rarer case out of a commoner one, which then saves no registers.

mod calibration;
mod calls;
mod causes;
mod checks;
pub(super) mod dispatch;
mod general;
mod log;
mod mistakes;
mod names;
mod open_calls;
mod overlapping;
mod series;
mod shared;
mod simulation;
mod specialised;
pub(super) mod thread_slot;
mod tracing;
mod work;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use rawpmc_linux::options::Options;
use rawpmc_linux::source::SharedCounters;

pub(super) use self::calibration::{EmptyRegion, calibrate};
use self::calls::Quality;
pub(super) use self::calls::{Form, reset_all};
use self::causes::Causes;
use self::checks::FastChecks;
pub(super) use self::log::{Copies, Entries, Place, Stop, ThreadLog};
pub(super) use self::mistakes::not_open;
pub(super) use self::names::TOP;
use self::names::{Names, Node};
pub(super) use self::open_calls::OpenCalls;
pub use self::overlapping::MarkerTotals;
pub(super) use self::overlapping::{enter_marker_inside, not_started};
use self::series::COUNT_BITS;
use self::shared::SharedReader;
pub(super) use self::simulation::Simulation;
use self::specialised::FastPath;
use self::tracing::Tracing;
use self::work::OpenWork;
use super::other_threads::{Checkpoint, OtherThreads};
use super::process_wide::ProcessCall;
use super::trace::Trace;
use crate::metrics::{MOST_EVENTS, Metrics, Sample};
use crate::sys::pair::Pair;

/// How deep regions nest. Deeper ones count as part of the one around them.
const DEEPEST: usize = 64;

/// The counts of one call: a lane for each slot of a sample, and then one for the ticks of the TSC.
type Row = [Pair; MOST_EVENTS / 2 + 1];
const ZEROS: Row = [Pair::ZERO; MOST_EVENTS / 2 + 1];

/// Tells one call of a region from every other of its thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallId(u64);

impl CallId {
    /// The id of any call that is not recorded.
    const UNRECORDED: Self = Self(1);
    /// The id of any call that is nested deeper than [`DEEPEST`].
    const TOO_DEEP: Self = Self(2);
    /// The id in a frame that stands for no region. No call has it.
    const NONE: Self = Self(3);
    pub(in crate::regions) const BEFORE_THE_FIRST: Self = Self(4);
}

/// An open call of a region.
struct Frame {
    node: usize,
    call: CallId,
    /// The quality and the sum of its finished stretches.
    quality: Quality,
    sum: Row,
    /// The last that was taken for any call at this depth.
    checkpoint: Checkpoint,
    process: Option<Box<ProcessCall>>,
}

/// One thread's counters, open calls and regions.
#[repr(C)]
pub(super) struct Recorder {
    /// Frame 0 stands for no region, and the last frame for all that are too deep. They come first, which saves
    /// an instruction in finding one.
    frames: [Frame; DEEPEST + 2],
    pub metrics: Metrics,
    /// What `metrics` was opened with. Process-wide regions count the same.
    options: Options,
    pub other_threads: Option<OtherThreads>,
    checks: FastChecks,
    fast_path: FastPath,
    /// How many regions are open.
    depth: usize,
    /// How many of the open regions are too deep.
    too_deep: u64,
    has_been_too_deep: bool,
    pub last_call: CallId,
    names: Names,
    /// How many pairs of a row are in use.
    pairs: usize,
    /// What an empty region counts.
    baseline: Row,
    /// What an empty region adds to the counts of the region around it.
    nesting_cost: Row,
    sample: Sample,
    causes: Causes,
    /// `None` unless energy or the uncore was asked for.
    shared: Option<SharedReader>,
    keeps_samples: bool,
    work: OpenWork,
    /// Once it is set, the thread records no more.
    stop: Option<Stop>,
    pub log: Arc<ThreadLog>,
    tracing: Option<Box<Tracing>>,
    /// Whether there is energy to read or a trace to add to, so that a call with neither makes one test.
    has_extras: bool,
    pub simulation: Option<Box<Simulation>>,
}

impl Recorder {
    pub fn new(metrics: Metrics, options: Options, last_call: CallId) -> Box<Self> {
        const CLOSED: Frame = Frame {
            node: TOP,
            call: CallId::NONE,
            quality: Quality::CLEAN,
            sum: ZEROS,
            checkpoint: Checkpoint::NONE,
            process: None,
        };
        let log = Arc::<ThreadLog>::default();
        let (checks, causes, names) = (FastChecks::of(&metrics), Causes::new(&metrics, &log), Names::new());
        let (fast_path, pairs) = (FastPath::of(&checks), metrics.slot_count / 2 + 1);
        // The recorder may be too large for a thread's stack. The compiler builds it in place on the heap
        // as long as no field's value takes a function call.
        Box::write(
            Box::new_uninit(),
            Self {
                checks,
                fast_path,
                depth: 0,
                frames: [CLOSED; DEEPEST + 2],
                too_deep: 0,
                has_been_too_deep: false,
                last_call,
                names,
                pairs,
                baseline: ZEROS,
                nesting_cost: ZEROS,
                sample: Sample::EMPTY,
                causes,
                shared: None,
                keeps_samples: false,
                work: OpenWork::NONE,
                stop: None,
                log,
                metrics,
                options,
                other_threads: None,
                tracing: None,
                has_extras: false,
                simulation: None,
            },
        )
    }

    /// Also records energy, the uncore or the counts of every call, which only the general form does. It must be
    /// called before the first region.
    pub fn opt_in(&mut self, shared: SharedCounters, keeps_samples: bool) {
        if !shared.is_empty() || keeps_samples {
            (self.checks, self.fast_path) = (FastChecks::NONE, FastPath::NONE);
        }
        self.keeps_samples = keeps_samples;
        self.has_extras |= !shared.is_empty();
        self.shared = (!shared.is_empty()).then(|| SharedReader::new(shared));
    }

    /// Also adds each call to `trace`. It must be called before the first region.
    pub fn trace_into(&mut self, trace: Arc<Trace>) {
        (self.checks, self.fast_path) = (FastChecks::NONE, FastPath::NONE);
        (self.tracing, self.has_extras) = (Some(Tracing::new(trace)), true);
    }

    /// Runs `step`. A panic in it does not reach the program, but ends the recording, which it may have
    /// left half updated.
    #[inline(always)]
    pub fn guarded<T>(&mut self, step: impl FnOnce(&mut Self) -> T) -> Option<T> {
        catch_unwind(AssertUnwindSafe(|| step(self))).inspect_err(|_| self.stop = Some(Stop::Panic)).ok()
    }

    #[inline(always)]
    fn open(&mut self, depth: usize, node: usize) -> CallId {
        let call = CallId(self.last_call.0 + 1);
        (self.frames[depth].node, self.frames[depth].call) = (node, call);
        (self.depth, self.last_call) = (depth, call);
        call
    }

    pub fn has_open_call(&self) -> bool {
        self.depth > 0
    }

    /// The innermost open call, if `is_meant` accepts its region.
    #[inline(always)]
    fn innermost_if(&self, is_meant: impl FnOnce(&Node) -> bool) -> Option<CallId> {
        let frame = self.frames.get(self.depth)?;
        is_meant(self.names.nodes.get(frame.node)?).then_some(frame.call)
    }
}

#[inline(always)]
fn add(sum: &mut [Pair], more: &[Pair]) {
    for (sum, &more) in sum.iter_mut().zip(more) {
        *sum = sum.wrapping_add(more);
    }
}

/// Adds an inner call's counts to the call around it, less what measuring the inner call cost.
#[inline(always)]
fn add_inner(outer: &mut [Pair], inner: &[Pair], nesting_cost: &[Pair]) {
    for ((outer, inner), &nesting_cost) in outer.iter_mut().zip(inner).zip(nesting_cost) {
        *outer = outer.wrapping_add(inner.wrapping_sub(nesting_cost));
    }
}

/// Adds the counts of `slots` events, and then the ticks, to `sum`.
fn add_sample(sum: &mut Row, sample: &Sample, slots: usize) {
    let (pairs, odd) = sample.counts[..slots].as_chunks();
    for (sum, &pair) in sum.iter_mut().zip(pairs) {
        *sum = sum.wrapping_add(Pair::new(pair));
    }
    let last = odd.first().map_or([sample.ticks, 0], |&count| [count, sample.ticks]);
    add(&mut sum[pairs.len()..], &[Pair::new(last)]);
}

#[inline(always)]
fn is_in_range(row: &[Pair]) -> bool {
    let mut all = Pair::ZERO;
    for &pair in row {
        all = all.or(pair);
    }
    all.bits() >> COUNT_BITS == 0
}
