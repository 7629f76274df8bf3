//! Regions that nest too deep, end in the wrong order, or never end.

use rawpmc_model::{Error, Result};

use super::calls::Quality;
use super::causes::Cause;
use super::open_calls::StackAddress;
use super::{CallId, DEEPEST, Recorder, add, add_inner};
use crate::sys::pair::Pair;

impl Recorder {
    #[cold]
    pub(super) fn enter_too_deep(&mut self) -> CallId {
        const { assert!(DEEPEST == 64) };
        if !std::mem::replace(&mut self.has_been_too_deep, true) {
            self.log.add_note("regions nest more than 64 deep; the deeper ones count as part of the 64th");
        }
        self.last_call.0 += 1;
        self.too_deep += 1;
        self.depth = DEEPEST + 1;
        CallId::TOO_DEEP
    }

    fn leave_too_deep(&mut self) {
        let (pairs, frame) = (self.pairs, &mut self.frames[DEEPEST + 1]);
        add_inner(&mut frame.sum[..pairs], &super::ZEROS, &self.nesting_cost);
        self.too_deep -= 1;
        if self.too_deep == 0 {
            let (sum, quality) = (frame.sum, frame.quality);
            frame.sum.fill(Pair::ZERO);
            frame.quality = Quality::CLEAN;
            add(&mut self.frames[DEEPEST].sum, &sum);
            self.frames[DEEPEST].quality.add(quality);
            self.depth = DEEPEST;
        }
    }

    /// Ends a call that is not the innermost. The calls inside it end too and are invalid, and dropping
    /// their guards later does nothing.
    #[cold]
    pub(super) fn leave_out_of_order(&mut self, call: CallId) {
        if self.depth == 0 {
            return;
        }
        self.add_stretch();
        if call == CallId::TOO_DEEP && self.too_deep > 0 {
            return self.leave_too_deep();
        }
        let Some(depth) = (1..=self.depth).find(|&depth| self.frames[depth].call == call) else {
            return self.correct_for_split();
        };
        while self.too_deep > 0 {
            self.leave_too_deep();
        }
        // The outer call stays valid. Its counts are complete, but for at most part of the nesting cost.
        let quality = self.frames[depth..=self.depth].iter().fold(Quality::CLEAN, |mut all, frame| {
            all.add(frame.quality);
            all
        });
        while self.depth > depth {
            let cut_short = self.causes.quality(Cause::OutOfOrder, &self.metrics, &self.log);
            self.frames[self.depth].quality.add(cut_short);
            self.frames[self.depth].process = None;
            self.close();
        }
        self.frames[depth].quality = quality;
        self.close();
    }

    /// Handles a `region_stop` whose name is not the innermost region's. The names of regions that are too
    /// deep are not kept, so any name ends one of those.
    #[cold]
    pub fn refuse_to_leave(&mut self, name: &[u8]) -> Result<()> {
        if self.too_deep > 0 {
            self.add_stretch();
            self.leave_too_deep();
            return Ok(());
        }
        self.split_stretch();
        let text = |name| String::from_utf8_lossy(name).into_owned();
        let error = match self.open_names().last() {
            None => not_open(name),
            Some(innermost) => Error::invalid(format!(
                "region `{}` cannot stop, since the innermost open region is `{}`",
                text(name),
                text(innermost)
            ))
            .with_cure("stop regions by the names that started them, innermost first"),
        };
        self.log.add_note(&error.reason().to_string());
        Err(error)
    }

    /// Ends the current stretch without entering or leaving a region.
    pub fn split_stretch(&mut self) {
        if self.depth > 0 {
            self.add_stretch();
        }
        self.correct_for_split();
    }

    /// Subtracts the cost of the extra pair of readings that splitting a stretch takes.
    pub(super) fn correct_for_split(&mut self) {
        // The innermost call now has more than one stretch, which the fast form tells by this.
        self.last_call.0 += 1;
        if self.depth > 0 {
            add_inner(&mut self.frames[self.depth].sum[..self.pairs], &super::ZEROS, &self.baseline);
        }
    }

    /// The node of the innermost open region, which is 0 if none is open.
    pub fn innermost(&self) -> usize {
        self.frames[self.depth.min(DEEPEST)].node
    }

    /// Where another thread finds [`innermost`](Self::innermost). The recorder is in a box, so it stays there.
    pub fn stack_address(&self) -> StackAddress {
        StackAddress {
            depth: (&raw const self.depth).expose_provenance(),
            first_node: (&raw const self.frames[0].node).expose_provenance(),
            frame_bytes: size_of_val(&self.frames[0]),
            deepest: DEEPEST,
        }
    }

    /// The names of the open regions, outermost first.
    pub fn open_names(&self) -> impl Iterator<Item = &[u8]> {
        self.frames[1..=self.depth.min(DEEPEST)].iter().map(|frame| &*self.names.nodes[frame.node].name)
    }
}

pub fn not_open(name: &[u8]) -> Error {
    Error::invalid(format!(
        "region `{}` cannot stop, since no region is open on this thread",
        String::from_utf8_lossy(name)
    ))
    .with_cure("start it first, on the same thread")
}
