//! `PERF_METRICS`: the share of the slots that went to each use, since the register was written.

use crate::event::Encoding;
use crate::rates::Rates;

/// One byte of the register.
struct Metric {
    /// The config of the event that counts the same on a general counter.
    plain_event: u64,
    /// How many slots each of that event's counts stands for.
    weight: u64,
    /// Its 255ths of the slots, where no rate is given.
    usual_share: u64,
}

/// The bytes in order. The first four are level 1, and make up all the slots.
const METRICS: [Metric; 8] = [
    metric(0x02c2, 1, 102),     // Retiring
    metric(0x04a4, 1, 26),      // Bad speculation
    metric(0x019c, 1, 51),      // Front-end bound
    metric(0x02a4, 1, 76),      // Back-end bound
    metric(0x01c2, 1, 17),      // Heavy operations
    metric(0x08a4, 1, 20),      // Branch mispredicts
    metric(0x0600_019c, 6, 34), // Fetch latency
    metric(0x10a4, 1, 48),      // Memory bound
];
const LEVEL_1: usize = 4;
const BAD_SPECULATION: usize = 1;
const WHOLE: u128 = 255;

const fn metric(plain_event: u64, weight: u64, usual_share: u64) -> Metric {
    Metric {
        plain_event,
        weight,
        usual_share,
    }
}

/// The rate that is listed under perf's config for byte `index`, such as 0x8000 for retiring.
fn listed_as_metric(rates: &Rates, index: usize) -> Option<u64> {
    rates.listed(Encoding::from_select(0x8000 + 0x100 * index as u64))
}

/// The rate of a plain event, if it counts the same as a metric that is listed.
pub(crate) fn rate_of_plain_event(rates: &Rates, encoding: Encoding) -> Option<u64> {
    let is_it = |metric: &Metric| Encoding::from_select(metric.plain_event) == encoding;
    let index = METRICS.iter().position(is_it)?;
    Some(listed_as_metric(rates, index)? / METRICS[index].weight)
}

#[derive(Clone, Debug, Default)]
pub(crate) struct PerfMetrics {
    /// For each metric, its slots per billion instructions.
    rates: [u64; 8],
    /// For each metric, its slots so far, in billionths.
    slots: [u128; 8],
}

impl PerfMetrics {
    /// Follows `rates`, on a core that has `all_slots` per billion instructions.
    pub fn set_rates(&mut self, rates: &Rates, all_slots: u64) {
        for (index, metric) in METRICS.iter().enumerate() {
            let plain = rates.listed(Encoding::from_select(metric.plain_event));
            self.rates[index] = listed_as_metric(rates, index)
                .or(plain.or(rates.unlisted()).map(|rate| rate * metric.weight))
                .unwrap_or(all_slots * metric.usual_share / WHOLE as u64);
        }
        // Intel's method takes bad speculation to be the slots that nothing else accounts for.
        let [retiring, _, front_end, back_end, ..] = self.rates;
        self.rates[BAD_SPECULATION] = listed_as_metric(rates, BAD_SPECULATION)
            .unwrap_or(all_slots.saturating_sub(retiring + front_end + back_end));
    }

    /// Adds the slots of `instructions`.
    pub fn count(&mut self, instructions: u64) {
        for (slots, rate) in self.slots.iter_mut().zip(self.rates) {
            *slots += u128::from(instructions) * u128::from(rate);
        }
    }

    pub fn read(&self) -> u64 {
        let all: u128 = self.slots[..LEVEL_1].iter().sum();
        let share = |slots: u128| ((WHOLE * slots + all / 2) / all.max(1)).min(WHOLE) as u8;
        // Level 1 is rounded as a running sum, so that its bytes add up to 255.
        let up_to = |index: usize| share(self.slots[..index].iter().sum());
        u64::from_le_bytes(std::array::from_fn(|index| match index {
            ..LEVEL_1 => up_to(index + 1) - up_to(index),
            _ => share(self.slots[index]),
        }))
    }

    /// Takes `shares` to be of the `billionths` of slots that the fixed counter holds. Linux
    /// restores a thread's metrics in this way.
    pub fn write(&mut self, shares: u64, billionths: u128) {
        let shares = shares.to_le_bytes();
        self.slots = shares.map(|share| billionths * u128::from(share) / WHOLE);
    }
}
