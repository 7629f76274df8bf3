//! The Rust contenders: `contender NAME EVENTS REGIONS`. The first event is always `instructions`.

mod by_hand;
mod harness;

use std::hint::black_box;

use anyhow::{Result, bail, ensure};
use perf_event::events::Hardware;
use perf_event::{Builder, Counter, Group, Sampler};
use rawpmc::{Backend, Metrics, metrics_end, metrics_start};

use crate::harness::{Ruler, report_empty, time};

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, name, events, regions] = &arguments[..] else { bail!("benches/compare runs this program") };
    let (names, regions): (Vec<&str>, u64) = (events.split(',').collect(), regions.parse()?);
    // Only the Intel lists have reference cycles, and only Intel has fixed counters.
    match (name.as_str(), names.contains(&"ref-cycles"), names.len()) {
        ("loop", ..) => time(regions, || {}),
        ("by-hand", true, 3) => by_hand::<3, 3>(regions),
        ("by-hand", true, _) => by_hand::<3, 6>(regions),
        ("by-hand", false, 3) => by_hand::<0, 3>(regions),
        ("by-hand", false, _) => by_hand::<0, 6>(regions),
        ("metrics", ..) => metrics(regions),
        ("named", ..) => named(regions),
        ("open", ..) => open(),
        ("perf-event2", _, 3) => perf_event2::<3>(&names, regions),
        ("perf-event2", ..) => perf_event2::<6>(&names, regions),
        ("read", ..) => group_reads(&names, regions),
        ("ioctl", ..) => ioctls(&names, regions),
        _ => bail!("there is no contender `{name}`"),
    }
}

fn by_hand<const FIXED: usize, const N: usize>(regions: u64) -> Result<()> {
    let (mut start, mut end) = ([0; N], [0; N]);
    time(regions, || {
        by_hand::read::<FIXED, N>(&mut start);
        by_hand::read::<FIXED, N>(&mut end);
    })?;
    report_empty(|| {
        by_hand::read::<FIXED, N>(&mut start);
        by_hand::read::<FIXED, N>(&mut end);
        end[0].checked_sub(start[0])
    });
    Ok(())
}

/// `RAWPMC_BACKEND` and `RAWPMC_EVENTS` choose what this and [`named`] count.
fn metrics(regions: u64) -> Result<()> {
    let mut metrics = Metrics::builder().open()?;
    time(regions, || {
        metrics_start(&mut metrics);
        metrics_end(&mut metrics);
    })?;
    report_empty(|| {
        metrics_start(&mut metrics);
        metrics_end(&mut metrics);
        metrics.get("instructions")
    });
    Ok(())
}

fn named(regions: u64) -> Result<()> {
    time(regions, || rawpmc::measure("empty", || {}))?;
    let report = rawpmc::regions_report();
    match report.median("empty", "instructions") {
        Some(instructions) => println!("empty {instructions}"),
        None => ensure!(matches!(Ruler::new()?, Ruler::Clock(_)), "{report}"),
    }
    Ok(())
}

/// The first opening in a process, which is the dearest.
fn open() -> Result<()> {
    let ruler = Ruler::new()?;
    let before = ruler.now()?;
    let metrics = Metrics::new()?;
    println!("ruler 0 {}", ruler.now()? - before);
    ensure!(metrics.backend() == Backend::Raw, "{metrics}");
    Ok(())
}

fn open_group(names: &[&str]) -> Result<(Group, Vec<Counter>)> {
    let mut group = Group::new()?;
    let add = |name: &&str| {
        let event = match *name {
            "instructions" => Hardware::INSTRUCTIONS,
            "cycles" => Hardware::CPU_CYCLES,
            "ref-cycles" => Hardware::REF_CPU_CYCLES,
            "branches" => Hardware::BRANCH_INSTRUCTIONS,
            "branch-misses" => Hardware::BRANCH_MISSES,
            "cache-references" => Hardware::CACHE_REFERENCES,
            "cache-misses" => Hardware::CACHE_MISSES,
            _ => bail!("`{name}` is not one of perf's generic events"),
        };
        Ok(group.add(&Builder::new(event))?)
    };
    let counters = names.iter().map(add).collect::<Result<_>>()?;
    group.enable()?;
    Ok((group, counters))
}

/// The crate's fastest way: `rdpmc` through each event's page.
fn perf_event2<const N: usize>(names: &[&str], regions: u64) -> Result<()> {
    let (_group, counters) = open_group(names)?;
    let samplers: Vec<Sampler> =
        counters.into_iter().map(|counter| counter.sampled(4096)).collect::<Result<_, _>>()?;
    let read = || std::array::from_fn::<_, N, _>(|index| samplers[index].read_user().count());
    time(regions, || {
        black_box([read(), read()]);
    })?;
    report_empty(|| {
        let (start, end) = (read(), read());
        end[0]?.checked_sub(start[0]?)
    });
    Ok(())
}

fn group_reads(names: &[&str], regions: u64) -> Result<()> {
    let (mut group, counters) = open_group(names)?;
    let mut region = || {
        let (start, end) = (group.read().ok()?, group.read().ok()?);
        end[&counters[0]].checked_sub(start[&counters[0]])
    };
    time(regions, || {
        black_box(region());
    })?;
    report_empty(region);
    Ok(())
}

fn ioctls(names: &[&str], regions: u64) -> Result<()> {
    let (mut group, counters) = open_group(names)?;
    let mut total = 0;
    let mut region = || {
        group.enable().and_then(|()| group.disable()).ok()?;
        let before = std::mem::replace(&mut total, group.read().ok()?[&counters[0]]);
        total.checked_sub(before)
    };
    time(regions, || {
        black_box(region());
    })?;
    report_empty(region);
    Ok(())
}
