//! Sampling a snippet in turn with the references, until enough blocks are quiet.

use std::time::{Duration, Instant};

use nix::unistd::gettid;
use rawpmc::ffi::bench::Samples;
use rawpmc::{Metrics, metrics_end, metrics_start};
use rawpmc_linux::affinity;
use rawpmc_linux::topology::Topology;
use rawpmc_model::processor::Cpuid;
use rawpmc_model::report::{CYCLES, Region, TSC};
use rawpmc_model::{Error, Result};

use super::estimate::{Block, CyclesFrom, Estimate, FEWEST_BLOCKS, Judge, Pair, is_whole};
use super::fault;
use super::routine::{POINTERS, Routine};
use super::snippet::{Snippet, decode};
use super::sys::{Caught, Executable};

/// N copies take at least this long. That hides the steps of the TSC, and still fits into a sibling's short breaks.
const SAMPLE: Duration = Duration::from_micros(3);
/// N copies have at most this many instructions and bytes, so that 2 N fit every core's cache of decoded instructions.
const UNROLLED_INSTRUCTIONS: usize = 256;
const UNROLLED_BYTES: usize = 2048;
const MOST_LOOPS: u32 = 1 << 20;
const SAMPLES_IN_A_BLOCK: usize = 9;
const WANTED_BLOCKS: usize = 25;
/// After this many disturbed blocks in a row, another CPU is tried.
const PATIENCE: usize = 3;
/// For how long it looks for quiet blocks, and for how long it goes on if it has too few of any kind.
const SEARCH: Duration = Duration::from_millis(300);
const LONGEST_SEARCH: Duration = Duration::from_secs(1);

/// The references, each as its code, its copies and its loops. All take about 10,000 cycles.
///
/// The probe is `xor eax, eax`, which needs only a slot in the pipeline.
const PROBE: (&[u8], u32, u32) = (&[0x31, 0xc0], 120, 400);
/// `add rax, rax` takes one cycle everywhere. With an immediate, Golden Cove and later cores would fold the chain away.
const ADDITIONS: (&[u8], u32, u32) = (&[0x48, 0x01, 0xc0], 100, 100);
/// `imul eax, eax` takes three cycles, or more on a few old cores. A busy sibling delays it less than an addition.
const MULTIPLICATIONS: (&[u8], u32, u32) = (&[0x0f, 0xaf, 0xc0], 32, 100);
const MULTIPLICATION_CYCLES: f64 = 3.0;

pub(super) type Scratch = [u64; POINTERS.len()];

/// The routines with N and with 2 N copies of a snippet.
pub(super) struct Routines {
    snippet: Snippet,
    scratch: Scratch,
    executables: [Executable; 2],
    pub(super) unroll: u32,
    pub(super) loops: u32,
}

impl Routines {
    fn new(snippet: Snippet, scratch: Scratch, unroll: u32, loops: u32) -> Result<Self> {
        let load = |copies| {
            Executable::load(Routine::new(&snippet, copies, scratch)?)
                .map_err(|cause| Error::io("map executable memory", cause))
        };
        let executables = [load(unroll)?, load(2 * unroll)?];
        Ok(Self { snippet, scratch, executables, unroll, loops })
    }

    /// Doubles `unroll` and then `loops`, unless they are given, until the copies take long enough.
    pub(super) fn sized(
        snippet: &Snippet,
        scratch: Scratch,
        unroll: Option<u32>,
        loops: Option<u32>,
    ) -> Result<Self> {
        // One copy shows most faults, and by how much each copy moves the stack.
        let mut routines = Self::new(snippet.clone(), scratch, 1, 1)?;
        routines.check(0, routines.executables[0].call(1))?;
        let fitting =
            (UNROLLED_INSTRUCTIONS / decode(&snippet.code).len()).min(UNROLLED_BYTES / snippet.code.len());
        let most_unroll = unroll.unwrap_or(u32::try_from(fitting.max(1)).unwrap_or(1));
        routines = Self::new(snippet.clone(), scratch, unroll.unwrap_or(1), 1)?;
        while routines.unroll < most_unroll && !routines.take_long_enough()? {
            routines = Self::new(routines.snippet, scratch, most_unroll.min(2 * routines.unroll), 1)?;
        }
        routines.loops = loops.unwrap_or(1);
        while loops.is_none() && routines.loops < MOST_LOOPS && !routines.take_long_enough()? {
            routines.loops += routines.loops.div_ceil(2);
        }
        Ok(routines)
    }

    /// The copies must also outweigh `--init`, whose time varies too.
    fn take_long_enough(&self) -> Result<bool> {
        let mut least = [Duration::MAX; 2];
        for which in [0, 1].repeat(5) {
            let began = Instant::now();
            let outcome = self.executables[which].call(self.loops);
            least[which] = least[which].min(began.elapsed());
            self.check(which, outcome)?;
        }
        let copies = least[1].saturating_sub(least[0]);
        Ok(copies >= SAMPLE.max(least[0].saturating_sub(copies)))
    }

    fn check(&self, which: usize, outcome: std::result::Result<i64, Caught>) -> Result<()> {
        match outcome {
            Ok(0) => Ok(()),
            Ok(bytes) => Err(fault::moved_stack(bytes, &self.snippet)),
            Err(caught) => {
                Err(fault::explain(caught, &self.executables[which], &self.snippet, &self.scratch))
            }
        }
    }

    /// Measures one of the routines as a region.
    #[inline(never)]
    fn sample(&self, which: usize, metrics: &mut Metrics) -> Result<()> {
        // One turn brings the code back into the caches, from which the other routines have pushed it.
        self.check(which, self.executables[which].call(1))?;
        metrics_start(metrics);
        let outcome = self.executables[which].call(self.loops);
        metrics_end(metrics);
        self.check(which, outcome)
    }

