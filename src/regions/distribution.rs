//! One event's counts over many calls, in a form that adds up across threads.
//!
//! A count's bucket is the exponent and the top nine bits of the mantissa of the count plus 2, as an
//! `f64`. The middle of a bucket is then within 1/1022 of every count in it.

use std::ops::Range;

use rawpmc_model::report::{Percentiles, Value};

/// How many low bits of an `f64` play no part in its bucket.
pub(super) const MANTISSA_DROPPED: i32 = 43;
/// Adding this makes the least biased exponent 1024. Its low bits are all 0, so the low 16 bits of what
/// is left of the `f64` number the buckets from 0.
pub(super) const OFFSET: u64 = 2;
pub(super) const BUCKETS: usize = 52 << 9;
/// How many different counts [`Distribution::push`] keeps exactly.
const MOST_PUSHED: usize = 1024;
const FIRST_BUCKET: u64 = (OFFSET as f64).to_bits() >> MANTISSA_DROPPED;

#[allow(clippy::cast_possible_truncation)]
fn bucket_of(count: u64) -> usize {
    (((count.saturating_add(OFFSET) as f64).to_bits() >> MANTISSA_DROPPED) - FIRST_BUCKET) as usize
}

#[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)]
pub(super) fn middle_of(bucket: usize) -> u64 {
    let bits = (FIRST_BUCKET + bucket as u64) << MANTISSA_DROPPED | 1 << (MANTISSA_DROPPED - 1);
    f64::from_bits(bits) as u64 - OFFSET
}

#[derive(Clone, Debug, Default)]
pub(super) struct Distribution {
    pub count: u64,
    pub total: u64,
    pub uncorrected: u64,
    /// The least and the most.
    pub range: Option<(u64, u64)>,
    pub is_binned: bool,
    /// Counts in ascending order, each with its number of calls.
    pub weights: Vec<(u64, u64)>,
}

impl Distribution {
    /// The distribution of `counts`, with `baseline` subtracted from each.
    pub fn of(counts: impl Iterator<Item = u64>, baseline: u64) -> Self {
        let mut distribution = Self::default();
        for uncorrected in counts {
            let count = uncorrected.saturating_sub(baseline);
            distribution.count += 1;
            distribution.total += count;
            distribution.uncorrected += uncorrected;
            distribution.weights.push((count, 1));
        }
        distribution.tidy();
        let ends = distribution.weights.first().zip(distribution.weights.last());
        distribution.range = ends.map(|(least, most)| (least.0, most.0));
        distribution
    }

    /// Adds one call, whose count needs no correction.
    pub fn push(&mut self, count: u64) {
        self.count += 1;
        self.total = self.total.saturating_add(count);
        self.uncorrected = self.total;
        self.range =
            Some(self.range.map_or((count, count), |(least, most)| (least.min(count), most.max(count))));
        let count = if self.is_binned { middle_of(bucket_of(count)) } else { count };
        match self.weights.binary_search_by_key(&count, |weight| weight.0) {
            Ok(at) => self.weights[at].1 += 1,
            Err(at) => self.weights.insert(at, (count, 1)),
        }
        if self.weights.len() > MOST_PUSHED && !self.is_binned {
            self.bin();
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.count += other.count;
        self.total = self.total.saturating_add(other.total);
        self.uncorrected = self.uncorrected.saturating_add(other.uncorrected);
        let ranges = self.range.into_iter().chain(other.range);
        self.range = ranges.reduce(|ours, theirs| (ours.0.min(theirs.0), ours.1.max(theirs.1)));
        self.is_binned |= other.is_binned;
        self.weights.extend(&other.weights);
        self.tidy();
        if self.weights.len() > BUCKETS {
            self.bin();
        }
    }

    /// Moves each count to the middle of its bucket, which bounds the length of `weights`.
    pub fn bin(&mut self) {
        self.weights.iter_mut().for_each(|(count, _)| *count = middle_of(bucket_of(*count)));
        self.is_binned = true;
        self.tidy();
        self.weights.shrink_to_fit();
    }

    /// The buckets that its range covers.
    pub fn buckets(&self) -> Range<usize> {
        self.range.map_or(0..0, |(least, most)| bucket_of(least)..bucket_of(most) + 1)
    }

    /// Sets all of `value`'s statistics but the totals.
    pub fn describe(&self, value: &mut Value) {
        let (least, most) = self.range.unwrap_or_default();
        let all: u64 = self.weights.iter().map(|&(_, weight)| weight).sum();
        value.summarise(self.count, |rank| {
            if rank == 1 || rank == self.count {
                return if rank == 1 { least } else { most };
            }
            let wanted = u128::from(rank) * u128::from(all) / u128::from(self.count);
            let mut seen = 0;
            let found = self.weights.iter().find(|&&(_, weight)| {
                seen += u128::from(weight);
                seen >= wanted
            });
            found.map_or(most, |&(count, _)| count.clamp(least, most))
        });
        if self.is_binned && least != most {
            value.percentiles = Percentiles::Binned;
        }
    }

    /// Sorts `weights`, and merges those of equal counts.
    fn tidy(&mut self) {
        self.weights.sort_by_key(|&(count, _)| count);
        self.weights.dedup_by(|next, kept| {
            let is_same = next.0 == kept.0;
            kept.1 += if is_same { next.1 } else { 0 };
            is_same
        });
    }
}
