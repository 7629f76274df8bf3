//! The polling loop. A gap counts only if the poller saw both of its ends happen.

use rawpmc_model::Error;

/// Progress is shown between batches, and no gap spans two.
const GAPS_IN_BATCH: usize = 100;
/// Seconds of polling without a gap after which there will be none.
const TIMEOUT_SECONDS: u64 = 1;

/// A change of the counter.
#[derive(Clone, Copy, Debug)]
pub(super) struct Update {
    pub tsc: u64,
    /// Ticks since the update before.
    pub gap: u64,
}

#[derive(Debug, Default)]
pub(super) struct Polling {
    pub updates: Vec<Update>,
    /// Gaps left out because the poller was held up at one of their ends.
    pub dropped: u64,
    /// The reads that were not held up, and the ticks that they took.
    pub polls: u64,
    pub ticks: u64,
}

pub(super) struct Poller<R, C> {
    pub read: R,
    pub clock: C,
    pub hertz: u64,
}

impl<R: Fn() -> Option<u64>, C: Fn() -> u64> Poller<R, C> {
    pub fn run(&self, count: usize, show_progress: impl Fn(usize)) -> Result<Polling, Error> {
        let held_up = self.longest_ordinary_poll()?;
        let mut run = Polling { updates: Vec::with_capacity(count), ..Polling::default() };
        while run.updates.len() < count {
            let goal = count.min(run.updates.len() + GAPS_IN_BATCH);
            self.batch(&mut run, goal, held_up)?;
            show_progress(goal);
        }
        let gaps: u64 = run.updates.iter().map(|update| update.gap).sum();
        if gaps / (count as u64) < 3 * run.ticks / run.polls.max(1) {
            return Err(too_slow());
        }
        Ok(run)
    }

    fn poll(&self) -> Result<(u64, u64), Error> {
        let value =
            (self.read)().ok_or_else(|| Error::unavailable("the energy counter can no longer be read"))?;
        Ok((value, (self.clock)()))
    }

    fn longest_ordinary_poll(&self) -> Result<u64, Error> {
        let times = (0..100).map(|_| Ok(self.poll()?.1)).collect::<Result<Vec<_>, Error>>()?;
        let mut delays: Vec<_> = times.windows(2).map(|pair| pair[1].wrapping_sub(pair[0])).collect();
        delays.sort_unstable();
        // A read that meets an update may itself be slow, so allow 50 µs at least.
        Ok((3 * delays[delays.len() / 2]).max(self.hertz / 20_000))
    }

    fn batch(&self, run: &mut Polling, goal: usize, held_up: u64) -> Result<(), Error> {
        let (mut value, mut time) = self.poll()?;
        let (mut last_update, mut has_moved, mut waited, mut was_prompt) = (None, false, 0, false);
        while run.updates.len() < goal {
            let (new_value, now) = self.poll()?;
            let delay = now.wrapping_sub(time);
            let is_prompt = delay <= held_up;
            if is_prompt {
                run.polls += 1;
                run.ticks += delay;
            }
            waited += delay.min(held_up);
            if new_value != value {
                // A stall after the old value was read, but before its time was, shows in that poll's delay.
                let update = (is_prompt && was_prompt).then_some(now);
                if let Some((tsc, last)) = update.zip(last_update) {
                    run.updates.push(Update { tsc, gap: tsc - last });
                    waited = 0;
                } else if has_moved {
                    run.dropped += 1;
                }
                (last_update, has_moved) = (update, true);
            }
            if waited > TIMEOUT_SECONDS * self.hertz {
                return Err(if run.dropped > 0 && last_update.is_none() { too_slow() } else { stuck() });
            }
            (value, time, was_prompt) = (new_value, now, is_prompt);
        }
        Ok(())
    }
}

fn stuck() -> Error {
    Error::unavailable("the package's RAPL counter does not move")
        .with_cure("bare metal; a virtual machine may only imitate it")
}

fn too_slow() -> Error {
    Error::unavailable("the counter cannot be polled fast enough to see its updates")
        .with_cure("an idle CPU with -c, or sudo modprobe msr for the fastest source")
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// Ticks are microseconds. `delay` is given the number of the read or look at the clock, `counter` the time.
    fn run(delay: impl Fn(u64) -> u64, counter: impl Fn(u64) -> u64) -> Result<Polling, Error> {
        let (steps, now) = (Cell::new(0), Cell::new(300));
        let clock = || {
            steps.set(steps.get() + 1);
            now.set(now.get() + delay(steps.get()));
            now.get()
        };
        Poller { read: || Some(counter(clock())), clock, hertz: 1_000_000 }.run(250, |_| ())
    }

    #[test]
    fn no_gap_is_partial_or_stretched_by_a_stall() {
        let run = run(|step| if step % 5003 == 0 { 4321 } else { 1 }, |now| now / 977).unwrap();
        assert_eq!(run.updates.iter().filter(|update| update.gap.abs_diff(977) <= 1).count(), 250);
        assert!(run.dropped > 50 && 2 * run.polls == run.ticks, "{} dropped", run.dropped);
    }

    #[test]
    fn a_counter_that_never_moves_is_an_error() {
        assert_eq!(run(|_| 10, |_| 7).unwrap_err(), stuck());
    }

    #[test]
    fn polls_slower_than_the_updates_are_an_error() {
        assert_eq!(run(|_| 1500, |now| now / 977).unwrap_err(), too_slow());
    }
}
