//! Opening the `raw` back end: the counters that `rawpmc setup` programmed.

use std::fmt::Display;

use nix::unistd::gettid;
use rawpmc_linux::affinity;
use rawpmc_linux::options::{Options, Where};
use rawpmc_model::record::{Programmed, Record};
use rawpmc_model::report::Backend;
use rawpmc_model::{Code, Error, Event, Result, Ring, Selection};
use rawpmc_read::Refusal;
use rawpmc_read::set_up::SetUp;

use super::backend::{Opened, Readout};
use crate::sys::probe;

pub(super) fn open(options: &Options) -> Result<Opened> {
    let (cpu, set_up) = find_set_up(options)?;
    let record = Record::from_bytes(&set_up.record.bytes)?;
    let (selection, wanted) = choose(options, cpu, &record)?;
    let (routines, checks) =
        set_up.open(&wanted, require_rdpmc_for_all).map_err(|refusal| rawpmc_read::Error { cpu, refusal })?;
    let mut opened = Opened::new(Backend::Raw, options.ring.unwrap_or(record.ring), selection);
    opened.routines = Some(routines);
    opened.counting.hardware_slots = checks.counters;
    opened.counting.readout = Readout::Raw(checks);
    opened.counting.energy_by_default = record.energy;
    Ok(opened)
}

/// For a set-up with no holder process to grant access. Only trying `rdpmc` shows whether it would fault.
fn require_rdpmc_for_all(selectors: &[u32]) -> std::result::Result<(), Refusal> {
    match probe::faults(selectors) {
        Some(false) => Ok(()),
        Some(true) => Err(Refusal::RdpmcOff),
        None => Err(Refusal::NoHolder),
    }
}

/// The CPU that the thread is pinned to, and its set-up.
fn find_set_up(options: &Options) -> Result<(usize, SetUp)> {
    let cpus = affinity::allowed(gettid())?;
    let only = cpus.iter().next().filter(|_| cpus.len() == 1);
    match only.map(|cpu| (cpu, SetUp::of(cpu))) {
        Some((cpu, Ok(set_up))) => return Ok((cpu, set_up)),
        None | Some((_, Err(Refusal::NotSetUp))) => {}
        Some((cpu, Err(refusal))) => return Err(Error::from(rawpmc_read::Error { cpu, refusal })),
    }
    let reason = match (rawpmc_linux::set_up::set_up_cpus().iter().find(|&cpu| Some(cpu) != only), only) {
        (Some(cpu), _) => Code::NotSetUp
            .because(format_args!("CPU {cpu} is set up for raw, but this thread is not pinned to it"))
            .with_cure(format_args!("taskset -c {cpu}")),
        (None, Some(cpu)) => Code::NotSetUp
            .because(rawpmc_read::Error { cpu, refusal: Refusal::NotSetUp }.cause())
            .with_cure(setup_command(cpu, options, options.ring)),
        (None, None) => Code::NotSetUp
            .because("no CPU is set up for raw")
            .with_cure(format_args!("{}, then taskset -c 1", setup_command(1, options, options.ring))),
    };
    Err(reason.into())
}

/// The command that sets up all that `options` ask for, since each set-up replaces the last.
fn setup_command(cpu: usize, options: &Options, ring: Option<Ring>) -> String {
    let mut command = format!("sudo rawpmc setup -c {cpu}");
    if let Some(ring) = ring.filter(|&ring| ring != Ring::User) {
        command += &format!(" --ring {ring}");
    }
    for (flag, lists) in [('e', &options.events), ('g', &options.groups), ('M', &options.metrics)] {
        for list in lists {
            command += &format!(" -{flag} '{list}'");
        }
    }
    command
}

/// The events to show, and for each hardware event among them the index of its counter in the record.
fn choose(options: &Options, cpu: usize, record: &Record) -> Result<(Selection, Vec<usize>)> {
    let ring = options.ring.unwrap_or(record.ring);
    let lacks = |what: &str, name: &dyn Display| {
        Error::from(Code::NotSetUp.because(format_args!("CPU {cpu} is not set up for {what}`{name}`")))
            .with_cure(setup_command(cpu, options, Some(ring)))
    };
    let selection = match options.names_events() {
        false if ring == record.ring => {
            return Ok((record.selection.clone(), (0..record.counters.len()).collect()));
        }
        false => return Err(lacks("ring ", &ring)),
        true => options.look_up(Where::SetUp { cpu, record }, ring)?,
    };
    let find = |event: &Event| {
        let counts_it = |counter: &Programmed| {
            let programmed = &record.selection.events[counter.event];
            (programmed.source, programmed.ring) == (event.source, event.ring)
        };
        record.counters.iter().position(counts_it).ok_or_else(|| lacks("", &event.name))
    };
    let counters =
        selection.events.iter().filter(|event| event.is_hardware()).map(find).collect::<Result<_>>()?;
    Ok((selection, counters))
}
