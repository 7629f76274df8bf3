//! One of Callgrind's files: what a process counted since its last dump.
//!
//! The format is that of the chapter "Callgrind Format Specification" in Valgrind's manual.

use std::collections::HashMap;
use std::ops::Range;

use rawpmc_linux::simulation::account_of;

/// Callgrind's events, by its names: instructions, reads and writes, their misses at the first and the last level,
/// and conditional and indirect branches with their misses.
#[derive(Clone, Copy)]
pub(super) enum Column {
    Ir,
    Dr,
    Dw,
    I1mr,
    D1mr,
    D1mw,
    ILmr,
    DLmr,
    DLmw,
    Bc,
    Bcm,
    Bi,
    Bim,
}

const COLUMNS: &str = "Ir Dr Dw I1mr D1mr D1mw ILmr DLmr DLmw Bc Bcm Bi Bim";

/// A count for each [`Column`].
pub(super) type Costs = [u64; 13];

pub(super) fn add(sum: &mut Costs, more: &Costs) {
    sum.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
}

/// The calls of one account.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Calls {
    pub(super) count: u64,
    /// With all that they called.
    pub(super) costs: Costs,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Dump {
    /// The number of basic blocks that the program had executed at its last dump, and at this one. It begins at 0
    /// with each program, and a forked child goes on from its parent's.
    pub(super) blocks: Range<u64>,
    /// The name that the program gave it, if the program asked for it.
    pub(super) name: Option<String>,
    /// The function that was about to be called, if that caused it.
    pub(super) before: Option<String>,
    pub(super) total: Costs,
    /// The same as the calls count it: without signal handlers, and with the instructions that toggle collection.
    pub(super) summary: Costs,
    pub(super) accounts: Vec<(usize, Calls)>,
}

/// Whether Callgrind has finished writing `text`.
pub(super) fn is_whole(text: &str) -> bool {
    text.ends_with('\n')
        && text.trim_end().lines().next_back().is_some_and(|line| line.starts_with("totals:"))
}

impl Dump {
    /// `None` if `text` is damaged, or has other events.
    pub(super) fn parse(text: &str) -> Option<Self> {
        // The command line comes before these two, and may hold any text.
        let (head, body) = text.rsplit_once("\npositions: line\nevents: ")?;
        let last = |key: &str| head.lines().rev().find_map(|line| line.strip_prefix(key));
        let trigger = last("desc: Trigger: ")?;
        let [name, before] =
            ["Client Request: ", "--dump-before="].map(|kind| trigger.strip_prefix(kind).map(String::from));
        let (from, to) = last("desc: Timerange: Basic block ")?.split_once(" - ")?;
        let mut dump = Self { blocks: from.parse().ok()?..to.parse().ok()?, name, before, ..Self::default() };

        let mut lines = body.lines();
        (lines.next()? == COLUMNS).then_some(())?;
        let (mut addresses, mut caller, mut callee) = (Addresses::default(), None, None);
        while let Some(line) = lines.next() {
            match line.split_once(['=', ':']) {
                Some(("fn", name)) => caller = addresses.of(name),
                Some(("cfn", name)) => callee = addresses.of(name),
                Some(("calls", rest)) => {
                    let Some(account) = caller.zip(callee).and_then(|pair| account_of(pair.into())) else {
                        continue;
                    };
                    let count = rest.split(' ').next()?.parse().ok()?;
                    let (_position, costs) = lines.next()?.split_once(' ')?;
                    dump.accounts.push((account, Calls { count, costs: parse_costs(costs)? }));
                }
                Some(("summary", costs)) => dump.summary = parse_costs(costs)?,
                Some(("totals", costs)) => dump.total = parse_costs(costs)?,
                _ => {}
            }
        }
        Some(dump)
    }
}

/// Zeros at the end are left out.
fn parse_costs(text: &str) -> Option<Costs> {
    let mut costs = Costs::default();
    for (cost, word) in costs.iter_mut().zip(text.split_whitespace()) {
        *cost = word.parse().ok()?;
    }
    Some(costs)
}

/// The functions that are named by an address. A name is `(7) NAME` the first time, and `(7)` from then on.
#[derive(Default)]
struct Addresses<'a>(HashMap<&'a str, usize>);

impl<'a> Addresses<'a> {
    fn of(&mut self, text: &'a str) -> Option<usize> {
        let Some((number, name)) = text.split_once(' ') else { return self.0.get(text).copied() };
        let address = usize::from_str_radix(name.strip_prefix("0x")?, 16).ok()?;
        self.0.insert(number, address);
        Some(address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "# callgrind format\ncmd:  sh -c a\ndesc: Trigger: other\npart: 2\n\n\
        desc: Timerange: Basic block 7 - 19\ndesc: Trigger: Client Request: mine\n\
        \npositions: line\nevents: Ir Dr Dw I1mr D1mr D1mw ILmr DLmr DLmw Bc Bcm Bi Bim\nsummary: 52 3\n\n\
        fn=(1) main\n0 7\ncfn=(2) 0x0000600000000002\ncalls=1 0 \n0 99\n\n\
        fn=(3) 0x0000600000000102\ncfn=(2)\ncalls=4 0 \n0 43 2 1\n\ntotals: 50 3\n";

    #[test]
    fn only_calls_between_made_up_functions_are_accounts() {
        let costs = |text| parse_costs(text).unwrap();
        let accounts = vec![(129, Calls { count: 4, costs: [43, 2, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0] })];
        let (total, summary) = (costs("50 3"), costs("52 3"));
        assert_eq!(
            Dump::parse(TEXT),
            Some(Dump { blocks: 7..19, name: Some("mine".into()), before: None, total, summary, accounts })
        );
    }

    #[test]
    fn a_dump_that_is_cut_short_or_has_other_events_is_not_taken() {
        assert!(is_whole(TEXT));
        assert!((0..TEXT.len()).all(|length| !is_whole(&TEXT[..length])));
        assert_eq!(Dump::parse(&TEXT.replace(" Bi Bim", "")), None);
    }
}
