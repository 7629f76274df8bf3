//! What `rawpmc run --simulate` and the library inside its command agree on.
//!
//! A program cannot read Callgrind's counts, but Callgrind adds up the inclusive cost of each pair of a caller and a
//! callee. So the library keeps a made-up call open for as long as a region is, and gives each [`Account`] a pair of
//! its own. At its exit it saves a [`Ledger`], by which `run` finds each region's counts in Callgrind's profile.

use rawpmc_model::{Error, Result};
use serde::{Deserialize, Serialize};

/// `run` sets this variable, so that a program under any other use of Valgrind behaves as usual.
pub const VARIABLE: &str = "RAWPMC_RUN_SIMULATED";
/// The extension of a ledger's file. Its stem is the process id.
pub const LEDGER: &str = "ledger";
/// The name of the dump at the start of a process-wide call is this, and then the id of its account.
pub const PROCESS_CALL_BEGINS: &str = "rawpmc begin ";
/// The same at its end.
pub const PROCESS_CALL_ENDS: &str = "rawpmc end ";

/// Where the made-up functions are. Callgrind names a function with no symbol by its address.
pub const FUNCTIONS_AT: usize = 0x6000_0000_0000;
/// Each function is one instruction.
pub const FUNCTION_BYTES: usize = 2;
/// The callees come first.
pub const CALLEES: usize = 128;
/// The callers follow them.
pub const CALLERS: usize = 8192;

/// The addresses of the caller and the callee of an account. `None` if there is no such account.
pub fn functions_of(account: usize) -> Option<[usize; 2]> {
    let address = |index| FUNCTIONS_AT + FUNCTION_BYTES * index;
    (account < CALLERS * CALLEES).then(|| [CALLEES + account / CALLEES, account % CALLEES].map(address))
}

/// The account that has the functions at these addresses.
pub fn account_of([caller, callee]: [usize; 2]) -> Option<usize> {
    let index = |address: usize| Some(address.checked_sub(FUNCTIONS_AT)? / FUNCTION_BYTES);
    let (caller, callee) = (index(caller)?.checked_sub(CALLEES)?, index(callee)?);
    (caller < CALLERS && callee < CALLEES).then_some(caller * CALLEES + callee)
}

/// One or more calls of a region, whose counts Callgrind adds up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Account {
    /// No other account of the process has it.
    pub id: usize,
    /// How many calls have ended and are valid.
    pub calls: u64,
    /// How many regions were entered inside them, at any depth.
    pub inner_calls: u64,
    /// How often they called the library for anything else, such as declaring work.
    pub splits: u64,
}

/// The accounts of one region on one thread.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ThreadAccounts {
    /// What the result calls the thread.
    pub thread: Option<String>,
    /// The account of one empty region, and that of one with an empty region inside it.
    pub calibration: [usize; 2],
    /// In the order of the calls.
    pub accounts: Vec<Account>,
}

/// The accounts of each region of a result, in the result's order.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ledger(pub Vec<Vec<ThreadAccounts>>);

impl Ledger {
    /// The command may link another release than `run`. Any change to this module needs a new number.
    const FORMAT: u32 = 1;

    /// The content of its file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        postcard::to_allocvec(&(Self::FORMAT, self)).map_err(|cause| Error::io("encode a ledger", cause))
    }

    /// `None` if the bytes are damaged, or of another format.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (Self::FORMAT, rest) = postcard::take_from_bytes(bytes).ok()? else { return None };
        postcard::from_bytes(rest).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_account_has_a_pair_of_functions_of_its_own() {
        for account in [0, 1, CALLEES, CALLERS * CALLEES - 1] {
            assert_eq!(functions_of(account).and_then(account_of), Some(account));
        }
        assert_eq!(functions_of(CALLERS * CALLEES), None);
        let [caller, callee] = functions_of(5).unwrap();
        assert_eq!([[callee, caller], [0x1000, callee], [caller, caller]].map(account_of), [None; 3]);
    }

    #[test]
    fn a_ledger_of_another_format_is_not_read() {
        let ledger = Ledger(vec![vec![ThreadAccounts::default()]]);
        let mut bytes = ledger.to_bytes().unwrap();
        assert_eq!(Ledger::from_bytes(&bytes), Some(ledger));
        bytes[0] = 2;
        assert_eq!(Ledger::from_bytes(&bytes), None);
    }
}
