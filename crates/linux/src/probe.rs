//! Finding out which events a hypervisor counts.
//!
//! A hypervisor's event filter lets a guest program any event, and leaves the counter of a denied one standing
//! still. So an event is tried on work that causes all the common ones. Nothing here runs on bare metal.

use std::io::Read;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use nix::unistd::gettid;
use perf_event_open_sys::bindings as abi;
use rawpmc_model::{Code, Encoding, Error, Event};

pub use crate::sys::provoke::provoke;
use crate::{affinity, set_up, sys};

/// The event select and the unit masks, which are all that a filter looks at.
const CODE: u64 = 0xff0f_0000_ffff;
/// How often the work is done before a counter is taken to stand still.
pub const ROUNDS: usize = 3;

const ASKED: u64 = 1 << 63;
const ADVANCED: u64 = 1 << 62;
const STOOD_STILL: u64 = 1 << 61;

/// Each entry is an event's code with the flags above, or 0 if it is free. The table has no lock, so that a
/// forked child can go on using it.
static FINDINGS: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; _];

/// Whether the event's counter advances. `None` if perf gives this thread no counter to try it on.
pub fn advances(perf_type: u32, encoding: Encoding) -> Option<bool> {
    let known = note(encoding, ASKED);
    if known & (ADVANCED | STOOD_STILL) != 0 {
        return Some(known & ADVANCED != 0);
    }
    let advances = try_out(perf_type, encoding)?;
    note(encoding, if advances { ADVANCED } else { STOOD_STILL });
    Some(advances)
}

fn try_out(perf_type: u32, encoding: Encoding) -> Option<bool> {
    let _off_set_up_cpus = affinity::avoid(gettid(), set_up::set_up_cpus()).ok()?;
    let mut attr = abi::perf_event_attr {
        type_: perf_type,
        config: encoding.config & CODE,
        read_format: (abi::PERF_FORMAT_TOTAL_TIME_ENABLED | abi::PERF_FORMAT_TOTAL_TIME_RUNNING).into(),
        ..Default::default()
    };
    attr.config1 = encoding.extra.unwrap_or(0);
    attr.set_exclude_kernel(1);
    let mut event = sys::perf::open(&mut attr, 0, -1, None).ok()?;
    let mut words = [[0; 8]; 3];
    for _ in 0..ROUNDS {
        provoke().ok()?;
        event.read_exact(words.as_flattened_mut()).ok()?;
        if words[0] != [0; 8] {
            return Some(true);
        }
    }
    let [_, enabled, running] = words;
    (enabled == running).then_some(false)
}

/// Adds `flags` to what is known of the event, and gives what was known before.
fn note(encoding: Encoding, flags: u64) -> u64 {
    let code = encoding.config & CODE;
    let add = |known: u64| (known == 0 || known & CODE == code).then_some(known | code | flags);
    FINDINGS.iter().find_map(|finding| finding.fetch_update(Relaxed, Relaxed, add).ok()).unwrap_or(0)
}

/// The event's entry. It is `None` if nobody has asked about the event, as on bare metal.
fn finding(event: &Event) -> Option<&'static AtomicU64> {
    let code = event.encoding()?.config & CODE;
    let mut filled = FINDINGS.iter().take_while(|finding| finding.load(Relaxed) != 0);
    filled.find(|finding| finding.load(Relaxed) & CODE == code)
}

/// Puts the zeros of `event` in doubt until it advances, as resolving it under a hypervisor does.
pub fn watch(event: &Event) {
    event.encoding().into_iter().for_each(|encoding| _ = note(encoding, ASKED));
}

/// Records whether `event` advanced over [`ROUNDS`] of [`provoke`] on a counter of the caller's.
pub fn conclude(event: &Event, advanced: bool) {
    let flag = if advanced { ADVANCED } else { STOOD_STILL };
    event.encoding().into_iter().for_each(|encoding| _ = note(encoding, flag));
}

/// Whether `event` should have been probed, and perf had no counter for it.
pub fn is_untried(event: &Event) -> bool {
    finding(event).is_some_and(|finding| finding.load(Relaxed) & (ADVANCED | STOOD_STILL) == 0)
}

/// Whether a 0 of `event` would be in doubt.
pub fn is_unconfirmed(event: &Event) -> bool {
    doubts(event, 0)
}

/// Whether `count` is a 0 of an event that has never advanced under this hypervisor. Any other count
/// confirms the event from now on.
pub fn doubts(event: &Event, count: u64) -> bool {
    let flag = if count > 0 { ADVANCED } else { 0 };
    finding(event).is_some_and(|finding| (finding.fetch_or(flag, Relaxed) | flag) & ADVANCED == 0)
}

/// Why `counts` cannot be trusted, if one is a 0 of an event that has never advanced under this hypervisor.
pub fn first_doubt<'a>(counts: impl IntoIterator<Item = (&'a Event, u64)>) -> Option<Error> {
    // Every count is looked at, since those above 0 confirm their events.
    let in_doubt: Vec<_> = counts.into_iter().filter(|&(event, count)| doubts(event, count)).collect();
    in_doubt.first().map(|(event, _)| unconfirmed_zero(&event.name))
}

/// Why a 0 of `event` is in doubt.
pub fn unconfirmed_zero(event: &str) -> Error {
    Error::unavailable(format_args!(
        "`{event}` is 0 and has never advanced here, so the hypervisor may not count it at all"
    ))
    .with_cure("bare metal, or first measure work that causes it")
    .with_code(Code::Unconfirmed)
}

#[cfg(test)]
mod tests {
    use rawpmc_model::{Origin, Ring};

    use super::*;

    #[test]
    fn a_zero_is_in_doubt_only_until_the_event_has_counted() {
        let encoding = |config| Encoding { config, extra: None };
        let event = |config| Event::new("rare", "", Ring::User, Origin::Hardware(encoding(config)));
        assert!(!doubts(&event(0x7701), 0), "bare metal probes nothing");
        watch(&event(0x7701));
        assert!(is_untried(&event(0x7701)));
        conclude(&event(0x7701), false);
        assert!(doubts(&event(0x7701), 0) && doubts(&event(0x0100_7701), 0));
        assert!(!doubts(&event(0x7701), 5) && !doubts(&event(0x7701), 0));
    }
}
