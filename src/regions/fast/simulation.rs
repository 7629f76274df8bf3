//! Telling Callgrind which region a thread is in. `rawpmc_linux::simulation` explains the accounts.
//!
//! From entering its outermost region to leaving it, Callgrind counts a thread only during stretches. Every region
//! is diverted, so the fast form knows nothing of this.

use std::ffi::CString;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rawpmc_linux::simulation::{Account, PROCESS_CALL_BEGINS, PROCESS_CALL_ENDS};
use rawpmc_read::sys::valgrind;

use super::calls::{Calls, Form};
use crate::sys::made_up_calls::MadeUpCalls;

/// A region has at most this many accounts on a thread. Each has one call, and the last has all further ones.
const MOST_OF_A_REGION: usize = 1000;
/// Once a process has this many accounts, only a new region gets another.
const MOST_OF_A_PROCESS: usize = 100_000;

static NEXT_ACCOUNT: AtomicUsize = AtomicUsize::new(0);

pub(in crate::regions) struct Simulation {
    made_up_calls: MadeUpCalls,
    /// For each open call, its account, and the value of `entered` once it had been entered.
    open: Vec<(usize, u64)>,
    entered: u64,
    /// The account of the last outermost call.
    pub(super) outermost: usize,
    /// It is `None` during the calibration, which is the library's own work, so that collection is off anyway.
    pub(super) calibration: Option<[usize; 2]>,
    /// Whether collection is off between stretches, and must be switched on after the last one.
    has_stopped_collection: bool,
}

impl Simulation {
    pub fn new() -> Option<Box<Self>> {
        Some(Box::new(Self {
            made_up_calls: MadeUpCalls::new()?,
            open: Vec::new(),
            entered: 0,
            outermost: 0,
            calibration: None,
            has_stopped_collection: false,
        }))
    }

    /// Says whether the thread's work outside stretches is counted.
    #[cold]
    pub(super) fn set_collection(&mut self, is_on: bool) {
        if self.calibration.is_some() && self.has_stopped_collection == is_on {
            self.has_stopped_collection = !is_on;
            valgrind::toggle_collection();
        }
    }

    /// Begins a call of the region that has `calls`. `None` if no account is left.
    pub(super) fn enter(&mut self, calls: &Calls) -> Option<()> {
        self.set_collection(false);
        calls.clear_after_reset();
        let accounts = &calls.opt_in().simulated.accounts;
        let is_full = accounts.len() >= MOST_OF_A_REGION || NEXT_ACCOUNT.load(Relaxed) >= MOST_OF_A_PROCESS;
        let shared = accounts.last().filter(|_| is_full);
        let id = shared.map_or_else(|| NEXT_ACCOUNT.fetch_add(1, Relaxed), |account| account.id);
        if self.open.is_empty() {
            self.outermost = id;
        }
        self.entered += 1;
        self.open.push((id, self.entered));
        self.made_up_calls.open(self.open.len().try_into().ok()?, id)?;
        if calls.form == Form::ProcessWide {
            dump(PROCESS_CALL_BEGINS, id);
        }
        Some(())
    }

    /// Ends the innermost call, which had this many `stretches` with those of the calls inside it.
    #[cold]
    pub(super) fn leave(&mut self, calls: &Calls, is_valid: bool, stretches: u64) {
        let (Ok(depth), Some((id, entered))) = (self.open.len().try_into(), self.open.pop()) else { return };
        self.made_up_calls.close(depth);
        if calls.form == Form::ProcessWide {
            dump(PROCESS_CALL_ENDS, id);
        }
        if is_valid {
            let (thread, inner_calls) = (&mut calls.opt_in().simulated, self.entered - entered);
            thread.calibration = self.calibration.unwrap_or_default();
            let before = thread.accounts.pop_if(|last| last.id == id).unwrap_or_default();
            thread.accounts.push(Account {
                id,
                calls: before.calls + 1,
                inner_calls: before.inner_calls + inner_calls,
                splits: before.splits + stretches.saturating_sub(1 + 2 * inner_calls),
            });
        }
        self.set_collection(self.open.is_empty());
    }
}

fn dump(prefix: &str, account: usize) {
    CString::new(format!("{prefix}{account}")).iter().for_each(|name| valgrind::dump(name));
}
