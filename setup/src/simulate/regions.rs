//! The counts of a process's named regions.

use indexmap::IndexMap;
use rawpmc_linux::simulation::{Account, ThreadAccounts};
use rawpmc_model::report::{Across, Backend, Percentiles, Region, Report, Scope, Value, Verdict};
use rawpmc_model::{Code, Reason, Ring, names};

use super::dump::{Calls, Costs};
use super::events::{Event, Events};
use super::profile::{Process, Profile};

const HOT: &str = "beyond 1000 calls of a region on a thread, only the totals are exact, and medians are estimated or absent";
const HANDLERS: &str = "signal handlers ran. Their work is in the total and, unlike on a PMU, in no region that they interrupted";

/// Gives each region of `saved` its simulated values, or the reason why it has none.
pub(super) fn complete(saved: &mut Report, profile: &Profile, events: &Events) {
    let process = saved.machine.as_ref().and_then(|machine| profile.process(machine.pid?));
    let ledger = process.and_then(|process| process.ledger.as_ref());
    let ledger = ledger.filter(|it| saved.backend == Backend::Simulated && it.0.len() == saved.regions.len());
    let mut has_hot_region = false;
    for (index, region) in saved.regions.iter_mut().enumerate() {
        // Whatever else the program counted is Valgrind's own work.
        let is_declared = |name: &str| name.starts_with(&names::declared(""));
        region.values.retain(|value| is_declared(&value.name));
        region.unavailable.retain(|absent| is_declared(&absent.name));
        region.energy.clear();
        let found = process.zip(ledger).ok_or_else(no_ledger);
        match found.and_then(|(process, ledger)| entries(region, &ledger.0[index], process)) {
            Ok(entries) => {
                has_hot_region |= entries.iter().any(|entry| entry.account.calls > 1);
                events.set_values(region, |event| value(event, &entries));
            }
            Err(reason) => events.set_absent(region, &reason),
        }
    }
    if saved.backend != Backend::Simulated {
        (saved.backend, saved.ring, saved.notes, saved.formulas) =
            (Backend::Simulated, Ring::User, vec![], vec![]);
    }
    saved.notes.extend(has_hot_region.then(|| HOT.into()));
    saved.notes.extend(process.filter(|it| it.has_run_signal_handlers()).map(|_| HANDLERS.into()));
}

fn no_ledger() -> Reason {
    Code::Unavailable
        .because("its process did not tell Callgrind of its regions")
        .with_cure("link it with this release of rawpmc")
}

/// An account, with what Callgrind counted for it and for its thread's calibration.
struct Entry<'a> {
    thread: Option<&'a str>,
    account: &'a Account,
    costs: &'a Costs,
    empty: &'a Costs,
    nested: &'a Costs,
}

/// It fails unless Callgrind has seen exactly the calls that the library has.
fn entries<'a>(
    region: &Region,
    threads: &'a [ThreadAccounts],
    process: &'a Process,
) -> Result<Vec<Entry<'a>>, Reason> {
    let counted = if region.scope == Scope::Process { &process.process_wide } else { &process.accounts };
    let costs = |calls: Option<&'a Calls>, count| calls.filter(|it| it.count == count).map(|it| &it.costs);
    let entry = |(thread, account): (&'a ThreadAccounts, &'a Account)| {
        let [empty, nested] = thread.calibration.map(|id| costs(process.accounts.get(&id), 1));
        let costs = costs(counted.get(&account.id), account.calls)?;
        Some(Entry { thread: thread.thread.as_deref(), account, costs, empty: empty?, nested: nested? })
    };
    let accounts = threads.iter().flat_map(|thread| thread.accounts.iter().map(move |it| (thread, it)));
    let valid = region.calls - region.calls_with(Verdict::Invalid);
    let is_whole = |entries: &Vec<Entry<'_>>| entries.iter().map(|it| it.account.calls).sum::<u64>() == valid;
    match accounts.map(entry).collect::<Option<Vec<_>>>().filter(is_whole) {
        _ if region.calls == 0 => Err(Code::LeftOpen.because("no call has ended")),
        _ if valid == 0 => Err(Code::Invalid.because("every call is invalid")),
        Some(entries) => Ok(entries),
        None => Err(Code::Incomplete
            .because("Callgrind's counts include a call that was invalid, left open or reset")
            .with_cure("end each call, innermost first, before the program exits or resets its regions")),
    }
}

impl Entry<'_> {
    /// The count of `event`, less the library's instructions inside the calls.
    fn count(&self, event: &Event) -> u64 {
        let [count, empty, nested] =
            [self.costs, self.empty, self.nested].map(|it| i128::from(event.count(it)));
        let Account { calls, inner_calls, splits, .. } = *self.account;
        let overhead = i128::from(calls + splits) * empty + i128::from(inner_calls) * (nested - empty);
        u64::try_from(count - overhead).unwrap_or(0)
    }
}

fn value(event: &Event, entries: &[Entry<'_>]) -> Value {
    let counts = || entries.iter().map(|entry| (entry.account.calls, entry.count(event)));
    let uncorrected = entries.iter().map(|entry| event.count(entry.costs)).sum();
    let mut value =
        Value::single(event.name, event.label, counts().map(|(_, count)| count).sum(), uncorrected);
    value.summarise_samples(&Vec::from_iter(counts().filter(|it| it.0 == 1).map(|(_, count)| count)));

    let mut shared = counts().filter(|&(calls, _)| calls > 1).peekable();
    if shared.peek().is_some() {
        if value.count > 0 && shared.all(|(calls, count)| calls.checked_mul(value.median) == Some(count)) {
            (value.count, value.percentiles) = (counts().map(|(calls, _)| calls).sum(), Percentiles::Merged);
        } else {
            value.summarise_samples(&[]);
        }
        (value.median_only, value.quartiles, value.median_bounds) = (true, None, None);
    }

    let mut threads: IndexMap<&str, u64> = IndexMap::new();
    for (entry, thread) in entries.iter().filter_map(|entry| Some((entry, entry.thread?))) {
        *threads.entry(thread).or_default() += entry.count(event);
    }
    let across = threads.iter().map(|(thread, &total)| Across::of(thread, total)).reduce(Across::join);
    Value { across_threads: across.filter(|across| across.results > 1).map(Box::new), ..value }
}
