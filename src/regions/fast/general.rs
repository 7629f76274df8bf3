//! The general form of entering and leaving a region, for any back end, verdict and option.

use std::sync::Arc;

use rawpmc_model::report::Verdict;

use super::calls::{Calls, Quality};
use super::causes::Cause;
use super::log::{Stop, Stored};
use super::names::Name;
use super::{CallId, DEEPEST, Recorder, add, add_inner, is_in_range};
use crate::metrics::Condition;
use crate::regions::memory;
use crate::sys::pair::Pair;

impl Recorder {
    pub(super) fn enter(&mut self, name: Name<'_>) -> CallId {
        if self.depth > 0 {
            self.add_stretch();
        }
        if self.depth >= DEEPEST {
            return self.enter_too_deep();
        }
        let parent = self.frames[self.depth].node;
        let Some(node) = self.names.find(parent, name).or_else(|| self.add_region(parent, name)) else {
            self.stop = Some(Stop::NoMemory);
            return CallId::UNRECORDED;
        };
        let call = self.open(self.depth + 1, node);
        if let Some((sensors, _)) = &mut self.sensors {
            sensors.read(&mut self.frames[self.depth].energy);
        }
        call
    }

    /// Makes the node of a region at its first call. Returns `None` if memory is short.
    #[cold]
    fn add_region(&mut self, parent: usize, name: Name<'_>) -> Option<usize> {
        let calls = Calls::new(self.pairs).map(Arc::new)?;
        calls.opt_in().energy = self.sensors.as_ref().map(|(sensors, _)| sensors.totals());
        let node = self.names.insert(parent, name, Arc::clone(&calls));
        let place = (parent, Arc::clone(&self.names.nodes[node].name));
        self.log.entries().regions.insert(place, Stored::Recorded(calls));
        Some(node)
    }

    pub(super) fn leave(&mut self, call: CallId) {
        if self.frames[self.depth].call == call {
            self.add_stretch();
            self.close();
        } else {
            self.leave_out_of_order(call);
        }
    }

    /// Adds the stretch that has just ended to the innermost region.
    pub(super) fn add_stretch(&mut self) {
        let (sample, frame) = (&mut self.sample, &mut self.frames[self.depth]);
        self.metrics.take_sample(sample);
        self.checks.renew(self.metrics.reader.readings().1);
        if sample.condition != Condition::CLEAN {
            let quality = self.causes.quality(Cause::Sample(sample.condition), &self.metrics, &self.log);
            frame.quality.add(Quality { estimated: sample.estimated, missing: sample.missing, ..quality });
        }
        let (pairs, odd) = sample.counts[..self.metrics.slot_count].as_chunks();
        for (sum, &pair) in frame.sum.iter_mut().zip(pairs) {
            *sum = sum.wrapping_add(Pair::new(pair));
        }
        let last = odd.first().map_or([sample.ticks, 0], |&count| [count, sample.ticks]);
        add(&mut frame.sum[pairs.len()..], &[Pair::new(last)]);
    }

    /// Records the innermost region's call, and adds it to the region around it.
    pub(super) fn close(&mut self) {
        let (around, frame) = self.frames.split_at_mut(self.depth);
        let (frame, baseline) = (&mut frame[0], &self.baseline[..self.pairs]);
        let (row, calls) = (&mut frame.sum[..self.pairs], &self.names.nodes[frame.node].calls);
        if self.depth > 1 {
            add_inner(&mut around[self.depth - 1].sum, row, &self.nesting_cost);
            around[self.depth - 1].quality.add(frame.quality);
        }
        if !is_in_range(row) {
            // Subtracting the cost of inner regions can take a small count below 0.
            row.iter_mut().for_each(|pair| *pair = Pair::new(pair.lanes().map(at_least_zero)));
            if !is_in_range(row) && frame.quality.verdict != Verdict::Invalid {
                frame.quality.add(self.causes.quality(Cause::TooLarge, &self.metrics, &self.log));
            }
        }
        if !calls.add(row, baseline, frame.quality) {
            self.stop = Some(Stop::NoMemory);
        }
        if self.keeps_samples && frame.quality.verdict != Verdict::Invalid {
            let samples = &mut calls.opt_in().samples;
            // The list is about to double, and the report holds several copies of it, one of them as text.
            let needed = || 16 * samples.len() * size_of_val(row);
            if samples.len() < samples.capacity() || memory::has_room_for(needed()) {
                samples.push((row[..].into(), frame.quality.verdict == Verdict::Switched));
            } else {
                (*samples, self.keeps_samples) = (Vec::new(), false);
                self.log.add_note("memory ran short, so some regions have no samples; try: ulimit -v");
            }
        }
        if let Some((sensors, end)) =
            self.sensors.as_mut().filter(|_| frame.quality.verdict != Verdict::Invalid)
        {
            sensors.read(end);
            calls.opt_in().energy.iter_mut().for_each(|totals| totals.add(&frame.energy, end));
        }
        if !frame.quality.is_plain {
            self.work.close(self.depth, (frame.quality.verdict != Verdict::Invalid).then_some(calls));
        }
        row.fill(Pair::ZERO);
        frame.quality = Quality::CLEAN;
        self.depth -= 1;
    }
}

fn at_least_zero(count: u64) -> u64 {
    count.cast_signed().max(0).cast_unsigned()
}
