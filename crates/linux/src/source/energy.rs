//! RAPL as a [`Source`].

use std::time::Duration;

use super::{Column, Sample, SharedTotals, Source};
use crate::energy::{Reading, Sensors};

impl Source for Sensors {
    type Snapshot = Reading;

    fn columns(&self) -> Vec<Column> {
        Vec::new()
    }

    fn empty_snapshot(&self) -> Reading {
        self.slot()
    }

    fn take_snapshot(&mut self, into: &mut Reading) {
        self.read(into);
    }

    fn between(&self, start: &Reading, end: &Reading) -> Sample {
        let shared = SharedTotals { energy: Some(self.totals_between(start, end)), uncore: None };
        Sample { shared, ..Sample::default() }
    }

    fn longest_gap(&self) -> Option<Duration> {
        Some(self.poll_interval())
    }
}
