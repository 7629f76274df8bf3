//! Opening the `raw` back end: the counters that `rawpmc setup` programmed.

use std::fmt::Display;
use std::fs::File;
use std::hint::black_box;
use std::io::Read;
use std::sync::OnceLock;
use std::thread;
use std::time::Duration;

use nix::unistd::gettid;

use super::outside::switches_so_far;
use super::parts::{Counters, Holds, Parts};
use super::raw_checks::{RawChecks, Sentinel};
use crate::cpu_list::CpuList;
use crate::error::{Error, Result};
use crate::event::{Event, Ring, Selection};
use crate::options::{Options, Where};
use crate::processor::identity;
use crate::record::{self, Programmed, Record};
use crate::report::Backend;
use crate::sys::boxed::Boxed;
use crate::sys::reader::Program;
use crate::sys::{rdpmc, rseq};
use crate::{affinity, perf};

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
    if rdpmc::faults(&selectors) == Some(true) {
        return Err(set_up_again(cpu, "rdpmc has been switched off since the set-up"));
    }

    let key = record.generation + u64::from(place);
    let load = |witness| Program::raw(&selectors, &generation, key, witness);
    let witness = (!rseq_is_a_witness()).then(perf::switch_witness).flatten();
    let watched = witness.as_ref().and_then(|event| load(Some(event)).ok());
    let sees_switches = watched.is_some() || rseq_is_a_witness();
    let program =
        watched.map_or_else(|| load(None), Ok).map_err(|errno| Error::os("map the set-up", errno))?;

    let widths: Vec<u8> = counters.iter().map(|counter| counter.width).collect();
    let sentinels = (0..counters.len()).filter(|&slot| sentinel(&counters[slot]).is_some()).collect();
    let mut parts = Boxed::new(Parts {
        backend: Backend::Raw,
        ring: options.ring.unwrap_or(record.ring),
        selection,
        program,
        counters: Counters::Raw(RawChecks::new(cpu, record.generation, &widths, sentinels)),
        reads: Vec::new(),
        company: None,
        hardware_slots: counters.len(),
        sees_switches,
        energy: record.energy,
        holds: Holds::default(),
    });
    parts.holds.keep((lock, witness));
    Ok((parts, counters.iter().position(|counter| sentinel(counter) == Some(Sentinel::Instructions))))
}

pub(super) fn set_up_again(cpu: usize, cause: &str) -> Error {
    Error::unavailable(cause).with_cure(format_args!(
        "sudo rawpmc status -c {cpu}, then repeat your sudo rawpmc setup -c {cpu} with its options"
    ))
}

/// The one CPU in `cpus` and its record, with the lock that keeps `reset` from turning `rdpmc` off.
fn find_set_up(cpus: &CpuList, options: &Options) -> Result<(usize, File, Boxed<Record>)> {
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
    if u64::from_le_bytes(word) != record.generation {
        return Err(set_up_again(
            cpu,
            &format!("a setup or reset of CPU {cpu} is under way, or was cut short"),
        ));
    }
    Ok(file)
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

/// Whether rseq shows every switch and little else. Newer kernels skip it for a thread that sleeps
/// in a system call, and some allocators use it themselves.
fn rseq_is_a_witness() -> bool {
    /// Whether `action` disturbs rseq, from a try in which the thread was or was not switched.
    fn disturbs(action: fn(), switched: bool) -> Option<bool> {
        (0..20).find_map(|_| {
            let before = switches_so_far();
            let disturbed = rseq::is_disturbed_by(action);
            ((switches_so_far() != before) == switched).then_some(disturbed)
        })?
    }
    static ANSWER: OnceLock<bool> = OnceLock::new();
    *ANSWER.get_or_init(|| {
        // Twice, because a preemption just before or after the sleep would clear the pointer too.
        (0..2).all(|_| disturbs(|| thread::sleep(Duration::from_micros(20)), true) == Some(true))
            && disturbs(|| drop(black_box(Box::new(0_u64))), false) == Some(false)
    })
}
