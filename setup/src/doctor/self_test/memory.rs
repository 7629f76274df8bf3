//! Streams a known number of bytes on each socket, and holds the count of the memory controllers against it.

use std::collections::BTreeMap;
use std::time::Instant;

use rawpmc_linux::affinity;
use rawpmc_linux::topology::Topology;
use rawpmc_linux::uncore::{DRAM_BYTES, DRAM_BYTES_BY_DIRECTION};
use rawpmc_model::names::UNCORE_TIME;
use rawpmc_model::{CpuList, Error};

use super::stream::Stream;
use super::{Finding, Findings, Level, judged, passes_if};
use crate::doctor::uncore::{Dram, FULL_TURN, Traffic};

/// By what share a count may be off. A doubled box or a missed one of four is off by more.
const TOLERANCE: f64 = 0.15;
/// A trial that other work disturbs is repeated.
const TRIALS: usize = 5;

/// The bytes that were counted as read and as written, over those that were streamed.
type Trial = [f64; 2];

/// Streams from the first of the `usable` CPUs of each socket.
pub(super) fn each_socket(usable: &CpuList) -> Findings {
    let mut dram = match Dram::open() {
        Ok(dram) => dram,
        Err(error) => return vec![("memory/all".into(), judged(Err(error)))],
    };
    let mut sockets = BTreeMap::new();
    for place in Topology::HERE.places().iter().filter(|place| usable.contains(place.cpu)) {
        sockets.entry(place.package).or_insert(place.cpu);
    }
    sockets.into_values().map(|cpu| (format!("memory/{cpu}"), judged(test(&mut dram, cpu)))).collect()
}

fn test(dram: &mut Dram, cpu: usize) -> Result<Finding, Error> {
    let _pinned = affinity::pin(cpu)?;
    let mut stream = Stream::new().ok_or_else(|| Error::unavailable("the test needs SSE 4.1 and 64 MiB"))?;
    let mut trials = Vec::new();
    while trials.len() < TRIALS && !trials.last().is_some_and(is_right) {
        match trial(dram, &mut stream) {
            Ok(trial) => trials.push(trial),
            // The counters have opened, so this is no lack of a facility.
            Err(error) => return Ok(passes_if(false, error.reason().cause.clone())),
        }
    }
    Ok(judge(&trials))
}

fn trial(dram: &mut Dram, stream: &mut Stream) -> Result<Trial, Error> {
    let idle = dram.measure(|| std::thread::sleep(FULL_TURN))?;
    let (mut write_passes, mut read_passes) = (0, 0);
    let written = dram.measure(|| write_passes = for_a_full_turn(|_| stream.write()))?;
    let read_again = |pass| {
        // Writing takes the lines out of the caches, where the last pass left them.
        if pass > 0 {
            stream.write();
        }
        stream.read();
    };
    let read = dram.measure(|| read_passes = for_a_full_turn(read_again))?;
    let share = |traffic: &Traffic, name, passes: u32, opposite: u32| -> Result<f64, Error> {
        // Zen 3 and older count both directions together.
        let (name, passes) =
            if idle.figure(name).is_ok() { (name, passes) } else { (DRAM_BYTES, passes + opposite) };
        let of_others = idle.figure(name)? * traffic.figure(UNCORE_TIME)? / idle.figure(UNCORE_TIME)?;
        Ok((traffic.figure(name)? - of_others) / (f64::from(passes) * Stream::BYTES as f64))
    };
    let [reads, writes] = DRAM_BYTES_BY_DIRECTION;
    Ok([share(&read, reads, read_passes, read_passes - 1)?, share(&written, writes, write_passes, 0)?])
}

/// Repeats `pass`, which is given its number, and says how often. One alone takes only a few milliseconds.
fn for_a_full_turn(mut pass: impl FnMut(u32)) -> u32 {
    let (began, mut passes) = (Instant::now(), 0);
    while passes == 0 || began.elapsed() < FULL_TURN {
        pass(passes);
        passes += 1;
    }
    passes
}

fn agree(one: &Trial, other: &Trial) -> bool {
    one.iter().zip(other).all(|(one, other)| (one - other).abs() <= TOLERANCE)
}

fn is_right(trial: &Trial) -> bool {
    agree(trial, &[1.0; 2])
}

/// Counters are wrong if most trials agree on a wrong count. Other work gives another count each time.
fn judge(trials: &[Trial]) -> Finding {
    let is_usual = |trial: &&Trial| 2 * trials.iter().filter(|other| agree(trial, other)).count() > TRIALS;
    let Some(trial) = trials.iter().find(|trial| is_right(trial)).or_else(|| trials.iter().find(is_usual))
    else {
        return Level::Skipped.because("other work makes the DRAM traffic too unsteady", "a quiet machine");
    };
    let ([read, written], size) = (trial.map(|share| 100.0 * share), Stream::BYTES >> 20);
    let text =
        format!("of {size} MiB streamed each way, {read:.0} % counted as read and {written:.0} % as written");
    passes_if(is_right(trial), text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quick_passes_are_repeated_until_each_channel_has_had_a_counter() {
        let (began, mut made) = (Instant::now(), 0);
        let passes = for_a_full_turn(|pass| made = pass + 1);
        assert!(passes == made && began.elapsed() >= FULL_TURN);
    }

    #[test]
    fn a_steady_wrong_count_fails_and_an_unsteady_one_proves_nothing() {
        assert_eq!(judge(&[[1.6, 1.0], [1.03, 0.98]]).level, Level::Ok);
        for wrong in [[2.0, 2.0], [0.5, 0.5], [0.75, 0.75], [1.0, 0.0]] {
            assert_eq!(judge(&[[3.0, 0.2], wrong, wrong, wrong, wrong]).level, Level::Failed, "{wrong:?}");
        }
        assert_eq!(judge(&[1.3, 1.9, 0.4, 2.6, 1.35].map(|share| [share; 2])).level, Level::Skipped);
    }
}
