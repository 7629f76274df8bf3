//! The general form of entering and leaving a region, for any back end, verdict and option.

use std::mem::take;
use std::sync::Arc;

use rawpmc_model::report::{Backend, Verdict};

use super::calls::{Calls, Form, Quality};
use super::causes::Cause;
use super::log::{Stop, Stored};
use super::names::Name;
use super::{CallId, DEEPEST, Recorder, ZEROS, add_inner, add_sample, is_in_range};
use crate::metrics::Condition;
use crate::regions::process_wide::ProcessCall;
use crate::regions::{memory, other_threads};
use crate::sys::pair::Pair;

impl Recorder {
    pub(super) fn enter(&mut self, name: Name<'_>, form: Form) -> CallId {
        if self.depth > 0 {
            self.add_stretch();
        }
        self.enter_under(self.frames[self.depth].node, name, form)
    }

    /// Opens a call of the region `name` of the node `parent`. The last stretch has been added.
    #[inline(always)]
    pub(super) fn enter_under(&mut self, parent: usize, name: Name<'_>, form: Form) -> CallId {
        if self.depth >= DEEPEST {
            return self.enter_too_deep();
        }
        let Some(node) = self.names.find_any(parent, name).or_else(|| self.add_region(parent, name, form))
        else {
            self.stop = Some(Stop::NoMemory);
            return CallId::UNRECORDED;
        };
        let call = self.open(self.depth + 1, node);
        if form == Form::ProcessWide || self.names.nodes[node].is_diverted() {
            self.begin_diverted(name, form);
        }
        if self.has_extras {
            self.shared.iter_mut().for_each(|shared| shared.start(self.depth));
            self.tracing.iter_mut().for_each(|tracing| tracing.begin(self.depth));
        }
        call
    }

    /// Takes the readings at the start of the innermost call, whose region is diverted.
    #[cold]
    fn begin_diverted(&mut self, name: Name<'_>, form: Form) {
        let frame = &mut self.frames[self.depth];
        // Together, these two keep the fast form from leaving the call.
        self.last_call.0 += 1;
        frame.quality.is_plain = false;
        if let Some(simulation) = &mut self.simulation
            && simulation.enter(&self.names.nodes[frame.node].calls).is_none()
        {
            self.stop = Some(Stop::NoMemory);
        }
        if form != self.names.nodes[frame.node].calls.form {
            frame.quality = self.causes.quality(Cause::BothForms, &self.metrics, &self.log);
        } else if form == Form::ProcessWide {
            frame.process = Some(ProcessCall::start(name.bytes, &self.options));
        } else if let Some(other_threads) = &mut self.other_threads {
            frame.checkpoint = other_threads.at_start();
        }
    }

    /// Makes the node of a region at its first call. Returns `None` if memory is short.
    #[cold]
    fn add_region(&mut self, parent: usize, name: Name<'_>, form: Form) -> Option<usize> {
        self.simulation.iter_mut().for_each(|simulation| simulation.set_collection(false));
        memory::has_room_for(0).then_some(())?;
        let calls = Arc::new(Calls::new(self.pairs, form));
        if let Some(shared) = &self.shared {
            calls.opt_in().shared = shared.totals();
        }
        let node = self.names.insert(parent, name, Arc::clone(&calls));
        // A region counts as long until a call shows otherwise.
        let is_always_diverted = form == Form::ProcessWide || self.simulation.is_some();
        self.names.set_diverted(node, is_always_diverted || self.other_threads.is_some());
        self.log.entries().regions.insert((parent, name.bytes.into()), Stored::Recorded(calls));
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
        add_sample(&mut frame.sum, sample, self.metrics.slot_count);
    }

    /// Records the innermost region's call, and adds it to the region around it.
    pub(super) fn close(&mut self) {
        let (around, frame) = self.frames.split_at_mut(self.depth);
        let frame = &mut frame[0];
        if self.depth > 1 {
            add_inner(&mut around[self.depth - 1].sum, &frame.sum[..self.pairs], &self.nesting_cost);
            around[self.depth - 1].quality.add(frame.quality);
        }
        let mut process = frame.process.take();
        // Only the thread's own events notice a `prctl` that has switched off those of all threads with them.
        let is_spoilt =
            || frame.quality.verdict == Verdict::Invalid && self.metrics.backend() == Backend::Perf;
        if let Some(call) = process.as_mut().filter(|_| !is_spoilt()) {
            let doubt = call.end(&self.metrics, &mut self.sample);
            let cause = doubt.map(|(verdict, reason)| Cause::Process(verdict, reason));
            let quality =
                cause.map_or(Quality::CLEAN, |it| self.causes.quality(it, &self.metrics, &self.log));
            // A reading with `rdpmc` leaves these two as they are, so later calls would get this one's.
            frame.quality = Quality {
                estimated: take(&mut self.sample.estimated),
                missing: take(&mut self.sample.missing),
                is_plain: false,
                ..quality
            };
            frame.sum = ZEROS;
            add_sample(&mut frame.sum, &self.sample, self.metrics.slot_count);
        }
        let others_time = self.others_time();
        self.record(others_time);
        let frame = &mut self.frames[self.depth];
        if !frame.quality.is_plain {
            let calls = Some(&*self.names.nodes[frame.node].calls)
                .filter(|_| frame.quality.verdict != Verdict::Invalid);
            self.work.close(self.depth, calls.filter(|_| process.is_none()));
            // A process-wide call has the work of all threads, as it has their counts.
            if let Some((calls, call)) = calls.zip(process) {
                call.declared()
                    .for_each(|(unit, amount)| calls.opt_in().work.entry(unit).or_default().push(amount));
            }
            if let Some(simulation) = &mut self.simulation {
                // Each stretch takes one tick.
                let [stretches, _] = frame.sum[0].lanes();
                simulation.leave(&self.names.nodes[frame.node].calls, calls.is_some(), stretches);
            }
        }
        frame.sum[..self.pairs].fill(Pair::ZERO);
        frame.quality = Quality::CLEAN;
        self.depth -= 1;
    }

    /// The CPU time that other threads used during the innermost call, if that was long. The region is diverted
    /// for as long as its calls are.
    fn others_time(&mut self) -> u64 {
        let (frame, slots) = (&mut self.frames[self.depth], self.metrics.slot_count);
        let node = &self.names.nodes[frame.node];
        let ticks = at_least_zero(frame.sum[slots / 2].lanes()[slots % 2]);
        let (was_diverted, is_long) = (node.is_diverted(), ticks >= other_threads::LONG_CALL);
        if node.calls.form == Form::ProcessWide || self.other_threads.is_none() || !(was_diverted || is_long)
        {
            return 0;
        }
        self.names.set_diverted(frame.node, is_long);
        if is_long { frame.checkpoint.advance((!was_diverted).then_some(ticks)) } else { 0 }
    }

    /// Stores the innermost call with those of its region.
    fn record(&mut self, others_time: u64) {
        let (frame, baseline) = (&mut self.frames[self.depth], &self.baseline[..self.pairs]);
        let (row, calls) = (&mut frame.sum[..self.pairs], &self.names.nodes[frame.node].calls);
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
        if frame.quality.verdict == Verdict::Invalid {
            return self.trace_call();
        }
        calls.add_others_time(others_time);
        if self.keeps_samples {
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
        if self.has_extras {
            if let Some(shared) = &mut self.shared {
                let interval = shared.end(self.depth);
                calls.opt_in().shared.add_interval(interval);
            }
            self.trace_call();
        }
    }
}

fn at_least_zero(count: u64) -> u64 {
    count.cast_signed().max(0).cast_unsigned()
}
