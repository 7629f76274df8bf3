//! One thread's open regions.
//!
//! Its methods run between two stretches, so none of their cost is in any region.

mod calibration;
mod flaws;
mod mistakes;
mod quickly;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use rawpmc_linux::energy::{Reading, Sensors};
use rawpmc_model::report::Verdict;
use rawpmc_read::sys::ReadFn;

pub(super) use self::calibration::{EmptyRegion, calibrate};
use self::flaws::{Cause, Causes};
pub(super) use self::mistakes::not_open;
use self::quickly::QuickWays;
use super::memory;
use super::names::{Name, Names, Node, TOP};
use super::registry::{Ledger, Stop};
use super::series::COUNT_BITS;
use super::tally::{Flaws, Tally};
use crate::metrics::quick::Shortcut;
use crate::metrics::{Condition, MOST_EVENTS, Metrics, Sample};
use crate::sys::pair::Pair;

/// How deep regions nest. Deeper ones count as part of the one around them.
const DEEPEST: usize = 64;

/// A sample's slots, then the ticks of the TSC.
type Row = [Pair; MOST_EVENTS / 2 + 1];
const ZEROS: Row = [Pair::ZERO; MOST_EVENTS / 2 + 1];

/// Tells one call of a region from every other of its thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket(u64);

impl Ticket {
    /// Of a call that nothing records.
    pub(in crate::regions) const UNRECORDED: Self = Self(1);
    const TOO_DEEP: Self = Self(2);
    /// Of a frame that stands for no region. No call has it.
    const NONE: Self = Self(3);
    pub(in crate::regions) const BEFORE_THE_FIRST: Self = Self(4);
}

/// An open region. Once it has closed, its flaws and sum are as new.
struct Frame {
    node: usize,
    ticket: Ticket,
    /// Those of its finished stretches, and their sum.
    flaws: Flaws,
    sum: Row,
    energy: Reading,
}

pub(super) struct Recorder {
    pub metrics: Metrics,
    shortcut: Shortcut,
    pub quick: QuickWays,
    /// How many regions are open. Frame 0 is the top, and the last stands for all that are too deep.
    depth: usize,
    frames: [Frame; DEEPEST + 2],
    too_deep: u64,
    has_been_too_deep: bool,
    pub last_ticket: Ticket,
    names: Names,
    /// How many pairs of a row are in use.
    pairs: usize,
    /// What an empty region counts, and what it adds to the one around it.
    baseline: Row,
    intrusion: Row,
    sample: Sample,
    causes: Causes,
    sensors: Option<(Sensors, Reading)>,
    keeps_samples: bool,
    /// Once it is set, the thread records no more.
    pub stop: Option<Stop>,
    pub ledger: Arc<Ledger>,
}

impl Recorder {
    pub fn new(metrics: Metrics, last_ticket: Ticket) -> Box<Self> {
        const CLOSED: Frame =
            Frame { node: TOP, ticket: Ticket::NONE, flaws: Flaws::NONE, sum: ZEROS, energy: Reading::EMPTY };
        let ledger = Arc::default();
        let (shortcut, causes, names) = (metrics.shortcut(), Causes::new(&metrics, &ledger), Names::new());
        let (quick, pairs) = (QuickWays::of(&shortcut), metrics.slot_count() / 2 + 1);
        // With no call after the allocation, it is built in place. A thread's stack may be too small for it.
        Box::write(
            Box::new_uninit(),
            Self {
                shortcut,
                quick,
                depth: 0,
                frames: [CLOSED; DEEPEST + 2],
                too_deep: 0,
                has_been_too_deep: false,
                last_ticket,
                names,
                pairs,
                baseline: ZEROS,
                intrusion: ZEROS,
                sample: Sample::EMPTY,
                causes,
                sensors: None,
                keeps_samples: false,
                stop: None,
                ledger,
                metrics,
            },
        )
    }

    /// Before the first region.
    pub fn keep_extras(&mut self, sensors: Option<Sensors>, keeps_samples: bool) {
        if sensors.is_some() || keeps_samples {
            (self.shortcut, self.quick) = (Shortcut::NONE, QuickWays::NONE);
        }
        self.keeps_samples = keeps_samples;
        self.sensors = sensors.map(|sensors| {
            self.frames.iter_mut().for_each(|frame| frame.energy = sensors.slot());
            let end = sensors.slot();
            (sensors, end)
        });
    }

    pub fn baseline(&self) -> &[Pair] {
        &self.baseline[..self.pairs]
    }

    /// The start and the end of a stretch, if a region is open.
    #[inline(always)]
    pub fn read_fns(&self) -> Option<(ReadFn, ReadFn)> {
        (self.depth > 0).then(|| self.metrics.read_fns())
    }

    /// Keeps a panic in `step` from the program, and stops recording, since the books may be half kept.
    #[inline(always)]
    pub fn guarded<T>(&mut self, step: impl FnOnce(&mut Self) -> T) -> Option<T> {
        catch_unwind(AssertUnwindSafe(|| step(self))).inspect_err(|_| self.stop = Some(Stop::Panic)).ok()
    }

    pub fn enter(&mut self, name: Name<'_>) -> Ticket {
        if self.depth > 0 {
            self.add_stretch();
        }
        if self.depth >= DEEPEST {
            return self.enter_too_deep();
        }
        let parent = self.frames[self.depth].node;
        let Some(node) = self.names.find(parent, name).or_else(|| self.meet(parent, name)) else {
            self.stop = Some(Stop::NoMemory);
            return Ticket::UNRECORDED;
        };
        let ticket = self.open(self.depth + 1, node);
        if let Some((sensors, _)) = &mut self.sensors {
            sensors.read(&mut self.frames[self.depth].energy);
        }
        ticket
    }

