//! Opening the `raw` back end: the counters that `rawpmc setup` programmed.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::sync::Arc;

use nix::unistd::gettid;

use super::other_tasks::OtherTasks;
use super::parts::{Counters, Holds, Parts};
use super::raw_checks::{RawChecks, Sentinel};
use crate::affinity;
use crate::cpu_list::CpuList;
use crate::error::{Error, Result};
use crate::event::{Event, Ring, Selection};
use crate::holder::{self, set_up_again};
use crate::options::{Options, Where};
use crate::processor::identity;
use crate::record::{self, Programmed, Record};
use crate::report::Backend;
use crate::sys::boxed::Boxed;
use crate::sys::pages::Pages;
use crate::sys::rdpmc;
use crate::sys::reader::Program;

/// The back end's parts, and the slot that counts instructions, if one does.
pub(super) fn open(options: &Options) -> Result<(Boxed<Parts>, Option<usize>)> {
    let cpus = affinity::allowed(gettid())?;
    let (cpu, lock, record) = find_set_up(&cpus, options)?;
    let generation = open_generation(cpu, &record)?;
    let (selection, mut counters) = choose(options, cpu, &record)?;

    let vendor = identity().vendor;
    let sentinel = |counter: &Programmed| Sentinel::of(&record, counter, vendor);
    // Instructions are best: only they can be held against a known loop.
    let of_kind = |kind| record.counters.iter().find(|counter| sentinel(counter) == Some(kind));
    if let Some(best) = of_kind(Sentinel::Instructions).or(of_kind(Sentinel::Cycles))
        && !counters.iter().any(|counter| sentinel(counter) == sentinel(best))
    {
        counters.push(*best);
    }
    let selectors: Vec<u32> = counters.iter().map(|counter| counter.counter.rdpmc_index()).collect();
    if !(1..=record::MOST_COUNTERS).contains(&selectors.len()) {
        return Err(Error::unavailable(format_args!(
            "raw reads from 1 to {} counters",
            record::MOST_COUNTERS
        )));
    }
    let place = rdpmc::place().filter(|&place| rdpmc::cpu_of(place.into()) == cpu % 4096);
    let place = place.ok_or_else(|| Error::unavailable("rdtscp does not tell which CPU this is"))?;
    let (rdpmc_event, log) = match holder::request_access(cpu)? {
        Some(access) => (Some(access.rdpmc_event), Some(Arc::new(access.log))),
        None => require_rdpmc_for_all(cpu, &selectors).map(|()| (None, None))?,
    };
    let key = record.generation + u64::from(place);
    let program = Program::raw(&selectors, &generation, key, log.clone())
        .map_err(|errno| Error::os("map the set-up", errno))?;

    let widths: Vec<u8> = counters.iter().map(|counter| counter.width).collect();
    let sentinels = (0..counters.len()).filter(|&slot| sentinel(&counters[slot]).is_some()).collect();
    let counts_kernel =
        selection.events.iter().any(|event| event.is_hardware() && event.ring.counts_kernel());
    let mut checks = RawChecks::new(cpu, record.generation, &widths, sentinels);
    checks.other_tasks =
        log.map(|log| OtherTasks::new(log, gettid().as_raw().cast_unsigned(), counts_kernel));
    let sees_switches = checks.other_tasks.is_some();
    let mut parts = Boxed::new(Parts {
        backend: Backend::Raw,
        ring: options.ring.unwrap_or(record.ring),
        selection,
        program,
        counters: Counters::Raw(checks),
        reads: None,
        hardware_slots: counters.len(),
        sees_switches,
        energy: record.energy,
        holds: Holds::default(),
    });
    parts.holds.keep((lock, rdpmc_event));
    Ok((parts, counters.iter().position(|counter| sentinel(counter) == Some(Sentinel::Instructions))))
}

