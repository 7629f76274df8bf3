//! One thread's open regions.
//!
//! Its methods run between two stretches, so none of their cost is in any region.

mod calibration;
mod flaws;
mod mistakes;

use std::array;
use std::rc::Rc;
use std::sync::Arc;

pub(super) use self::calibration::calibrate;
use self::flaws::{Cause, Causes};
pub(super) use self::mistakes::not_open;
use super::names::{Name, Names, Node};
use super::registry::Ledger;
use super::series::COUNT_BITS;
use super::tally::{Flaws, Tally};
use crate::energy::{Reading, Sensors};
use crate::metrics::quick::{MOST_QUICK, Shortcut};
use crate::metrics::{Condition, MOST_EVENTS, Metrics, Sample};
use crate::report::Verdict;
use crate::sys::pair::Pair;
use crate::sys::reader::Door;

/// How deep regions nest. Deeper ones count as part of the one around them.
const DEEPEST: usize = 64;

/// A sample's slots, then the ticks of the TSC.
type Row = [Pair; MOST_EVENTS / 2 + 1];
const ZEROS: Row = [Pair::ZERO; MOST_EVENTS / 2 + 1];

/// Tells one call of a region from every other of its thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Ticket(u64);

impl Ticket {
    /// Of a call that nothing records.
    pub const UNRECORDED: Self = Self(1);
    const TOO_DEEP: Self = Self(2);
    /// Of a frame that stands for no region. No call has it.
    const NONE: Self = Self(3);
    pub const BEFORE_THE_FIRST: Self = Self(4);
}

/// An open region. Once it has closed, all but `node` is as new.
struct Frame {
    /// The last region at this depth, which is the likeliest next one.
    node: Rc<Node>,
    ticket: Ticket,
    /// Those of its finished stretches, and their sum.
    flaws: Flaws,
    sum: Row,
    energy: Reading,
}

pub(super) struct Recorder {
    pub metrics: Metrics,
    shortcut: Shortcut,
    /// How many regions are open. Frame 0 is the top, and the last stands for all that are too deep.
    depth: usize,
    frames: [Frame; DEEPEST + 2],
    too_deep: u64,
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
    pub ledger: Arc<Ledger>,
}

/// Calls `$method::<N>` with the shortcut's number of counters; `false` where there is no shortcut.
macro_rules! by_shortcut {
    ($recorder:ident.$method:ident) => {
        by_shortcut!($recorder.$method, 1 2 3 4 5 6 7 8 9 10 11 12)
    };
    ($recorder:ident.$method:ident, $($n:literal)*) => {
        match $recorder.shortcut.counters {
            $($n => $recorder.$method::<$n>(),)*
            _ => false,
        }
    };
}
const _: () = assert!(MOST_QUICK == 12, "`by_shortcut` lists the counts");

impl Recorder {
    pub fn new(metrics: Metrics, last_ticket: Ticket) -> Box<Self> {
        let top = Rc::new(Node::top(Arc::new(Tally::new(0, None))));
        let frame = |_| Frame {
            node: Rc::clone(&top),
            ticket: Ticket::NONE,
            flaws: Flaws::NONE,
            sum: ZEROS,
            energy: Reading::default(),
        };
        let ledger = Arc::default();
        Box::new(Self {
            shortcut: metrics.shortcut(),
            depth: 0,
            frames: array::from_fn(frame),
            too_deep: 0,
            last_ticket,
            names: Names::new(),
            pairs: metrics.slot_count() / 2 + 1,
            baseline: ZEROS,
            intrusion: ZEROS,
            sample: Sample::EMPTY,
            causes: Causes::new(&metrics, &ledger),
            sensors: None,
            keeps_samples: false,
            ledger,
            metrics,
        })
    }

