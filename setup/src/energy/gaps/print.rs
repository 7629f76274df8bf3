//! The findings as a table, CSV, JSON and `gaps.csv`.

use std::iter;

use rawpmc_model::report::FORMAT;
use rawpmc_model::report::text::{columns, figure};
use serde_json::json;

use super::Findings;
use super::poll::Update;
use crate::output::Format;

const BINS: u64 = 10;
const LONGEST_BAR: usize = 50;

impl Findings {
    /// The file that rapl-tools wrote: one gap a line, in ticks, with no heading.
    pub fn gaps_file(&self) -> String {
        self.gaps().map(|gap| format!("{gap}\n")).collect()
    }

    pub fn render(&self, format: Format, with_updates: bool) -> String {
        let lines = match format {
            Format::Json => vec![format!("{:#}", self.json())],
            Format::Csv => self
                .update_rows(["tsc", "gap_ticks", "gap_us", "phase_ticks", "phase_us"])
                .map(|row| row.join(","))
                .collect(),
            Format::Table => {
                let mut paragraphs = vec![self.summary(), self.gap_histogram(), self.phase_histogram()];
                if with_updates {
                    let rows =
                        self.update_rows(["TSC", "Gap, ticks", "Gap, µs", "Phase, ticks", "Phase, µs"]);
                    paragraphs.insert(0, columns(&rows.collect::<Vec<_>>(), &[]));
                }
                paragraphs.join(&String::new())
            }
        };
        lines.join("\n") + "\n"
    }

    fn gaps(&self) -> impl Iterator<Item = u64> + Clone {
        self.run.updates.iter().map(|update| update.gap)
    }

    fn microseconds(&self, ticks: f64) -> f64 {
        ticks * 1e6 / self.hertz as f64
    }

    fn polling_delay(&self) -> f64 {
        self.run.ticks as f64 / self.run.polls as f64
    }

    fn polling_rate(&self) -> f64 {
        self.hertz as f64 / self.polling_delay()
    }

    /// Ticks since the last whole millisecond of the TSC, which need not be a whole number of ticks.
    fn phase(&self, update: &Update) -> u64 {
        update.tsc % self.hertz * 1000 % self.hertz / 1000
    }

    /// The key, the label and the ticks of each statistic. The deviation is that of a whole population.
    fn statistics(&self) -> [(&'static str, &'static str, f64); 5] {
        let (gaps, count) = (self.gaps().map(|gap| gap as f64), self.run.updates.len() as f64);
        let mean = gaps.clone().sum::<f64>() / count;
        let variance = gaps.clone().map(|gap| (gap - mean).powi(2)).sum::<f64>() / count;
        [
            ("polling_delay", "Polling delay", self.polling_delay()),
            ("smallest_gap", "Smallest gap", gaps.clone().fold(f64::MAX, f64::min)),
            ("largest_gap", "Largest gap", gaps.fold(0.0, f64::max)),
            ("mean_gap", "Mean gap", mean),
            ("standard_deviation", "Standard deviation", variance.sqrt()),
        ]
    }

    fn both_units(&self, ticks: f64) -> [String; 2] {
        [format!("{ticks:.0}"), format!("{:.3}", self.microseconds(ticks))]
    }

    fn summary(&self) -> Vec<String> {
        let mut lines = vec![
            format!("Package energy on CPU {}, through {}", self.cpu, self.source),
            format!("TSC frequency: {:.3} MHz", self.hertz as f64 / 1e6),
            format!("Polling rate: {} Hz over {} reads", figure(self.polling_rate()), self.run.polls),
            format!(
                "Gaps: {}, and {} left out where polling was held up",
                self.run.updates.len(),
                self.run.dropped
            ),
            String::new(),
        ];
        let rows = self.statistics().map(|(_, label, ticks)| {
            let [ticks, microseconds] = self.both_units(ticks);
            vec![label.into(), format!("{ticks} ticks"), format!("{microseconds} µs")]
        });
        lines.extend(columns(&rows, &[0]));
        lines
    }

    fn update_rows(&self, headings: [&str; 5]) -> impl Iterator<Item = Vec<String>> {
        let rows = self.run.updates.iter().map(|update| {
            let figures = [update.gap, self.phase(update)].map(|ticks| self.both_units(ticks as f64));
            iter::once(update.tsc.to_string()).chain(figures.concat()).collect()
        });
        iter::once(headings.map(String::from).to_vec()).chain(rows)
    }

