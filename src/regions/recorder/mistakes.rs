//! Regions that nest too deep, end in the wrong order, or never end.

use rawpmc_model::error::{Error, Result};

use super::flaws::Cause;
use super::{DEEPEST, Recorder, Ticket, add, add_inner};
use crate::regions::tally::Flaws;
use crate::sys::pair::Pair;

impl Recorder {
    #[cold]
    pub(super) fn enter_too_deep(&mut self) -> Ticket {
        const { assert!(DEEPEST == 64) };
        if !std::mem::replace(&mut self.has_been_too_deep, true) {
            self.ledger.add_note("regions nest more than 64 deep; the deeper ones count as part of the 64th");
        }
        self.last_ticket.0 += 1;
        self.too_deep += 1;
        self.depth = DEEPEST + 1;
        Ticket::TOO_DEEP
    }

    fn leave_too_deep(&mut self) {
        let (pairs, frame) = (self.pairs, &mut self.frames[DEEPEST + 1]);
        add_inner(&mut frame.sum[..pairs], &super::ZEROS, &self.intrusion);
        self.too_deep -= 1;
        if self.too_deep == 0 {
            let (sum, flaws) = (frame.sum, frame.flaws);
            frame.sum.fill(Pair::ZERO);
            frame.flaws = Flaws::NONE;
            add(&mut self.frames[DEEPEST].sum, &sum);
            self.frames[DEEPEST].flaws.add(flaws);
            self.depth = DEEPEST;
        }
    }

    /// A guard's region ends even if others are open inside it. Those are then invalid, and their
    /// own guards end nothing.
    #[cold]
    pub(super) fn leave_out_of_order(&mut self, ticket: Ticket) {
        if self.depth == 0 {
            return;
        }
        self.add_stretch();
        if ticket == Ticket::TOO_DEEP && self.too_deep > 0 {
            return self.leave_too_deep();
        }
        let Some(depth) = (1..=self.depth).find(|&depth| self.frames[depth].ticket == ticket) else {
            return self.pass_over();
        };
        while self.too_deep > 0 {
            self.leave_too_deep();
        }
        // The counts of the outer region are still whole, less at most part of a correction.
        let flaws = self.frames[depth..=self.depth].iter().fold(Flaws::NONE, |mut all, frame| {
            all.add(frame.flaws);
            all
        });
        while self.depth > depth {
            let cut_short = self.causes.flaws(Cause::OutOfOrder, &self.metrics, &self.ledger);
            self.frames[self.depth].flaws.add(cut_short);
            self.close();
        }
        self.frames[depth].flaws = flaws;
        self.close();
    }

    /// For a stop whose name is not the innermost region's.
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
        self.ledger.add_note(&error.reason().to_string());
        Err(error)
    }

    /// For a call that could do nothing.
    pub fn split_stretch(&mut self) {
        if self.depth > 0 {
            self.add_stretch();
        }
        self.pass_over();
    }

    /// Accounts for a call that split a stretch and ended no region.
    fn pass_over(&mut self) {
        // From now on, the open regions have more stretches than one.
        self.last_ticket.0 += 1;
        if self.depth > 0 {
            add_inner(&mut self.frames[self.depth].sum[..self.pairs], &super::ZEROS, &self.baseline);
        }
    }

    /// Outermost first.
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