/// With no holder to ask, only trying `rdpmc` shows whether it would fault.
fn require_rdpmc_for_all(cpu: usize, selectors: &[u32]) -> Result<()> {
    match rdpmc::faults(selectors) {
        Some(false) => Ok(()),
        Some(true) => Err(holder::rdpmc_is_off(cpu)),
        None => Err(set_up_again(cpu, "no process could be started to try whether rdpmc is allowed")),
    }
}

/// The one CPU in `cpus` and its record, with the lock that keeps `reset` from turning `rdpmc` off.
fn find_set_up(cpus: &CpuList, options: &Options) -> Result<(usize, Pages, Boxed<Record>)> {
    let set_up = record::set_up_cpus();
    let only = cpus.iter().next().filter(|_| cpus.len() == 1);
    if let Some(cpu) = only.filter(|&cpu| set_up.contains(cpu)) {
        let lock = record::lock_for_reading()?;
        if let Some(record) = Record::load(cpu)? {
            return Ok((cpu, lock, Boxed::new(record)));
        }
    }
    Err(match (set_up.iter().find(|&cpu| Some(cpu) != only), only) {
        (Some(cpu), _) => Error::unavailable(format_args!(
            "CPU {cpu} is set up for raw, but this thread is not pinned to it"
        ))
        .with_cure(format_args!("taskset -c {cpu}")),
        (None, Some(cpu)) => Error::unavailable(format_args!("CPU {cpu} is not set up for raw"))
            .with_cure(setup_command(cpu, options, options.ring)),
        (None, None) => Error::unavailable("no CPU is set up for raw")
            .with_cure(format_args!("{}, then taskset -c 1", setup_command(1, options, options.ring))),
    })
}

/// The command that sets up all that `options` ask for, since each set-up replaces the last.
fn setup_command(cpu: usize, options: &Options, ring: Option<Ring>) -> String {
    let mut command = format!("sudo rawpmc setup -c {cpu}");
    if let Some(ring) = ring.filter(|&ring| ring != Ring::User) {
        command += &format!(" --ring {ring}");
    }
    for (flag, lists) in [('e', &options.request.events), ('g', &options.request.groups)] {
        for list in lists {
            command += &format!(" -{flag} '{list}'");
        }
    }
    command
}

fn open_generation(cpu: usize, record: &Record) -> Result<File> {
    let path = record::generation_path(cpu);
    let mut word = [0; 8];
    let file = File::open(&path).and_then(|mut file| file.read_exact(&mut word).map(|()| file));
    let file = file.map_err(|cause| Error::io(format_args!("read {}", path.display()), cause))?;
    match u64::from_le_bytes(word) {
        generation if generation == record.generation => Ok(file),
        record::HOLDER_DIED => Err(holder::ended(cpu)),
        _ => Err(set_up_again(cpu, &format!("a setup or reset of CPU {cpu} is under way, or was cut short"))),
    }
}

/// The events to show, and the counter of each hardware event among them.
fn choose(options: &Options, cpu: usize, record: &Record) -> Result<(Boxed<Selection>, Vec<Programmed>)> {
    let ring = options.ring.unwrap_or(record.ring);
    let lacks = |what: &str, name: &dyn Display| {
        Error::unavailable(format_args!("CPU {cpu} is not set up for {what}`{name}`"))
            .with_cure(setup_command(cpu, options, Some(ring)))
    };
    let selection = match options.names_events() {
        false if ring == record.ring => {
            return Ok((Boxed::new(record.selection.clone()), record.counters.clone()));
        }
        false => return Err(lacks("ring ", &ring)),
        true => Boxed::new(options.look_up(Where::SetUp { cpu, record }, ring)?),
    };
    let find = |event: &Event| {
        let counts_it = |counter: &&Programmed| {
            let programmed = &record.selection.events[counter.event];
            (programmed.source, programmed.ring) == (event.source, event.ring)
        };
        record.counters.iter().find(counts_it).copied().ok_or_else(|| lacks("", &event.name))
    };
    let mut counters = Vec::new();
    for event in selection.events.iter().filter(|event| event.is_hardware()) {
        counters.push(find(event)?);
    }
    Ok((selection, counters))
}