    fn gap_histogram(&self) -> Vec<String> {
        let (least, most) = (self.gaps().min().unwrap_or(0), self.gaps().max().unwrap_or(0));
        self.histogram("Gap, µs", self.gaps(), least, (most - least) / BINS + 1)
    }

    fn phase_histogram(&self) -> Vec<String> {
        let phases = self.run.updates.iter().map(|update| self.phase(update));
        self.histogram("Phase in a ms, µs", phases, 0, self.hertz.div_ceil(1000 * BINS))
    }

    fn histogram(
        &self,
        title: &str,
        ticks: impl Iterator<Item = u64> + Clone,
        least: u64,
        width: u64,
    ) -> Vec<String> {
        let counts: Vec<_> = (0..BINS)
            .map(|bin| ticks.clone().filter(|ticks| (ticks - least) / width == bin).count())
            .collect();
        let fullest = counts.iter().copied().fold(1, usize::max);
        let edge = |bin: u64| self.microseconds((least + bin * width) as f64);
        let rows = (0..).zip(counts).map(|(bin, count)| {
            let bar = "#".repeat((count * LONGEST_BAR).div_ceil(fullest));
            vec![format!("{:.1} to {:6.1}", edge(bin), edge(bin + 1)), count.to_string(), bar]
        });
        columns(&iter::once(vec![title.into(), "Updates".into()]).chain(rows).collect::<Vec<_>>(), &[2])
    }

    fn json(&self) -> serde_json::Value {
        let span = |ticks: f64| json!({"ticks": ticks, "microseconds": self.microseconds(ticks)});
        let update = |update: &Update| json!({"tsc": update.tsc, "gap_ticks": update.gap, "phase_ticks": self.phase(update)});
        let mut document = json!({
            "format": FORMAT,
            "cpu": self.cpu,
            "source": self.source.name(),
            "tsc_hertz": self.hertz,
            "polls": self.run.polls,
            "polling_hertz": self.polling_rate(),
            "dropped": self.run.dropped,
        });
        for (key, _, ticks) in self.statistics() {
            document[key] = span(ticks);
        }
        document["updates"] = self.run.updates.iter().map(update).collect();
        document
    }
}

#[cfg(test)]
mod tests {
    use rawpmc_linux::energy::Interface;

    use super::super::poll::Polling;
    use super::*;

    /// A TSC of 2,496 MHz, which rounding to 100 MHz would get wrong.
    fn findings() -> Findings {
        let second = 2_496_000_000;
        let updates = [(1000 * second + 24_960, 2_496_000), (1000 * second + 5_016_960, 4_992_000)];
        let updates = updates.map(|(tsc, gap)| Update { tsc, gap }).to_vec();
        let run = Polling { updates, dropped: 0, polls: 3000, ticks: 7_488_000 };
        Findings { cpu: 0, source: Interface::Msr, hertz: second, run }
    }

    #[test]
    fn the_file_has_ticks_and_nothing_else() {
        assert_eq!(findings().gaps_file(), "2496000\n4992000\n");
    }

    #[test]
    fn phases_do_not_drift_at_an_odd_frequency() {
        let expected = "tsc,gap_ticks,gap_us,phase_ticks,phase_us\n\
            2496000024960,2496000,1000.000,24960,10.000\n\
            2496005016960,4992000,2000.000,24960,10.000\n";
        assert_eq!(findings().render(Format::Csv, false), expected);
    }

    #[test]
    fn the_table_has_each_statistic_in_both_units() {
        let table = findings().render(Format::Table, false).split_whitespace().collect::<Vec<_>>().join(" ");
        for expected in [
            "Polling rate: 1000000 Hz",
            "Polling delay 2496 ticks 1.000 µs",
            "Largest gap 4992000 ticks 2000.000 µs",
            "Mean gap 3744000 ticks 1500.000 µs",
            "Standard deviation 1248000 ticks 500.000 µs",
            "0.0 to 100.0 2 ####",
        ] {
            assert!(table.contains(expected), "{expected}: {table}");
        }
    }
}
