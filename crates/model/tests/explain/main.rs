//! The drill-down and the reading of `perf stat`, on counts that are worked out from the emulator's files of rates.

mod counts;
mod schedule;

use std::collections::HashMap;
use std::fs;

use rawpmc_model::events::{Table, processor_named};
use rawpmc_model::processor::Processor;
use rawpmc_model::report::{Region, Report};
use rawpmc_model::{Constants, Origin, Request, Ring};

const RATES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/hardware/rates/explain");
const DRAM: usize = 0;
const MISPREDICTS: usize = 1;

/// A core on which every event occurs at a fixed rate.
struct Simulated {
    /// Its name in `figures.txt`.
    name: &'static str,
    processor: Processor,
    table: Table,
    /// For each set of rates, the count of each config in 1,000 instructions.
    rates: Vec<HashMap<u64, u64>>,
}

impl Simulated {
    fn new(name: &'static str) -> Self {
        let processor = processor_named(&name.replace('-', "").replace("zen", "amdzen"), &[]).unwrap();
        let text = fs::read_to_string(format!("{RATES}/{}.txt", name.split('/').next().unwrap())).unwrap();
        let rate = |line: &str| {
            let mut words = line.split_whitespace();
            Some((u64::from_str_radix(words.next()?, 16).ok()?, words.next()?.parse().ok()?))
        };
        // Instructions, cycles, reference cycles and slots keep the emulator's rule.
        let fixed = [
            (0xc0, 1000),
            (if name == "zen4" { 0x76 } else { 0x3c }, 3000),
            (0x300, 2000),
            (0x400, 18_000),
            (0x1a4, 18_000),
            (0x13c, 2000),
        ];
        let rates =
            text.split("[1]").map(|set| set.lines().filter_map(rate).chain(fixed).collect()).collect();
        Self { name, table: Table::load(Some(&processor), &[]).unwrap(), processor, rates }
    }

    fn all() -> [Self; 5] {
        ["skylake", "sapphire-rapids", "alder-lake/core", "alder-lake/atom", "zen4"].map(Self::new)
    }

    /// The count of `event` in `thousands` of instructions.
    fn count(&self, event: &str, set: usize, thousands: u64) -> u64 {
        let source = self.table.resolve(event, Ring::User).unwrap().event.source;
        let Origin::Hardware(encoding) = source else { panic!("{event} needs no counter") };
        thousands * self.rates[set].get(&encoding.config).unwrap_or(&1)
    }

    /// Checks each node of `region` against the independent figures, and gives how many it compared.
    fn compare(&self, report: &Report, region: &Region, set: usize) -> usize {
        let figures = fs::read_to_string(format!("{RATES}/figures.txt")).unwrap();
        let lines = figures.lines().map(|line| Vec::from_iter(line.split_whitespace()));
        let pairs = lines.filter(|line| line[0] == self.name).filter_map(|line| {
            Some((line[1], report.metric(region, line[1])?.value, line[2 + set].parse::<f64>().unwrap()))
        });
        let (agreeing, others): (Vec<_>, Vec<_>) =
            pairs.partition(|(_, ours, theirs)| (ours - theirs).abs() < 0.1);
        assert!(others.is_empty(), "{}: {others:?}", self.name);
        agreeing.len()
    }
}

fn request() -> Request {
    Request { constants: Constants { smt: Some(false), ..Constants::default() }, ..Request::default() }
}

fn path(report: &Report, region: usize) -> String {
    report.explanation(&report.regions[region]).unwrap().path().join(" ").replace("tma_", "")
}
