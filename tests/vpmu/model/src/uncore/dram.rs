//! The traffic of the memory channels: a constant flow, and what non-temporal moves add to it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::event::Encoding;

/// The channels of each package.
pub(super) const CHANNELS: usize = 2;
const LINE_BYTES: u64 = 64;
/// The lines that channel 0 reads and writes in a second. Channel `n` moves `n + 1` times as many.
const LINES_PER_SECOND: [u64; 2] = [10_000_000, 4_000_000];

/// Which way data moves, as the processor sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From DRAM.
    Read,
    /// To DRAM.
    Write,
}

#[derive(Debug)]
pub(super) struct Dram {
    /// For each package and direction, the bytes of non-temporal moves.
    streamed: Box<[[AtomicU64; 2]]>,
}

/// How often each event has occurred from power-on to one moment.
#[derive(Clone, Copy)]
pub(super) struct Occurred<'a> {
    dram: &'a Dram,
    now: Duration,
}

impl Dram {
    pub fn new(packages: usize) -> Self {
        Self {
            streamed: (0..packages).map(|_| Default::default()).collect(),
        }
    }

    pub fn stream(&self, package: usize, direction: Direction, bytes: u64) {
        self.streamed[package][direction as usize].fetch_add(bytes, Relaxed);
    }

    pub fn at(&self, now: Duration) -> Occurred<'_> {
        Occurred { dram: self, now }
    }
}

impl Occurred<'_> {
    /// The lines that a channel has moved. Channels are numbered through all packages.
    pub fn lines(self, channel: usize, direction: Direction) -> u64 {
        let streamed = self.dram.streamed[channel / CHANNELS][direction as usize].load(Relaxed);
        self.flow(channel, LINES_PER_SECOND[direction as usize])
            + streamed / LINE_BYTES / CHANNELS as u64
    }

    /// The lines that it has moved both ways.
    pub fn all_lines(self, channel: usize) -> u64 {
        self.lines(channel, Direction::Read) + self.lines(channel, Direction::Write)
    }

    /// An event that box 0 sees `per_second` times a second, in the box with that `number`.
    pub fn flow(self, number: usize, per_second: u64) -> u64 {
        let rate = u128::from(per_second) * (number as u128 + 1);
        (rate * self.now.as_nanos() / 1_000_000_000) as u64
    }

    /// An event with no rule of its own. Its rate in box 0 is the signature of its `control`.
    pub fn other(self, number: usize, control: u64) -> u64 {
        self.flow(
            number,
            Encoding::from_select(control & 0xf_0000_ffff).signature(),
        )
    }
}