    #[cold]
    fn meet(&mut self, parent: usize, name: Name<'_>) -> Option<usize> {
        let tally = Tally::new(self.pairs).map(Arc::new)?;
        tally.extras().energy = self.sensors.as_ref().map(|(sensors, _)| sensors.totals());
        self.ledger.add_region(parent, name.bytes, Arc::clone(&tally));
        Some(self.names.insert(parent, name, tally))
    }

    #[inline(always)]
    fn open(&mut self, depth: usize, node: usize) -> Ticket {
        let ticket = Ticket(self.last_ticket.0 + 1);
        (self.frames[depth].node, self.frames[depth].ticket) = (node, ticket);
        (self.depth, self.last_ticket) = (depth, ticket);
        ticket
    }

    pub fn leave(&mut self, ticket: Ticket) {
        if self.frames[self.depth].ticket == ticket {
            self.add_stretch();
            self.close();
        } else {
            self.leave_out_of_order(ticket);
        }
    }

    /// The call of the innermost region, if `is_meant` takes that.
    #[inline(always)]
    pub fn innermost_if(&self, is_meant: impl FnOnce(&Node) -> bool) -> Option<Ticket> {
        let frame = self.frames.get(self.depth)?;
        is_meant(self.names.nodes.get(frame.node)?).then_some(frame.ticket)
    }

    /// Adds the stretch that has just ended to the innermost region.
    fn add_stretch(&mut self) {
        let (sample, frame) = (&mut self.sample, &mut self.frames[self.depth]);
        self.metrics.take_sample(sample);
        self.metrics.renew(&mut self.shortcut);
        if sample.condition != Condition::CLEAN {
            let flaws = self.causes.flaws(Cause::Sample(sample.condition), &self.metrics, &self.ledger);
            frame.flaws.add(Flaws { estimated: sample.estimated, missing: sample.missing, ..flaws });
        }
        let (pairs, odd) = sample.counts[..self.metrics.slot_count()].as_chunks();
        for (sum, &pair) in frame.sum.iter_mut().zip(pairs) {
            *sum = sum.wrapping_add(Pair::new(pair));
        }
        let last = odd.first().map_or([sample.ticks, 0], |&count| [count, sample.ticks]);
        add(&mut frame.sum[pairs.len()..], &[Pair::new(last)]);
    }

    /// Records the innermost region's call, and adds it to the region around it.
    fn close(&mut self) {
        let (around, frame) = self.frames.split_at_mut(self.depth);
        let (frame, baseline) = (&mut frame[0], &self.baseline[..self.pairs]);
        let (row, tally) = (&mut frame.sum[..self.pairs], &self.names.nodes[frame.node].tally);
        if self.depth > 1 {
            add_inner(&mut around[self.depth - 1].sum, row, &self.intrusion);
            around[self.depth - 1].flaws.add(frame.flaws);
        }
        if !is_in_range(row) {
            // Correcting for inner regions can overshoot.
            row.iter_mut().for_each(|pair| *pair = Pair::new(pair.lanes().map(at_least_zero)));
            if !is_in_range(row) && frame.flaws.verdict != Verdict::Invalid {
                frame.flaws.add(self.causes.flaws(Cause::TooLarge, &self.metrics, &self.ledger));
            }
        }
        if !tally.add(row, baseline, frame.flaws) {
            self.stop = Some(Stop::NoMemory);
        }
        if self.keeps_samples && frame.flaws.verdict != Verdict::Invalid {
            let samples = &mut tally.extras().samples;
            // The list is about to double, and the report holds several copies of it, one of them as text.
            let needed = || 16 * samples.len() * size_of_val(row);
            if samples.len() < samples.capacity() || memory::has_room_for(needed()) {
                samples.push((row[..].into(), frame.flaws.verdict == Verdict::Switched));
            } else {
                (*samples, self.keeps_samples) = (Vec::new(), false);
                self.ledger.add_note("memory ran short, so some regions have no samples; try: ulimit -v");
            }
        }
        if let Some((sensors, end)) =
            self.sensors.as_mut().filter(|_| frame.flaws.verdict != Verdict::Invalid)
        {
            sensors.read(end);
            tally.extras().energy.iter_mut().for_each(|totals| totals.add(&frame.energy, end));
        }
        row.fill(Pair::ZERO);
        frame.flaws = Flaws::NONE;
        self.depth -= 1;
    }
}

#[inline(always)]
fn add(sum: &mut [Pair], more: &[Pair]) {
    for (sum, &more) in sum.iter_mut().zip(more) {
        *sum = sum.wrapping_add(more);
    }
}

#[inline(always)]
fn add_inner(outer: &mut [Pair], inner: &[Pair], intrusion: &[Pair]) {
    for ((outer, inner), &intrusion) in outer.iter_mut().zip(inner).zip(intrusion) {
        *outer = outer.wrapping_add(inner.wrapping_sub(intrusion));
    }
}

#[inline(always)]
fn is_in_range(row: &[Pair]) -> bool {
    let mut all = Pair::ZERO;
    for &pair in row {
        all = all.or(pair);
    }
    all.bits() >> COUNT_BITS == 0
}

fn at_least_zero(count: u64) -> u64 {
    count.cast_signed().max(0).cast_unsigned()
}
