//! Adding a thread's calls to a trace, which only the general form does.

use std::sync::Arc;

use rawpmc_linux::sys::clock::monotonic;
use rawpmc_model::trace::Call;

use super::calls::Form;
use super::log::ThreadLog;
use super::{DEEPEST, Recorder};
use crate::regions::trace::Trace;
use crate::sys::pair::Pair;

pub(super) struct Tracing {
    trace: Arc<Trace>,
    /// When the call that is open at each depth began.
    pub starts: [u64; DEEPEST + 1],
}

impl Tracing {
    pub fn new(trace: Arc<Trace>) -> Box<Self> {
        Box::new(Self { trace, starts: [0; DEEPEST + 1] })
    }

    pub fn begin(&mut self, depth: usize) {
        self.starts[depth] = monotonic();
    }
}

impl Recorder {
    /// Adds the innermost call, which is ending, to the trace if there is one.
    #[cold]
    pub(super) fn trace_call(&self) {
        let Some(Tracing { trace, starts }) = self.tracing.as_deref() else { return };
        let (frame, start) = (&self.frames[self.depth], starts[self.depth]);
        let call = Call {
            region: frame.node,
            start,
            length: monotonic().saturating_sub(start),
            verdict: frame.quality.verdict as u8,
            is_process_wide: self.names.nodes[frame.node].calls.form == Form::ProcessWide,
            estimated: frame.quality.estimated,
            missing: frame.quality.missing,
        };
        let lane = |row: &[Pair], slot: usize| row[slot / 2].lanes()[slot % 2];
        if trace.add(call, |slot| lane(&frame.sum, slot).saturating_sub(lane(&self.baseline, slot))) {
            self.log.hand_in(trace);
        }
    }
}

impl ThreadLog {
    /// Writes out the calls that this log's thread has added to `trace`.
    pub(in crate::regions) fn hand_in(&self, trace: &Trace) {
        let name_of = |node: usize| {
            let entries = self.entries();
            let ((_, name), _) = entries.regions.get_index(node - 1).expect("a call's region is in the log");
            String::from_utf8_lossy(name).into_owned()
        };
        trace.hand_in(name_of).unwrap_or_else(|note| self.add_note(&note));
    }
}
