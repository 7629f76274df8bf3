//! Calls that need not end in the reverse order of their starts: markers, and the calls that a binding gives up.
//!
//! A *marker* is known by its name alone, as LIKWID's regions are. So its node is always an outermost one,
//! wherever its frame is on the stack.

use rawpmc_model::report::Region;
use rawpmc_model::{Error, Result};

use super::calls::Form;
use super::causes::Cause;
use super::names::{Name, TOP};
use super::thread_slot::{Resume, SlotRef};
use super::{DEEPEST, Recorder, add_inner};
use crate::regions::summary::Layout;

/// What a thread has counted for one marker.
#[derive(Default)]
pub struct MarkerTotals {
    /// The events that the thread counts, in order.
    pub events: Vec<String>,
    /// Whether any of them is a hardware event.
    pub has_counters: bool,
    /// The calls that have ended.
    pub region: Region,
}

/// Starts a marker inside an open region. If none is open, it changes nothing and returns `None`.
pub fn enter_marker_inside(slot: SlotRef, name: &[u8]) -> Option<Resume> {
    let mut recorder = slot.borrow()?;
    if !recorder.has_open_call() {
        recorder.give_back();
        return None;
    }
    recorder.guarded(|recorder| recorder.enter_marker(Name::new(name)));
    Some(recorder.resume_unless_stopped())
}

impl Recorder {
    fn enter_marker(&mut self, name: Name<'_>) {
        self.add_stretch();
        if let Some(depth) = self.depth_of_marker(name).filter(|_| self.too_deep == 0) {
            self.close_at(depth, Some(Cause::Restarted));
        }
        self.enter_under(TOP, name, Form::OneThread);
    }

    /// Stops the marker `name`. The calls that began after it stay open.
    pub fn leave_marker(&mut self, name: &[u8]) -> Result<()> {
        if self.too_deep > 0 {
            return self.refuse_to_leave(name);
        }
        let Some(depth) = self.depth_of_marker(Name::new(name)) else {
            self.split_stretch();
            let error = not_started(name);
            self.log.add_note(&error.reason().to_string());
            return Err(error);
        };
        self.add_stretch();
        self.close_at(depth, None);
        Ok(())
    }

    /// Ends the innermost call as invalid, since it has another call's work.
    pub fn abandon(&mut self) {
        self.end_marked(Cause::Interleaved);
    }

    /// Ends the innermost call as invalid, since it lacks part of its work.
    pub fn cut_short(&mut self) {
        self.end_marked(Cause::CutShort);
    }

    /// Ends the innermost call as unchecked, since other tasks of its thread may have run during it.
    pub fn leave_suspended(&mut self) {
        self.end_marked(Cause::Suspended);
    }

    /// The calls around it keep their verdict.
    fn end_marked(&mut self, cause: Cause) {
        if self.too_deep > 0 {
            let _ = self.refuse_to_leave(b"");
        } else if self.has_open_call() {
            self.add_stretch();
            self.close_at(self.depth, Some(cause));
        }
    }

    /// Forgets this thread's calls of the marker `name`.
    pub fn reset_marker(&mut self, name: &[u8]) -> Result<()> {
        self.split_stretch();
        if self.depth_of_marker(Name::new(name)).is_some() {
            let cause = format!("region `{}` cannot be reset while it runs", String::from_utf8_lossy(name));
            return Err(Error::invalid(cause).with_cure("stop it first"));
        }
        let node = self.names.find_any(TOP, Name::new(name));
        node.into_iter().for_each(|node| self.names.nodes[node].calls.forget());
        Ok(())
    }

    /// This thread's calls of the marker `name`.
    pub fn marker_totals(&mut self, name: &[u8]) -> MarkerTotals {
        self.split_stretch();
        let (layout, node) = (Layout::of(&self.metrics), self.names.find_any(TOP, Name::new(name)));
        let summary = node.and_then(|node| self.log.entries().summary(node)).unwrap_or_default();
        let events = layout.events.iter().map(|(event, _)| event.name.clone()).collect();
        MarkerTotals { events, has_counters: layout.hardware_slots > 0, region: summary.to_region(&layout) }
    }

    fn depth_of_marker(&self, name: Name<'_>) -> Option<usize> {
        let node = self.names.find_any(TOP, name)?;
        (1..=self.depth.min(DEEPEST)).find(|&depth| self.frames[depth].node == node)
    }

    /// Records the call at `depth`, whose last stretch has been added, and keeps all others open. A `cause` marks
    /// that call alone.
    ///
    /// A call's counts are the sum of its own frame and all frames above it. So its frame takes that sum and
    /// moves to the top to be closed, and the frame that was below it inherits its own part.
    fn close_at(&mut self, depth: usize, cause: Option<Cause>) {
        // Callgrind's calls can only nest, so those above this one are lost.
        while self.simulation.is_some() && self.depth > depth {
            self.close_at(self.depth, Some(Cause::SimulatedOverlap));
        }
        let (top, pairs) = (self.depth, self.pairs);
        let (own_sum, own_quality) = (self.frames[depth].sum, self.frames[depth].quality);
        let (mut sum, mut quality) = (own_sum, own_quality);
        for frame in &self.frames[depth + 1..=top] {
            add_inner(&mut sum[..pairs], &frame.sum, &self.baseline);
            quality.add(frame.quality);
        }
        if let Some(cause) = cause {
            quality.add(self.causes.quality(cause, &self.metrics, &self.log));
            // The counters of all threads would give the call their own verdict.
            self.frames[depth].process = None;
        }
        let calls = &*self.names.nodes[self.frames[depth].node].calls;
        calls.clear_after_reset();
        self.work.close_beneath(depth, top, quality.is_valid().then_some(calls));
        self.frames[depth..=top].rotate_left(1);
        self.shared.iter_mut().for_each(|shared| shared.lift(depth, top));
        self.tracing.iter_mut().for_each(|tracing| tracing.starts[depth..=top].rotate_left(1));
        (self.frames[top].sum, self.frames[top].quality) = (sum, quality);

        let below = (self.frames[top - 1].sum, self.frames[top - 1].quality);
        self.close();
        (self.frames[top - 1].sum, self.frames[top - 1].quality) = below;
        if depth > 1 {
            let cost = if depth == top { &self.nesting_cost } else { &self.baseline };
            add_inner(&mut self.frames[depth - 1].sum[..pairs], &own_sum, cost);
            self.frames[depth - 1].quality.add(own_quality);
        }
        if depth < top {
            self.correct_for_split();
        }
    }
}

pub fn not_started(name: &[u8]) -> Error {
    let name = String::from_utf8_lossy(name);
    Error::invalid(format!("region `{name}` cannot stop, since it does not run on this thread"))
        .with_cure("start it first, on the same thread")
}