    /// The values called `name` in `samples` of the two routines.
    fn pair(&self, samples: &[Samples], name: &str) -> Option<Pair> {
        let counts = |samples: &Samples| {
            samples.kept.iter().filter_map(|it| it.value(name)).map(|it| it.uncorrected as f64).collect()
        };
        Pair::new([counts(&samples[0]), counts(&samples[1])], f64::from(self.unroll) * f64::from(self.loops))
    }
}

/// What came of sampling a snippet.
pub(super) struct Sampled {
    /// The least disturbed samples of its two routines.
    pub(super) samples: [Samples; 2],
    pub(super) estimate: Option<Estimate>,
}

/// The name under which `metrics` counts cycles, if it does.
fn cycle_counter(metrics: &Metrics) -> Option<&'static str> {
    CYCLES.iter().copied().find(|name| rawpmc::ffi::is_counting(metrics, name))
}

/// Samples `snippet`. With no counter for cycles, it finds them only if it `may_use_clock`.
pub(super) fn sample(metrics: &mut Metrics, snippet: &Routines, may_use_clock: bool) -> Result<Sampled> {
    let counter = cycle_counter(metrics);
    let (from, references) = match counter {
        Some(_) => (CyclesFrom::Counter, &[PROBE][..]),
        None if may_use_clock => (CyclesFrom::Clock, &[PROBE, ADDITIONS, MULTIPLICATIONS][..]),
        None => {
            let samples = take_block(metrics, &[snippet], SAMPLES_IN_A_BLOCK * FEWEST_BLOCKS)?;
            return Ok(Sampled { samples: pool([samples]), estimate: None });
        }
    };
    let build = |&(code, unroll, loops): &(&[u8], u32, u32)| {
        Routines::new(Snippet::new(code.into(), Vec::new())?, snippet.scratch, unroll, loops)
    };
    let references = references.iter().map(build).collect::<Result<Vec<_>>>()?;
    let all = Vec::from_iter([snippet].into_iter().chain(&references));

    let cpus = Vec::from_iter(affinity::allowed(gettid())?.iter());
    let has_sibling = |&cpu: &usize| !Topology::HERE.siblings(cpu).is_empty();
    let judge =
        Judge { from, may_share_core: Cpuid::here().has_hypervisor() || cpus.iter().any(has_sibling) };
    let (mut others, mut _pin) = (cpus.iter().cycle(), None);
    let (began, mut blocks, mut taken) = (Instant::now(), Vec::new(), Vec::new());
    let (mut quiet, mut disturbed_in_a_row) = (0, 0);
    while quiet < WANTED_BLOCKS
        && began.elapsed() < if blocks.len() < FEWEST_BLOCKS { LONGEST_SEARCH } else { SEARCH }
    {
        let mut samples = take_block(metrics, &all, SAMPLES_IN_A_BLOCK)?;
        let Some(block) = in_cycles(&all, &samples, counter) else { continue };
        if judge.seems_quiet(&block) {
            (quiet, disturbed_in_a_row) = (quiet + 1, 0);
        } else if disturbed_in_a_row < PATIENCE {
            disturbed_in_a_row += 1;
        } else if let Some(&cpu) = others.next() {
            (_pin, disturbed_in_a_row) = (Some(affinity::pin(cpu)?), 0);
        }
        samples.truncate(2);
        blocks.push(block);
        taken.push(samples);
    }
    let estimate = judge.estimate(&blocks).ok_or_else(|| {
        Error::unavailable("the machine is too noisy: no sample gave a number of cycles").with_cure("again")
    })?;
    let samples = pool(estimate.chosen.iter().map(|&index| std::mem::take(&mut taken[index])));
    Ok(Sampled { samples, estimate: Some(estimate) })
}

/// The samples of both routines of each of `all`, of which the first is the snippet.
fn take_block(metrics: &mut Metrics, all: &[&Routines], wanted: usize) -> Result<Vec<Samples>> {
    let mut outcome = Ok(());
    let samples = Samples::take_in_turn(metrics, 2 * all.len(), wanted, &mut |metrics, kind| {
        if outcome.is_ok() {
            // Only the timeout can stop a reference.
            let blame = |error| if kind < 2 { error } else { fault::too_slow(None) };
            outcome = all[kind / 2].sample(kind % 2, metrics).map_err(blame);
        }
    });
    outcome.and(samples)
}

/// `all` are the snippet, the probe and, if there is no `counter`, the chains.
fn in_cycles(all: &[&Routines], samples: &[Samples], counter: Option<&str>) -> Option<Block> {
    let pair = |index: usize| all[index].pair(&samples[2 * index..], counter.unwrap_or(TSC));
    // A disturbance only ever slows a chain, so the faster samples and the faster chain are the nearer to the truth.
    let (unit, chains_agree) = if counter.is_some() {
        (1.0, true)
    } else {
        let (addition, multiplication) = (pair(2)?.at(25), pair(3)?.at(25));
        (addition.min(multiplication / MULTIPLICATION_CYCLES), is_whole(multiplication / addition))
    };
    let (snippet, probe) = (pair(0)?.in_units_of(unit), pair(1)?.in_units_of(unit));
    (unit > 0.0).then_some(Block { snippet, probe, chains_agree })
}

fn pool(blocks: impl IntoIterator<Item = Vec<Samples>>) -> [Samples; 2] {
    let mut pooled: [Vec<Region>; 2] = Default::default();
    for block in blocks {
        pooled.iter_mut().zip(block).for_each(|(all, samples)| all.extend(samples.kept));
    }
    pooled.map(|kept| Samples { kept, dropped: 0 })
}
