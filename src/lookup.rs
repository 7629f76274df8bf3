//! Events that a program asks for by name. One that cannot ask links none of this.

use std::fs;

use crate::cpu_list::CpuList;
use crate::error::{Error, Result};
use crate::event::{Encoding, Event, Ring, Selection, Source, same_name};
use crate::options::{Options, Where};
use crate::processor::{CoreGroup, Cpuid, KernelView, Processor};
use crate::record::Record;
use crate::sysfs;
#[cfg(feature = "tables")]
use crate::{event::Request, events};

/// Event, unit mask, edge, invert and counter mask, which every kernel knows.
const UNIVERSAL_BITS: u64 = 0xff84_ffff;

impl Options {
    /// No choices yet, with the event tables linked if the crate has them.
    pub fn with_tables() -> Self {
        Self { resolver: Some(look_up), ..Self::default() }
    }
}

fn look_up(options: &Options, place: Where<'_>, ring: Ring) -> Result<Selection> {
    match place {
        Where::SetUp { cpu, record } => match in_record(options, record).filter(|_| ring == record.ring) {
            Some(selection) => Ok(selection),
            None => in_tables(options, Some(&Cpuid::here().processor(cpu, &KernelView::here())), ring),
        },
        Where::Perf(group) => {
            let selection = in_tables(options, Some(&group.shown_processor()), ring)?;
            selection.events.iter().try_for_each(|event| check_kernel_knows(group, event))?;
            Ok(selection)
        }
        Where::NoPmu => in_tables(options, None, ring),
    }
}

#[cfg(feature = "tables")]
fn in_tables(options: &Options, processor: Option<&Processor>, ring: Ring) -> Result<Selection> {
    let select = if options.lenient { events::select_countable } else { events::select };
    select(processor, &Request { ring, ..options.request.clone() })
}

#[cfg(not(feature = "tables"))]
fn in_tables(_: &Options, _: Option<&Processor>, _: Ring) -> Result<Selection> {
    Err(crate::options::no_tables())
}

/// The record's own events, if it has every name asked for. This needs no table, and finds events
/// from a table that only `setup` was given.
fn in_record(options: &Options, record: &Record) -> Option<Selection> {
    let find = |name: &str| {
        let event = record.selection.events.iter().find(|event| event.is_called(name))?;
        let label = if event.label == event.name { name } else { &event.label };
        Some(Event::new(name, label, event.ring, event.source))
    };
    let mut events: Vec<Event> = Vec::new();
    for name in options.request.events.iter().flat_map(|list| list.split(',')).map(str::trim) {
        if !events.iter().any(|event| same_name(&event.name, name)) {
            events.push(find(name)?);
        }
    }
    let is_plain = options.request.groups.is_empty() && !options.request.with_fixed;
    is_plain.then(|| Selection { events, notes: record.selection.notes.clone(), ..Selection::default() })
}

/// The kernel silently drops the bits that it does not know, and would count another event.
fn check_kernel_knows(group: &CoreGroup, event: &Event) -> Result<()> {
    let Source::Hardware(Encoding { config, .. }) = event.source else { return Ok(()) };
    if config & !UNIVERSAL_BITS == 0 {
        return Ok(());
    }
    let fields = fs::read_dir(group.directory.join("format")).into_iter().flatten().flatten();
    let fields = fields.filter_map(|field| sysfs::text(&field.path()));
    if config & !fields.fold(0, |bits, field| bits | config_bits(&field)) == 0 {
        return Ok(());
    }
    Err(Error::unavailable(format_args!("this kernel's perf cannot encode `{}`", event.name))
        .with_cure("a newer kernel, or the raw back end: sudo rawpmc setup"))
}

/// The bits that a file of a PMU's `format` directory claims: `config:8-15,40-47`.
fn config_bits(field: &str) -> u64 {
    let bits: CpuList = field.strip_prefix("config:").and_then(|bits| bits.parse().ok()).unwrap_or_default();
    bits.iter().take_while(|&bit| bit < 64).fold(0, |mask, bit| mask | 1 << bit)
}

#[cfg(all(test, feature = "tables"))]
mod tests {
    use super::*;
    use crate::processor::Vendor;

    fn select(model: &str, events: &str, is_mixed: bool, umask_format: &str) -> Result<Selection> {
        let directory = tempfile::tempdir().unwrap();
        fs::create_dir(directory.path().join("format")).unwrap();
        for (field, bits) in [("event", "config:0-7"), ("umask", umask_format)] {
            fs::write(directory.path().join("format").join(field), bits).unwrap();
        }
        let processor = events::processor_named(model, &[]).unwrap();
        let group =
            CoreGroup { processor, directory: directory.path().into(), cpus: None, perf_type: 4, is_mixed };
        let mut options = Options::with_tables();
        options.request.events.push(events.into());
        options.look_up(Where::Perf(&group), Ring::User)
    }

    #[test]
    fn bits_that_the_kernel_would_drop_are_refused() {
        let with_umask2 = |format| select("GenuineIntel-6-BD/core", "r100000000c4", false, format);
        assert!(with_umask2("config:8-15").unwrap_err().to_string().contains("cannot encode"));
        assert!(with_umask2("config:8-15,40-47").is_ok());
    }

    #[test]
    fn one_pmu_for_two_kinds_of_core_gets_only_the_architectural_events() {
        let mixed = |event| select("GenuineIntel-6-CC/core", event, true, "config:8-15");
        let branches = Source::Hardware(Encoding { config: 0xc4, extra: None });
        assert_eq!(mixed("branches").unwrap().events[0].source, branches);
        assert_eq!(mixed("l2-misses").unwrap_err().kind(), crate::ErrorKind::Unavailable);
    }

    #[test]
    fn default_events_need_no_such_check() {
        for table in events::table_names() {
            let processor = events::processor_named(table, &[]).unwrap();
            // Linux's driver for AMD has always had `event` as `config:0-7,32-35`.
            let known = UNIVERSAL_BITS | if processor.identity.vendor == Vendor::Amd { 0xf << 32 } else { 0 };
            for event in events::defaults(&processor, Ring::User).events {
                let Source::Hardware(Encoding { config, .. }) = event.source else { unreachable!() };
                assert_eq!(config & !known, 0, "{} of {table}", event.name);
            }
        }
    }

    #[test]
    fn format_files_give_their_bits_of_config_only() {
        assert_eq!(config_bits("config:8-15,40-47"), 0xff00_0000_ff00);
        assert_eq!(config_bits("config:21"), 0x20_0000);
        assert_eq!(config_bits("config1:0-63"), 0);
    }
}
