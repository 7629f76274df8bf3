//! The calls that a program hands to `rawpmc run --trace`.
//!
//! Each thread appends a [`Batch`] at a time to one file. A batch is in postcard's encoding, framed by zero
//! bytes, so one that a full disk has cut short spoils no other.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::report::{VERDICTS, Verdict};

/// The variable that names the file. A change of the encoding needs a new name.
pub const VARIABLE: &str = "RAWPMC_RUN_TRACE";
/// The byte between batches.
pub const SEPARATOR: u8 = 0;

/// Some calls of one thread, in the order in which they ended.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batch {
    /// The id of the process.
    pub process: u32,
    /// The id of the thread.
    pub thread: u32,
    /// The names of the process and the thread. Only a thread's first batch has them.
    pub names: Option<(String, String)>,
    /// Whether the counters are a CPU's, so that a switched call may include other tasks' work.
    pub counts_cpu: bool,
    /// The names of the values.
    pub values: Vec<String>,
    /// The names of the regions that the calls refer to.
    pub regions: BTreeMap<usize, String>,
    /// The calls.
    pub calls: Vec<Call>,
    /// For each call in turn, a count for each of `values`.
    pub counts: Vec<u64>,
}

/// One call of a region.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    /// Its key in [`Batch::regions`].
    pub region: usize,
    /// When it began, in nanoseconds of `CLOCK_MONOTONIC`.
    pub start: u64,
    /// How many nanoseconds later it ended.
    pub length: u64,
    /// Its verdict, as an index into [`VERDICTS`].
    pub verdict: u8,
    /// Whether it counts all threads of the process.
    pub is_process_wide: bool,
    /// Bit `n` is set if value `n` is an estimate.
    pub estimated: u64,
    /// Bit `n` is set if value `n` was not counted.
    pub missing: u64,
}

impl Call {
    /// Its verdict.
    pub fn verdict(&self) -> Verdict {
        VERDICTS.get(usize::from(self.verdict)).copied().unwrap_or(Verdict::Invalid)
    }

    /// Whether it has a count of the value with this index.
    pub fn has(&self, value: u32) -> bool {
        self.missing.unbounded_shr(value) & 1 == 0
    }

    /// Whether that count is an estimate.
    pub fn is_estimated(&self, value: u32) -> bool {
        self.estimated.unbounded_shr(value) & 1 == 1
    }
}

impl Batch {
    /// Its bytes, with a [`SEPARATOR`] at each end and none between.
    pub fn to_frame(&self) -> postcard::Result<Vec<u8>> {
        Ok([vec![SEPARATOR], postcard::to_allocvec_cobs(self)?].concat())
    }

    /// The batch whose bytes are `frame`, unless they are damaged. Decoding overwrites them.
    pub fn from_frame(frame: &mut [u8]) -> Option<Self> {
        let batch: Self = postcard::from_bytes_cobs(frame).ok()?;
        let is_whole = !batch.values.is_empty()
            && batch.counts.len() == batch.calls.len() * batch.values.len()
            && batch.calls.iter().all(|call| batch.regions.contains_key(&call.region));
        is_whole.then_some(batch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_that_is_cut_short_is_refused_and_holds_no_separator() {
        let batch = Batch {
            values: vec!["time".into()],
            regions: [(0, "a\0b".into())].into(),
            calls: vec![Call::default(); 2],
            counts: vec![0, u64::MAX],
            ..Batch::default()
        };
        let frame = batch.to_frame().unwrap();
        let inside = &frame[1..frame.len() - 1];
        assert!(!inside.contains(&SEPARATOR));
        assert_eq!(Batch::from_frame(&mut inside.to_vec()), Some(batch));
        assert!((1..inside.len()).all(|length| Batch::from_frame(&mut inside[..length].to_vec()).is_none()));
    }
}
