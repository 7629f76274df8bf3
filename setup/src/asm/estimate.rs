//! The cycles of one copy, from blocks of samples of which any number may be disturbed.
//!
//! The worst disturbance is the core's other thread. It can halve a throughput for seconds on end, no verdict sees
//! it, and in a virtual machine it belongs to someone else. So each block also times a *probe*, which needs the whole
//! width of the core. A block is *quiet* if the probe ran steadily and at full speed.

use rawpmc_model::{Code, Reason};
use serde::{Deserialize, Serialize};

/// Figures agree if they differ by no more than this share.
const TOLERANCE: f64 = 0.03;
/// An error of this many cycles is accepted however fast the snippet is.
const SLACK: f64 = 0.05;
/// A core with two threads runs the probe at four or more instructions a cycle. Half of it seldom does.
const LEAST_WIDTH: f64 = 3.5;
/// The cycles that a time may be off by. AMD's TSC advances in steps of 10 ns.
const RESOLUTION: f64 = 40.0;
/// A figure needs this many quiet blocks.
pub(super) const FEWEST_BLOCKS: usize = 5;

/// The samples of the routines with N and with 2 N copies of something.
#[derive(Clone, Debug)]
pub(super) struct Pair {
    /// Both are sorted.
    single: Vec<f64>,
    double: Vec<f64>,
    /// How many more copies the second runs.
    copies: f64,
}

fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values
}

/// The one of `sorted` that this many per cent are below.
fn percentile(sorted: &[f64], percent: usize) -> f64 {
    sorted[(sorted.len() - 1) * percent / 100]
}

/// Whether `ratio` is within 2 % of a whole number.
pub(super) fn is_whole(ratio: f64) -> bool {
    (ratio / ratio.round() - 1.0).abs() <= 0.02
}

impl Pair {
    /// `None` if either routine has no sample.
    pub(super) fn new([single, double]: [Vec<f64>; 2], copies: f64) -> Option<Self> {
        let (single, double) = (sorted(single), sorted(double));
        (!single.is_empty() && !double.is_empty()).then_some(Self { single, double, copies })
    }

    /// What one copy takes.
    pub(super) fn median(&self) -> f64 {
        self.at(50)
    }

    /// The same from the samples at this percentile.
    pub(super) fn at(&self, percent: usize) -> f64 {
        (percentile(&self.double, percent) - percentile(&self.single, percent)) / self.copies
    }

    /// The same in a unit that is `unit` times as large.
    pub(super) fn in_units_of(mut self, unit: f64) -> Self {
        self.single.iter_mut().chain(&mut self.double).for_each(|sample| *sample /= unit);
        self
    }

    /// Whether the samples agree, but for the odd interrupt.
    fn is_steady(&self) -> bool {
        [&self.single, &self.double]
            .iter()
            .all(|it| percentile(it, 90) <= percentile(it, 0) * (1.0 + TOLERANCE))
    }

    fn pool<'a>(pairs: impl Iterator<Item = &'a Self> + Clone) -> Option<Self> {
        let all = |samples: fn(&Self) -> &Vec<f64>| pairs.clone().flat_map(samples).copied().collect();
        Self::new([all(|pair| &pair.single), all(|pair| &pair.double)], pairs.clone().next()?.copies)
    }
}

