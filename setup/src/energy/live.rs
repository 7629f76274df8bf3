//! A row of watts for each interval, for people.

use std::collections::BTreeSet;
use std::io::{self, Write};

use rawpmc_linux::energy::RESOLUTION;

use super::timeline::{Figure, Period, Sink};
use crate::output;

#[derive(Default)]
pub(crate) struct Live {
    has_heading: bool,
    explained: BTreeSet<String>,
}

impl Sink for Live {
    fn take(&mut self, sample: &Period) -> anyhow::Result<()> {
        let mut out = io::stdout().lock();
        let width = sample.domains.iter().map(|domain| domain.len() + " W".len()).fold(9, usize::max);
        if !std::mem::replace(&mut self.has_heading, true) {
            let headings = sample.domains.iter().map(|domain| format!("  {:>width$}", format!("{domain} W")));
            writeln!(out, "{:>9}{}", "seconds", headings.collect::<String>())?;
        }
        // What is left between the last row and the end may be next to nothing.
        if sample.length < RESOLUTION / 2 {
            return Ok(());
        }
        let cells = sample.energy.iter().map(|energy| {
            let cell = match energy {
                Figure::Known(energy) => {
                    format!("{}{:.2}", if energy.marks.is_empty() { "" } else { "*" }, energy.watts)
                }
                Figure::Deferred => "-".into(),
                Figure::Absent => "absent".into(),
            };
            format!("  {cell:>width$}")
        });
        writeln!(out, "{:9.2}{}", sample.elapsed.as_secs_f64(), cells.collect::<String>())?;
        for mark in sample.energy.iter().filter_map(|energy| energy.known()?.mark()) {
            if self.explained.insert(mark.clone()) {
                output::tell(format_args!("* {mark}"));
            }
        }
        Ok(())
    }
}
