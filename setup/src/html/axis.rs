//! The axes of a line chart: where a value lies, and which values get a label.

/// An axis is logarithmic if its largest value is at least this many times its smallest.
const WIDE: f64 = 16.0;
const MOST_TICKS: f64 = 4.0;

pub(super) struct Axis {
    low: f64,
    high: f64,
    pub(super) is_logarithmic: bool,
}

impl Axis {
    /// An axis from the least to the most of `values`.
    pub(super) fn spanning(values: impl Iterator<Item = f64>, may_be_logarithmic: bool) -> Self {
        let (low, high) = values.fold((f64::MAX, f64::MIN), |(low, high), it| (low.min(it), high.max(it)));
        Self { low, high, is_logarithmic: may_be_logarithmic && low > 0.0 && high >= WIDE * low }
    }

    /// The same, widened to include 0 if it is linear.
    pub(super) fn with_zero(self) -> Self {
        if self.is_logarithmic {
            self
        } else {
            Self { low: self.low.min(0.0), high: self.high.max(0.0), ..self }
        }
    }

    /// How far along it `value` is, from 0 to 1.
    pub(super) fn share(&self, value: f64) -> f64 {
        let [value, low, high] =
            [value, self.low, self.high].map(|it| if self.is_logarithmic { it.ln() } else { it });
        if high > low { (value - low) / (high - low) } else { 0.5 }
    }

    /// Round values within it, each with its label.
    pub(super) fn ticks(&self, unit: &str) -> Vec<(f64, String)> {
        if self.is_logarithmic {
            let decades = (self.high / self.low).log10();
            let stride = (decades / MOST_TICKS).ceil();
            let powers =
                (-30..30).map(f64::from).filter(|power| power % stride == 0.0).map(|it| 10_f64.powf(it));
            let all =
                powers.flat_map(|power| [Some(power), (decades < 2.5).then_some(3.0 * power)]).flatten();
            let within = all.filter(|value| (self.low..=self.high).contains(value));
            return within.map(|value| (value, label(value, value, value, unit))).collect();
        }
        let size = self.high.abs().max(self.low.abs());
        let least_step = (self.high - self.low) / MOST_TICKS;
        if least_step <= size * 1e-12 {
            let step = if size.fract() == 0.0 { (size / 1000.0).max(1.0) } else { size / 1000.0 };
            return vec![(self.low, label(self.low, step, size, unit))];
        }
        let power = 10_f64.powf(least_step.log10().floor());
        let step = [1.0, 2.0, 5.0]
            .map(|it| it * power)
            .into_iter()
            .find(|&it| it >= least_step)
            .unwrap_or(10.0 * power);
        let all = (0..).map(|count| ((self.low / step).ceil() + f64::from(count)) * step);
        all.take_while(|&value| value <= self.high)
            .map(|value| (value, label(value, step, size, unit)))
            .collect()
    }
}

/// `value` with the prefix that suits `size`, and enough digits to tell it from a value that is `step` away.
fn label(value: f64, step: f64, size: f64, unit: &str) -> String {
    let prefixes: &[(f64, &str)] = match unit {
        "ns" => &[(1e9, " s"), (1e6, " ms"), (1e3, " µs"), (0.0, " ns")],
        _ => &[(1e12, " T"), (1e9, " G"), (1e6, " M"), (1e3, " k")],
    };
    let (scale, suffix) =
        prefixes.iter().find(|it| size >= it.0).map_or((1.0, ""), |it| (it.0.max(1.0), it.1));
    let decimals = (0_u8..15).find(|&count| step / scale * 10_f64.powi(count.into()) >= 0.999).unwrap_or(0);
    format!("{:.*}{suffix}", usize::from(decimals), value / scale + 0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_their_labels_differ() {
        let labels = |values: [f64; 2], unit| {
            let ticks = Axis::spanning(values.into_iter(), true).ticks(unit);
            Vec::from_iter(ticks.into_iter().map(|(_, label)| label)).join(", ")
        };
        assert_eq!(labels([0.0, 7e6], "ns"), "0 ms, 2 ms, 4 ms, 6 ms");
        assert_eq!(labels([2_000_500.0, 2_011_000.0], ""), "2.005 M, 2.010 M");
        assert_eq!(labels([50.0, 2e5], ""), "100, 1 k, 10 k, 100 k");
        assert_eq!(labels([0.0, 0.0], ""), "0");
    }
}
