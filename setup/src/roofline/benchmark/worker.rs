//! One CPU's part in a round of trials.
//!
//! All threads follow one timetable by the clock. So none waits for another, a slow core does not hold a fast
//! one back, and a round takes the same time on any machine.

use std::thread;
use std::time::{Duration, Instant};

use memmap2::{Advice, MmapMut};
use nix::time::ClockId;
use rawpmc_model::Error;

use super::kernels::{Arithmetic, Arrays, BLOCK, LINE, Stream};
use super::working_sets::WorkingSets;
use crate::roofline::roof::Level;

const PAGE: usize = 4096;
/// Arrays lie a whole number of pages and this much apart. A load then never has the same offset in its page
/// as a store just before it, for which it would wait.
const SKEW: usize = 4 * LINE;
/// These three set how much is done between two looks at the clock, which is tens of microseconds' worth.
const ITERATIONS: usize = 8192;
const SMALL_SET_BYTES: usize = 2 << 20;
const LONGEST_PIECE: usize = 512 << 10;
/// A thread that ran for less than this share of a trial was disturbed.
const UNDISTURBED_SHARE: f64 = 0.98;

#[derive(Clone, Copy)]
pub(super) enum Task<'a> {
    Arithmetic(&'a Arithmetic),
    Stream(&'a Stream, Level),
}

/// A task's place in the timetable. It runs unmeasured until `start`, so that caches and clock rate settle.
pub(super) struct Trial<'a> {
    pub(super) task: Task<'a>,
    pub(super) start: Instant,
    pub(super) length: Duration,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Outcome {
    /// Operations or bytes in a nanosecond.
    pub(super) rate: f64,
    pub(super) is_undisturbed: bool,
}

pub(super) struct Worker {
    pub(super) cpu: usize,
    pub(super) sets: WorkingSets,
    buffer: MmapMut,
    /// How many pieces of arrays it has streamed through. Each trial goes on where the last one ended.
    pieces: usize,
}

impl Worker {
    pub(super) fn new(cpu: usize, sets: WorkingSets) -> Result<Self, Error> {
        let bytes = sets.bytes.values().max().unwrap_or(&0) + 8 * PAGE;
        let failed =
            |cause| Error::io(format_args!("map {} MiB", bytes >> 20), cause).with_cure("a higher ulimit -v");
        let buffer = MmapMut::map_anon(bytes).map_err(failed)?;
        // A kernel without huge pages refuses, and the command gets none either.
        let _ = buffer.advise(Advice::HugePage);
        Ok(Self { cpu, sets, buffer, pieces: 0 })
    }

    /// The first write gives the buffer its pages, on the node of the calling thread.
    pub(super) fn touch_memory(&mut self) {
        self.buffer.fill(0xff);
    }

    pub(super) fn follow(&mut self, begin: Instant, timetable: &[Trial<'_>]) -> Vec<Outcome> {
        thread::sleep(begin.saturating_duration_since(Instant::now()));
        timetable.iter().map(|trial| self.make(trial)).collect()
    }

    fn make(&mut self, trial: &Trial<'_>) -> Outcome {
        let (arrived, cpu_time_before) = (Instant::now(), cpu_time());
        while Instant::now() < trial.start {
            self.step(trial.task);
        }
        let (began, mut amount) = (Instant::now(), self.step(trial.task));
        while Instant::now() < trial.start + trial.length {
            amount += self.step(trial.task);
        }
        let (ended, ran) = (Instant::now(), cpu_time().saturating_sub(cpu_time_before));
        // The rate of a thread that came late is spread over the whole trial. The others had the shared levels
        // to themselves until then, so its true rate would make the sum too high.
        let rate = amount as f64 / (ended - began).max(trial.length).as_nanos() as f64;
        let is_undisturbed = arrived < trial.start && ran >= (ended - arrived).mul_f64(UNDISTURBED_SHARE);
        Outcome { rate, is_undisturbed }
    }

    /// Does a little of `task`, and gives the number of operations or bytes.
    fn step(&mut self, task: Task<'_>) -> usize {
        let (stream, level) = match task {
            Task::Arithmetic(kernel) => return kernel.run(ITERATIONS),
            Task::Stream(stream, level) => (stream, level),
        };
        // Some cores of a hybrid have no L3.
        let Some(&bytes) = self.sets.bytes.get(&level) else { return 0 };
        let pieces = (bytes / stream.arrays).div_ceil(LONGEST_PIECE);
        let length = bytes / stream.arrays / pieces / BLOCK * BLOCK;
        let stride = (pieces * length).next_multiple_of(PAGE) + SKEW;
        self.pieces += 1;
        let arrays = Arrays { start: self.pieces % pieces * length, length, stride };
        stream.run(&mut self.buffer, arrays, if pieces == 1 { SMALL_SET_BYTES.div_ceil(bytes) } else { 1 })
    }
}

fn cpu_time() -> Duration {
    ClockId::CLOCK_THREAD_CPUTIME_ID.now().map_or(Duration::ZERO, Duration::from)
}