    /// Before the first region.
    pub fn keep_extras(&mut self, sensors: Option<Sensors>, keeps_samples: bool) {
        if sensors.is_some() || keeps_samples {
            self.shortcut = Shortcut::NONE;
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
    pub fn doors(&self) -> Option<(Door, Door)> {
        (self.depth > 0).then(|| self.metrics.doors())
    }

    #[inline(always)]
    pub fn enter(&mut self, name: Name<'_>) -> Ticket {
        if self.depth > 0 && !by_shortcut!(self.add_clean_stretch) {
            self.add_stretch();
        }
        let depth = self.depth;
        if depth >= DEEPEST {
            return self.enter_too_deep();
        }
        let parent = self.frames[depth].node.id;
        if !self.frames[depth + 1].node.is(parent, name) {
            self.look_up(name.bytes, name.head, name.tail);
        }
        self.depth = depth + 1;
        self.last_ticket.0 += 1;
        self.frames[depth + 1].ticket = self.last_ticket;
        if self.sensors.is_some() {
            self.start_energy();
        }
        self.last_ticket
    }

    /// Puts the region in the next frame. The name comes in parts, which fit in registers.
    #[inline(never)]
    fn look_up(&mut self, bytes: &[u8], head: u64, tail: u64) {
        let (parent, name) = (self.frames[self.depth].node.id, Name { bytes, head, tail });
        let node = self.names.find(parent, name).cloned();
        self.frames[self.depth + 1].node = node.unwrap_or_else(|| self.meet(parent, bytes));
    }

    #[cold]
    fn meet(&mut self, parent: usize, name: &[u8]) -> Rc<Node> {
        let energy = self.sensors.as_ref().map(|(sensors, _)| sensors.totals());
        let tally = Arc::new(Tally::new(self.pairs, energy));
        self.ledger.add_region(parent, name, Arc::clone(&tally));
        let node = Rc::new(Node::new(self.names.next_id(), parent, Name::new(name), tally));
        self.names.insert(Rc::clone(&node));
        node
    }

    #[cold]
    fn start_energy(&mut self) {
        if let Some((sensors, _)) = &mut self.sensors {
            sensors.read(&mut self.frames[self.depth].energy);
        }
    }

    #[inline(always)]
    pub fn leave(&mut self, ticket: Ticket) {
        if self.frames[self.depth].ticket == ticket {
            self.leave_innermost();
        } else {
            self.leave_out_of_order(ticket);
        }
    }

    /// Leaves the innermost region, if `name` is its name.
    #[inline(always)]
    pub fn leave_named(&mut self, name: Name<'_>) -> bool {
        let is_innermost = self.frames[self.depth].node.is_named(name);
        if is_innermost {
            self.leave_innermost();
        }
        is_innermost
    }

    #[inline(always)]
    fn leave_innermost(&mut self) {
        if !by_shortcut!(self.close_clean) {
            self.add_stretch();
            self.close();
        }
    }

    /// [`add_stretch`](Self::add_stretch), if the shortcut passes it.
    #[inline(always)]
    fn add_clean_stretch<const N: usize>(&mut self) -> bool {
        let Some(row) = self.metrics.quick_row::<N>(&self.shortcut) else { return false };
        add(&mut self.frames[self.depth].sum, &row[..=N / 2]);
        true
    }

    /// [`add_stretch`](Self::add_stretch) and [`close`](Self::close), if the call is plainly clean.
    #[inline(always)]
    fn close_clean<const N: usize>(&mut self) -> bool {
        let Some(mut row) = self.metrics.quick_row::<N>(&self.shortcut) else { return false };
        let row = &mut row[..=N / 2];
        let depth = self.depth;
        let frame = &mut self.frames[depth];
        let has_inner = frame.ticket != self.last_ticket;
        if has_inner {
            add(row, &frame.sum);
        }
        if has_inner && frame.flaws.verdict != Verdict::Clean
            || !is_in_range(row)
            || !frame.node.tally.add_clean(row, &self.baseline[..self.pairs])
        {
            return false;
        }
        if has_inner {
            frame.sum[..=N / 2].fill(Pair::ZERO);
        }
        self.depth = depth - 1;
        if depth > 1 {
            add_inner(&mut self.frames[depth - 1].sum, row, &self.intrusion);
        }
        true
    }

    /// Adds the stretch that has just ended to the innermost region.
    #[inline(never)]
    fn add_stretch(&mut self) {
        let (sample, frame) = (&mut self.sample, &mut self.frames[self.depth]);
        self.metrics.take_sample(sample);
        self.metrics.renew(&mut self.shortcut);
        if sample.condition != Condition::Clean {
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
    #[inline(never)]
    fn close(&mut self) {
        let (around, frame) = self.frames.split_at_mut(self.depth);
        let (frame, baseline) = (&mut frame[0], &self.baseline[..self.pairs]);
        let (row, tally) = (&mut frame.sum[..self.pairs], &frame.node.tally);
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
            frame.flaws.add(self.causes.flaws(Cause::NoMemory, &self.metrics, &self.ledger));
            let _ = tally.add(row, baseline, frame.flaws);
        }
        if self.keeps_samples && frame.flaws.verdict != Verdict::Invalid {
            tally.extras().samples.push((row[..].into(), frame.flaws.verdict == Verdict::Switched));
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
    sum.iter_mut().zip(more).for_each(|(sum, &more)| *sum = sum.wrapping_add(more));
}

#[inline(always)]
fn add_inner(outer: &mut [Pair], inner: &[Pair], intrusion: &[Pair]) {
    for ((outer, inner), &intrusion) in outer.iter_mut().zip(inner).zip(intrusion) {
        *outer = outer.wrapping_add(inner.wrapping_sub(intrusion));
    }
}

#[inline(always)]
fn is_in_range(row: &[Pair]) -> bool {
    row.iter().fold(Pair::ZERO, |all, &pair| all.or(pair)).bits() >> COUNT_BITS == 0
}

fn at_least_zero(count: u64) -> u64 {
    count.cast_signed().max(0).cast_unsigned()
}
