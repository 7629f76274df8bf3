//! Whether the events of many threads or CPUs fit the limit on descriptors. Each event takes one for each of them.

use std::fs;

use nix::sys::resource::{Resource, getrlimit};
use rawpmc_model::text::plural;
use rawpmc_model::{Error, Event, Result};

use crate::perf::{Choice, Scope};

/// These are left for the checks, the outputs and a command's pipes.
const SPARE: u64 = 24;

/// Refuses at once what would otherwise fail half way, or leave the program no descriptor.
pub(super) fn check_room(choice: &Choice, scopes: &[Scope]) -> Result<()> {
    // A program may open counters for one thread at each of its regions, so that case takes no system call here.
    if scopes.len() < 2 {
        return Ok(());
    }
    let limit = getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, _)| soft);
    let in_use = fs::read_dir("/proc/self/fd").map_or(0, Iterator::count);
    fit(&choice.selection.events, choice.kinds.len(), scopes, in_use, limit)
}

fn fit(events: &[Event], kinds_of_core: usize, scopes: &[Scope], in_use: usize, limit: u64) -> Result<()> {
    let hardware = events.iter().filter(|event| event.is_hardware()).count();
    let (noun, each) = match scopes[0].is_of_thread() {
        // A thread has each hardware event on every kind of core, and one more event that notices an `exec`.
        true => ("thread", events.len() - hardware + hardware * kinds_of_core + 1),
        false => ("CPU", events.len()),
    };
    let needed = (each * scopes.len() + in_use) as u64 + SPARE;
    if needed <= limit {
        return Ok(());
    }
    let [events, places] =
        [(events.len(), "event"), (scopes.len(), noun)].map(|(n, noun)| plural(n as u64, noun));
    let cause = format!("that takes {needed} descriptors, and the limit is {limit}");
    Err(Error::io(format_args!("count {events} on {places}"), cause)
        .with_cure(format_args!("ulimit -n {needed}, fewer events, or fewer {noun}s")))
}

#[cfg(test)]
mod tests {
    use rawpmc_model::{Encoding, Origin, Ring};

    use super::*;
    use crate::perf::Scheduling;

    fn six_events() -> Vec<Event> {
        let origin = |config| Origin::Hardware(Encoding { config, extra: None });
        (1..=6).map(|config| Event::new("e", "e", Ring::User, origin(config))).collect()
    }

    #[test]
    fn six_events_on_256_cpus_fit_the_usual_hard_limit_and_not_the_usual_soft_one() {
        let cpus = Vec::from_iter((0..256).map(Scope::of_cpu));
        assert!(fit(&six_events(), 2, &cpus, 3, 4096).is_ok());
        let refusal = fit(&six_events(), 2, &cpus, 3, 1024).unwrap_err().to_string();
        assert!(refusal.contains("6 events on 256 CPUs") && refusal.contains("ulimit -n 1563,"), "{refusal}");
        assert!(fit(&six_events(), 2, &cpus, 3, 1563).is_ok());
    }

    #[test]
    fn a_thread_of_a_hybrid_takes_two_descriptors_for_each_event() {
        let threads = [Scope::this_thread(Scheduling::Shared); 100];
        assert!(fit(&six_events(), 1, &threads, 3, 1024).is_ok());
        assert!(fit(&six_events(), 2, &threads, 3, 1024).is_err());
    }
}
