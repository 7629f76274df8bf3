//! Whether a sample can be trusted, and how many calls of a region can.

use std::ops::{Index, IndexMut};

pub use rawpmc_read::Verdict;

/// Every verdict, the best first.
pub const VERDICTS: [Verdict; 4] = [Verdict::Clean, Verdict::Switched, Verdict::Unchecked, Verdict::Invalid];

/// How many calls had each verdict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Verdicts([u64; VERDICTS.len()]);

impl Verdicts {
    /// Those that some call had, with their calls; the best first.
    pub fn iter(&self) -> impl Iterator<Item = (Verdict, u64)> + use<> {
        VERDICTS.into_iter().zip(self.0).filter(|&(_, calls)| calls > 0)
    }

    /// `Clean` if there was no call.
    pub fn worst(&self) -> Verdict {
        self.iter().last().map_or(Verdict::Clean, |(verdict, _)| verdict)
    }

    /// The same calls, of which none is better than `best`.
    #[must_use]
    pub fn at_best(&self, best: Verdict) -> Self {
        self.iter().map(|(verdict, calls)| (verdict.max(best), calls)).collect()
    }

    /// How many calls had `verdict` or a better one.
    pub fn at_least(&self, verdict: Verdict) -> u64 {
        self.0[..=verdict as usize].iter().sum()
    }
}

impl Index<Verdict> for Verdicts {
    type Output = u64;

    fn index(&self, verdict: Verdict) -> &u64 {
        &self.0[verdict as usize]
    }
}

impl IndexMut<Verdict> for Verdicts {
    fn index_mut(&mut self, verdict: Verdict) -> &mut u64 {
        &mut self.0[verdict as usize]
    }
}

/// Calls with the same verdict add up.
impl FromIterator<(Verdict, u64)> for Verdicts {
    fn from_iter<I: IntoIterator<Item = (Verdict, u64)>>(calls: I) -> Self {
        let mut verdicts = Self::default();
        calls.into_iter().for_each(|(verdict, calls)| verdicts[verdict] += calls);
        verdicts
    }
}

impl<const N: usize> From<[(Verdict, u64); N]> for Verdicts {
    fn from(calls: [(Verdict, u64); N]) -> Self {
        Self::from_iter(calls)
    }
}