/// Samples in cycles, taken in turn within about a millisecond.
#[derive(Clone, Debug)]
pub(super) struct Block {
    pub(super) snippet: Pair,
    pub(super) probe: Pair,
    /// Whether one of the clock's chains took a whole multiple of the other's time. With a counter it is true.
    pub(super) chains_agree: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum CyclesFrom {
    Counter,
    /// The TSC, and chains of known latency.
    Clock,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Cycles {
    pub(super) value: f64,
    /// How far the value may be off, either way.
    pub(super) error: f64,
    pub(super) from: CyclesFrom,
}

#[derive(Debug)]
pub(super) struct Estimate {
    pub(super) cycles: Cycles,
    /// The blocks that are the least disturbed, by their indices.
    pub(super) chosen: Vec<usize>,
    pub(super) doubt: Option<Reason>,
}

/// What is known of the measurement apart from its samples.
#[derive(Clone, Copy, Debug)]
pub(super) struct Judge {
    pub(super) from: CyclesFrom,
    /// Whether the core has, or may have, another thread.
    pub(super) may_share_core: bool,
}

impl Judge {
    /// Whether `block` may be quiet. Only the others can show whether its probe ran at full speed.
    pub(super) fn seems_quiet(self, block: &Block) -> bool {
        // A sibling that does little, but does it steadily, leaves the probe a fraction of a width.
        let width = block.probe.median().recip();
        let has_whole_core = width >= LEAST_WIDTH && (width.is_infinite() || is_whole(width));
        block.probe.is_steady() && block.chains_agree && (has_whole_core || !self.may_share_core)
    }

    fn quiet(self, blocks: &[Block]) -> Vec<usize> {
        let mut quiet = Vec::from_iter((0..blocks.len()).filter(|&index| self.seems_quiet(&blocks[index])));
        if !quiet.is_empty() {
            let full_speed = percentile(&sorted(quiet.iter().map(|&index| blocks[index].probe.median())), 25);
            quiet.retain(|&index| blocks[index].probe.median() <= full_speed * (1.0 + TOLERANCE));
        }
        quiet
    }

    /// `None` if there is no block.
    pub(super) fn estimate(self, blocks: &[Block]) -> Option<Estimate> {
        let copies = blocks.first()?.snippet.copies;
        let resolution = if self.from == CyclesFrom::Clock { RESOLUTION / copies } else { 0.0 };
        let cycles = |value: f64, spread: f64| Cycles {
            value: value.max(0.0),
            error: spread + resolution,
            from: self.from,
        };
        let quiet = self.quiet(blocks);
        if quiet.len() >= FEWEST_BLOCKS.min(blocks.len()) {
            let values = sorted(quiet.iter().map(|&index| blocks[index].snippet.median()));
            let [low, value, high] = [20, 50, 80].map(|percent| percentile(&values, percent));
            // A slow snippet leaves time for so few blocks that only their samples show a spread.
            let within = |&index: &usize| (blocks[index].snippet.at(0) - value).abs();
            let spreads = quiet.iter().filter(|_| quiet.len() < FEWEST_BLOCKS).map(within);
            let cycles = cycles(value, spreads.fold((value - low).max(high - value), f64::max));
            let doubt = (cycles.error > (value * TOLERANCE).max(SLACK)).then(|| {
                Code::Noisy
                    .because("the machine or the snippet is too noisy: the error is over 3 % and 0.05 cycles")
                    .with_cure("a larger --loop, or a snippet that takes the same time each time")
            });
            return Some(Estimate { cycles, chosen: quiet, doubt });
        }

        let mut chosen = Vec::from_iter(0..blocks.len());
        chosen.sort_by(|&a, &b| blocks[a].probe.median().total_cmp(&blocks[b].probe.median()));
        chosen.truncate(blocks.len().div_ceil(5));
        let best = Pair::pool(chosen.iter().map(|&index| &blocks[index].snippet))?.at(5);
        let usual = Pair::pool(blocks.iter().map(|block| &block.snippet))?.median();
        let (probe, spread) = (Pair::pool(blocks.iter().map(|block| &block.probe))?, (usual - best).abs());
        // A chain that leaves most of the core idle may be unharmed. It is if it stayed the same while the probe did not.
        let is_unharmed = spread + resolution <= usual * TOLERANCE && probe.median() > probe.at(1) * 1.25;
        let doubt = (!is_unharmed).then(|| {
            Code::Noisy
                .because("the machine is too noisy: the core was hardly ever quiet, as when its other thread is busy")
                .with_cure("again, other CPUs with taskset, or sudo rawpmc asm -c CPU --no-smt")
        });
        Some(Estimate { cycles: cycles(if is_unharmed { usual } else { best }, spread), chosen, doubt })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const JUDGE: Judge = Judge { from: CyclesFrom::Clock, may_share_core: true };

    /// 10,000 copies that take these cycles each, with 300 cycles around them.
    fn pair(cycles: &[f64]) -> Pair {
        let routine = |copies: f64| cycles.iter().map(|each| 300.0 + copies * each).collect();
        Pair::new([routine(1e4), routine(2e4)], 1e4).unwrap()
    }

    fn blocks(count: usize, snippet: &[f64], probe: &[f64]) -> Vec<Block> {
        vec![Block { snippet: pair(snippet), probe: pair(probe), chains_agree: true }; count]
    }

    fn judged(blocks: &[Block]) -> (f64, bool) {
        let Estimate { cycles, doubt, .. } = JUDGE.estimate(blocks).unwrap();
        (cycles.value, doubt.is_some())
    }

    const VARYING: [f64; 5] = [0.2, 0.3, 0.32, 0.33, 0.35];

    #[test]
    fn a_few_quiet_blocks_outvote_many_on_a_shared_core() {
        let shared = blocks(100, &[0.5], &VARYING);
        assert_eq!(judged(&[shared, blocks(5, &[0.25], &[0.167])].concat()), (0.25, false));
    }

    #[test]
    fn a_sibling_that_is_busy_without_a_break_is_noticed() {
        assert_eq!(judged(&blocks(100, &[0.5], &[0.33])), (0.5, true));
        assert_eq!(judged(&blocks(100, &[0.5], &[0.185])), (0.5, true));
        // On a core that is eight wide, only a faster block shows it.
        let halved = blocks(10, &[0.5], &[0.25]);
        assert_eq!(judged(&[halved, blocks(5, &[0.25], &[0.125])].concat()), (0.25, false));
    }

    #[test]
    fn a_narrow_core_with_one_thread_is_quiet() {
        let judge = Judge { may_share_core: false, ..JUDGE };
        assert!(judge.estimate(&blocks(5, &[1.0], &[0.5])).unwrap().doubt.is_none());
    }

    #[test]
    fn with_no_quiet_block_only_a_snippet_that_the_sibling_does_not_slow_is_trusted() {
        assert_eq!(judged(&blocks(100, &[3.0], &VARYING)), (3.0, false));
        assert_eq!(judged(&blocks(100, &[0.25, 0.4, 0.45, 0.5], &VARYING)), (0.25, true));
    }

    #[test]
    fn quiet_blocks_that_disagree_are_in_doubt() {
        let all = [10.0, 11.0, 12.0].map(|cycles| blocks(5, &[cycles], &[0.167])).concat();
        assert_eq!(judged(&all), (11.0, true));
        assert_eq!(judged(&blocks(1, &[10.0, 11.0, 12.0], &[0.167])), (11.0, true));
    }
}
