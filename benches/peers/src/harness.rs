//! How a Rust contender is measured. `c/harness.h` does the same for C.
//!
//! The ruler is standard input: a descriptor from which each `read` gives a running total. With the variable
//! `RULER`, it is the clock in nanoseconds.

use std::env;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::time::Instant;

use anyhow::Result;

const ROUNDS: usize = 15;

pub enum Ruler {
    Input(File),
    Clock(Instant),
}

impl Ruler {
    pub fn new() -> Result<Self> {
        if env::var_os("RULER").is_some() {
            return Ok(Self::Clock(Instant::now()));
        }
        Ok(Self::Input(io::stdin().as_fd().try_clone_to_owned()?.into()))
    }

    #[inline(never)]
    pub fn now(&self) -> Result<u64> {
        match self {
            Self::Input(input) => {
                let mut total = [0; 8];
                (&*input).read_exact(&mut total)?;
                Ok(u64::from_ne_bytes(total))
            }
            Self::Clock(began) => Ok(began.elapsed().as_nanos().try_into()?),
        }
    }
}

/// Prints the least that `regions` and twice as many regions took. Interrupts only ever add, and the
/// ruler's own cost drops out of the difference.
#[inline(always)]
pub fn time(regions: u64, mut region: impl FnMut()) -> Result<()> {
    let ruler = Ruler::new()?;
    let mut least = [u64::MAX; 2];
    for round in 0..2 * ROUNDS {
        let count = std::hint::black_box(regions << (round % 2));
        let before = ruler.now()?;
        repeat(count, &mut region);
        least[round % 2] = least[round % 2].min(ruler.now()?.wrapping_sub(before));
    }
    println!("ruler {} {}", least[0], least[1]);
    Ok(())
}

/// Apart, and counting in assembly, so that the loop costs the same around every contender.
#[inline(never)]
#[allow(unsafe_code)]
fn repeat(mut left: u64, region: &mut impl FnMut()) {
    while left != 0 {
        region();
        // SAFETY: it changes only the flags and its own register.
        unsafe { std::arch::asm!("dec {}", inout(reg) left, options(nostack)) };
    }
}

/// Prints the median of the instructions that an empty region reports.
pub fn report_empty(mut empty: impl FnMut() -> Option<u64>) {
    let mut counts: Vec<u64> = (0..101).filter_map(|_| empty()).collect();
    counts.sort_unstable();
    if let Some(median) = counts.get(counts.len() / 2) {
        println!("empty {median}");
    }
}
