//! Runs each contender against each ruler, and prints a Markdown table. `benches/compare` builds the
//! contenders and runs this as root: `peers [--counters] [PATTERN]`. `peers --times` needs no privilege.

mod commands;
mod rulers;
mod run;
mod times;

use std::fs::File;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::rulers::CPU;
use crate::run::{Run, succeed};

/// Who programs the counters.
#[derive(Clone, Copy, PartialEq)]
enum Owner {
    Setup,
    Perf,
    /// perf, through `rawpmc run`.
    Run,
    /// With this access mode.
    Likwid(&'static str),
}

struct Contender {
    label: &'static str,
    program: &'static str,
    name: &'static str,
    owner: Owner,
    /// Enough to span many batches of statistics, and few enough to fit between timer ticks.
    regions: u32,
}

const fn contender(
    label: &'static str,
    program: &'static str,
    name: &'static str,
    owner: Owner,
    regions: u32,
) -> Contender {
    Contender { label, program, name, owner, regions }
}

const CONTENDERS: [Contender; 20] = [
    contender("`rdpmc` by hand, unchecked", "contender", "by-hand", Owner::Setup, 200),
    contender("rawpmc `raw`, Rust", "contender", "metrics", Owner::Setup, 200),
    contender("rawpmc `raw`, C", "contender-rawpmc", "metrics", Owner::Setup, 200),
    contender("rawpmc named region on `raw`, Rust", "contender", "named", Owner::Setup, 1024),
    contender("rawpmc named region on `raw`, C", "contender-rawpmc", "named", Owner::Setup, 1024),
    contender("rawpmc `perf`, Rust", "contender", "metrics", Owner::Perf, 200),
    contender("rawpmc `perf`, C", "contender-rawpmc", "metrics", Owner::Perf, 200),
    contender("rawpmc named region on `perf`, Rust", "contender", "named", Owner::Perf, 1024),
    contender("rawpmc named region on `perf`, C", "contender-rawpmc", "named", Owner::Perf, 1024),
    contender("rawpmc named region on `perf`, C, under `run`", "contender-rawpmc", "named", Owner::Run, 1024),
    contender("rawpmc named region on `perf`, C, 4 threads", "contender-rawpmc", "team", Owner::Perf, 4096),
    contender(
        "rawpmc named region on `perf`, C, 4 threads, under `run`",
        "contender-rawpmc",
        "team",
        Owner::Run,
        4096,
    ),
    contender("`perf-event2`, `read_user`", "contender", "perf-event2", Owner::Perf, 200),
    contender("`PAPI_read`, twice", "contender-papi", "read", Owner::Perf, 100),
    contender("PAPI high-level region", "contender-papi", "region", Owner::Perf, 50),
    contender("group `read`, twice", "contender", "read", Owner::Perf, 50),
    contender("`ioctl` on and off, `read`", "contender", "ioctl", Owner::Perf, 20),
    contender("LIKWID marker, direct", "contender-likwid", "marker", Owner::Likwid("0"), 4),
    contender("LIKWID marker, daemon", "contender-likwid", "marker", Owner::Likwid("1"), 2),
    contender("the first `Metrics::new()` on `raw`", "contender", "open", Owner::Setup, 1),
];

/// An event in perf's spelling, in rawpmc's, and on a counter of LIKWID's.
type Names = (&'static str, &'static str, &'static str);

const INTEL: [Names; 6] = [
    ("instructions", "instructions", "INSTR_RETIRED_ANY:FIXC0"),
    ("cycles", "cycles", "CPU_CLK_UNHALTED_CORE:FIXC1"),
    ("ref-cycles", "ref-cycles", "CPU_CLK_UNHALTED_REF:FIXC2"),
    ("branches", "branches", "BR_INST_RETIRED_ALL_BRANCHES:PMC0"),
    ("branch-misses", "branch-misses", "BR_MISP_RETIRED_ALL_BRANCHES:PMC1"),
    ("cache-misses", "llc-misses", "LONGEST_LAT_CACHE_MISS:PMC2"),
];
const AMD: [Names; 6] = [
    ("instructions", "instructions", "RETIRED_INSTRUCTIONS:PMC0"),
    ("cycles", "cycles", "CPU_CLOCKS_UNHALTED:PMC1"),
    ("branches", "branches", "RETIRED_BRANCH_INSTR:PMC2"),
    ("branch-misses", "branch-misses", "RETIRED_MISP_BRANCH_INSTR:PMC3"),
    ("cache-references", "l2-references", "RETIRED_UOPS:PMC4"),
    ("cache-misses", "l2-misses", "RETIRED_TAKEN_BRANCH_INSTR:PMC5"),
];

struct Bench {
    directory: PathBuf,
    is_intel: bool,
    is_emulated: bool,
    /// Whether instructions come from a counter even where the emulator's cycles would tell.
    by_counter: bool,
}

fn main() -> Result<()> {
    let cpuinfo = fs::read_to_string("/proc/cpuinfo")?;
    let bench = Bench {
        directory: env::current_exe()?.parent().context("no directory")?.into(),
        is_intel: cpuinfo.contains("GenuineIntel"),
        is_emulated: cpuinfo.contains("vpmu"),
        by_counter: env::args().any(|argument| argument == "--counters"),
    };
    if env::args().any(|argument| argument == "--times") {
        return times::print(&bench.directory);
    }
    let pattern = env::args().skip(1).find(|argument| argument != "--counters").unwrap_or_default();
    let cycles = if bench.is_emulated { "" } else { " Cycles |" };
    println!("| One region | Events | Instructions |{cycles} System calls | Empty region reports |");
    println!("|---|{}", "--:|".repeat(if bench.is_emulated { 4 } else { 5 }));
    for events in [3, 6] {
        let events = &(if bench.is_intel { INTEL } else { AMD })[..events];
        for contender in CONTENDERS.iter().filter(|contender| contender.label.contains(&pattern)) {
            let cells = bench
                .row(contender, events)
                .unwrap_or_else(|error| format!("failed: {error:#}").replace('\n', " "));
            bench.rawpmc(&["reset"])?;
            println!("| {} | {} | {cells} |", contender.label, events.len());
        }
    }
    if "rawpmc run -- true".contains(&pattern) {
        let (unit, steps) = if bench.is_emulated { ("Instructions", 3) } else { ("Cycles", 1) };
        let ruler = File::from(rulers::cycles()?);
        let now = || {
            let mut total = [0; 8];
            (&ruler).read_exact(&mut total)?;
            Ok(u64::from_ne_bytes(total) / steps)
        };
        commands::print(&bench.directory.join("rawpmc"), unit, 5, &now)?;
    }
    Ok(())
}

impl Bench {
    fn row(&self, contender: &Contender, events: &[Names]) -> Result<String> {
        if contender.owner == Owner::Setup {
            let events = joined(events, |names| names.1);
            self.rawpmc(&[
                "setup",
                "-c",
                &CPU.to_string(),
                "--ring",
                "all",
                "--no-fixed",
                "--force",
                // The reads by hand do not ask the holder for the right to `rdpmc`.
                "--allow",
                if contender.name == "by-hand" { "all" } else { "root" },
                "-e",
                &events,
            ])?;
        }
        let cost = |ruler: &dyn Fn() -> Result<OwnedFd>| -> Result<Run> {
            let mut run = self.run(contender, contender.name, events, ruler()?)?;
            if contender.name != "open" && !matches!(contender.owner, Owner::Likwid(_)) {
                run.per_region -= self.run(contender, "loop", events, ruler()?)?.per_region;
            }
            Ok(run)
        };
        let cycles = cost(&rulers::cycles)?;
        let instructions = match contender.owner {
            // The emulator's APERF is exactly three times the instructions.
            _ if self.is_emulated && !self.by_counter => Some(cycles.per_region / 3.0),
            Owner::Setup => Some(cost(&|| rulers::raw_instructions(self.is_intel))?.per_region),
            Owner::Perf | Owner::Run if self.is_intel || events.len() < 6 => {
                Some(cost(&rulers::perf_instructions)?.per_region)
            }
            _ => None,
        };
        let system_calls = self.run(contender, contender.name, events, rulers::system_calls()?)?.per_region;
        let cell =
            |figure: Option<f64>| figure.map_or_else(|| "no counter".into(), |figure| format!("{figure:.0}"));
        let mut cells = vec![cell(instructions)];
        cells.extend((!self.is_emulated).then(|| cell(Some(cycles.per_region))));
        cells.push(cell(Some(system_calls)));
        cells.push(cycles.empty.map(|count| count.to_string()).unwrap_or_default());
        Ok(cells.join(" | "))
    }

    fn run(&self, contender: &Contender, name: &str, events: &[Names], ruler: OwnedFd) -> Result<Run> {
        let mut command = Command::new("taskset");
        command.args(["-c", &CPU.to_string()]);
        if let Owner::Likwid(mode) = contender.owner {
            command.args(["likwid-perfctr", "-f", "-m", "-C", &CPU.to_string(), "-M", mode]);
            command.args(["-g", &joined(events, |names| names.2)]);
        }
        if contender.owner == Owner::Run {
            // `run` takes its events from the variable below.
            command.arg(self.directory.join("rawpmc")).args(["run", "--no-fixed", "--"]);
        }
        command.arg(self.directory.join(contender.program));
        command.args([name, &joined(events, |names| names.0), &contender.regions.to_string()]);
        command.env("RAWPMC_BACKEND", if contender.owner == Owner::Setup { "raw" } else { "perf" });
        if name != "open" {
            command.env("RAWPMC_EVENTS", joined(events, |names| names.1));
        }
        Run::of(command.stdin(ruler), contender.regions)
    }

    fn rawpmc(&self, arguments: &[&str]) -> Result<()> {
        succeed(Command::new(self.directory.join("rawpmc")).args(arguments)).map(drop)
    }
}

fn joined(events: &[Names], spelling: impl Fn(&Names) -> &'static str) -> String {
    events.iter().map(spelling).collect::<Vec<_>>().join(",")
}
