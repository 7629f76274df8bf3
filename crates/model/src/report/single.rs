//! Building the result of a region that ran once.

use rawpmc_read::sys::tsc::nanoseconds;

use crate::event::{Ring, Selection};
use crate::reason::Reason;
use crate::report::{Backend, Region, Report, TIME, TSC, Value, Verdict};

impl Report {
    /// A report with the selection's formulas and notes, and no region yet.
    pub fn of_selection(backend: Backend, ring: Ring, selection: &Selection) -> Self {
        Self {
            notes: selection.notes.clone(),
            formulas: selection.formulas.clone(),
            ..Self::new(backend, ring)
        }
    }
}

impl Region {
    /// One call, with no values yet.
    pub fn single(name: &str, verdict: Verdict, reason: Option<Reason>) -> Self {
        let (verdicts, reasons) = ([(verdict, 1)].into(), Vec::from_iter(reason));
        Self { name: name.into(), calls: 1, verdicts, reasons, ..Self::default() }
    }

    /// Adds the time and the ticks of the TSC, with and without the cost of reading removed.
    pub fn push_times(&mut self, ticks: u64, uncorrected: u64) {
        self.values.push(Value::single(TIME, "Time (ns)", nanoseconds(ticks), nanoseconds(uncorrected)));
        self.values.push(Value::single(TSC, "TSC Ticks", ticks, uncorrected));
    }
}
