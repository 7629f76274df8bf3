//! libpfm4's `[PMU::]EVENT[:UMASK]...[:MODIFIER]...`, which PAPI and Google Benchmark take too.

use super::lists::LIBPFM4;
use super::{Attempt, Borrowed};
use crate::error::Error;
use crate::event::Encoding;
use crate::events::reason;
use crate::events::tables::bits::{CMASK, HIGH_EVENT};
use crate::events::tables::format::Definition;
use crate::events::tables::generic::listed_name;
use crate::events::tables::syntax;
use crate::events::tables::table::Table;
use crate::events::tables::unknown::Unresolved;
use crate::events::tables::values::number;
use crate::processor::Vendor;

/// The names that hold on processors which are newer than the list too, each with the table's name.
const EVERYWHERE: [(&str, &str); 12] = [
    ("UNHALTED_CORE_CYCLES", "cycles"),
    ("UNHALTED_REFERENCE_CYCLES", "ref-cycles"),
    ("INSTRUCTION_RETIRED", "instructions"),
    ("INSTRUCTIONS_RETIRED", "instructions"),
    ("LLC_REFERENCES", "llc-references"),
    ("LLC_MISSES", "llc-misses"),
    ("BRANCH_INSTRUCTIONS_RETIRED", "branches"),
    ("MISPREDICTED_BRANCH_RETIRED", "branch-misses"),
    ("CYCLES_NOT_IN_HALT", "cycles"),
    ("RETIRED_INSTRUCTIONS", "instructions"),
    ("RETIRED_BRANCH_INSTRUCTIONS", "branches"),
    ("RETIRED_BRANCH_INSTRUCTIONS_MISPREDICTED", "branch-misses"),
];
/// The bits of the front-end register that `fe_thres=` sets.
const THRESHOLD: u64 = 0xfff << 8;

/// perf's own spelling of `perf::CYCLES`, `PERF_COUNT_SW_TASK_CLOCK` or `PERF_COUNT_HW_CACHE_LL:READ:MISS`.
pub(in crate::events::tables) fn perfs_name(text: &str) -> Option<String> {
    let lower = text.trim().to_ascii_lowercase();
    let name = lower.strip_prefix("perf::").or(lower.starts_with("perf_count_").then_some(&lower))?;
    let (event, others) = name.split_once(':').unwrap_or((name, ""));
    let event =
        ["perf_count_hw_", "perf_count_sw_"].iter().find_map(|it| event.strip_prefix(it)).unwrap_or(event);
    let is_mask = |part: &&str| ["read", "write", "prefetch", "access", "miss"].contains(part);
    let (masks, suffixes): (Vec<_>, Vec<_>) = others.split_terminator(':').partition(is_mask);
    let event = match event {
        "ref_cpu_cycles" => "ref-cycles",
        "page_faults_min" => "minor-faults",
        "page_faults_maj" => "major-faults",
        "cache_ll" => "LLC",
        _ if masks.is_empty() => event,
        _ => event.trim_start_matches("cache_"),
    };
    let event = [&[&event.replace('_', "-")[..]], &masks[..]].concat().join("-");
    // `branch-misses` also reads as a cache event, and is the hardware event to perf.
    let listed = listed_name(&event).filter(|_| event != "branch-misses");
    Some([&[&listed.unwrap_or(event)[..]], &suffixes[..]].concat().join(":"))
}

impl Table {
    /// The event that libpfm4 calls `name`, which is the whole of `text` or what a preset in it stands for.
    pub(super) fn libpfm4_event(&self, text: &str, name: &str) -> Attempt<Option<Borrowed>> {
        let name = match name.trim().split_once("::") {
            Some((pmu, name)) => self.check_pmu(pmu).map(|()| name)?,
            None => name.trim(),
        };
        let mut parts = name.split([':', '.']).map(str::trim);
        let event = parts.next().unwrap_or_default();
        let is_mask = |mask: &&str| self.libpfm4_name(&format!("{event}:{mask}")).is_some();
        let (masks, mut suffixes): (Vec<_>, Vec<_>) =
            parts.partition(|part| is_mask(part) || part.starts_with("0x"));
        let threshold = suffixes.extract_if(.., |it| it.starts_with("fe_thres=")).last();
        let definition = match masks[..] {
            [] => self.libpfm4_name(event),
            [mask] if is_mask(&mask) => self.libpfm4_name(&format!("{event}:{mask}")),
            [mask] => self.with_unit_mask(event, mask),
            _ => Some(self.combined(text, event, &masks)?),
        };
        // With no unit mask, what follows may be a misspelt one, or the rest of a misspelt name of the vendor's.
        let is_suffix = |part: &&str| syntax::parse_modifiers(text, "", &[part], false).is_ok();
        let is_whole = match (masks.is_empty(), name.contains('.')) {
            (false, false) => true,
            (true, true) => false,
            _ => suffixes.iter().all(is_suffix),
        };
        let Some(mut definition) = definition.filter(|_| is_whole) else {
            let words =
                name.split(':').enumerate().take_while(|(index, word)| *index == 0 || !is_suffix(word));
            let words = Vec::from_iter(words.map(|(_, word)| word));
            return Err(self.not_borrowed(&words.join(":"), &words.join(".")));
        };
        if let Some(given) = threshold {
            let threshold = number(&given["fe_thres=".len()..]).filter(|&it| it << 8 & !THRESHOLD == 0);
            let value = definition.msr_value.0.first_mut().filter(|value| **value & THRESHOLD != 0);
            let Some((threshold, value)) = threshold.zip(value) else {
                let cause = format!("in the event `{text}`, `{given}` is no threshold of a front-end event");
                return Err(Error::invalid(cause)
                    .with_cure("a number up to 4095, after FRONTEND_RETIRED")
                    .into());
            };
            *value = *value & !THRESHOLD | threshold << 8;
        }
        let dotted = [&[event], &masks[..]].concat().join(".");
        let own = self.code_of(&definition).config;
        let borrowed = self.borrow(text, definition, &suffixes, threshold.is_none().then_some(&dotted))?;
        let modified = borrowed.spec.modify(own);
        if own & CMASK != 0 && (modified ^ own) & CMASK != 0 {
            let cause =
                format!("`{text}` has a counter mask of its own, which perf replaces and libpfm4 adds to");
            return Err(Error::invalid(cause).with_cure(format!("r{modified:x}, which replaces it")).into());
        }
        Ok(Some(borrowed))
    }

    /// The event `EVENT` or `EVENT:UMASK`.
    pub(super) fn libpfm4_name(&self, name: &str) -> Option<Definition> {
        let everywhere = EVERYWHERE.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        self.listed(&LIBPFM4, name)
            .or_else(|| self.own(&[&name.replace(':', ".")]))
            .or_else(|| self.own(&[everywhere?.1]))
    }

    /// Whether libpfm4 has an event called `event` here, with or without unit masks.
    pub(in crate::events::tables) fn has_libpfm4_event(&self, event: &str) -> bool {
        self.libpfm4_name(event).is_some() || self.any_unit_mask(event).is_some()
    }

    fn any_unit_mask(&self, event: &str) -> Option<Definition> {
        let is_its =
            |name: &&str| name.split_once([':', '.']).is_some_and(|it| it.0.eq_ignore_ascii_case(event));
        let names = LIBPFM4.entries(Some(self.base)).map(|(name, _)| name).chain(self.events.names());
        names.filter(is_its).filter_map(|name| self.libpfm4_name(name)).find(|it| it.config(0).is_some())
    }

    /// `EVENT:0x41`.
    fn with_unit_mask(&self, event: &str, mask: &str) -> Option<Definition> {
        let code =
            self.any_unit_mask(event).or_else(|| self.libpfm4_name(event))?.config(0)? & (0xff | HIGH_EVENT);
        let mask = number(mask).filter(|&mask| mask <= 0xff)?;
        Some(self.event_with(Encoding { config: code | mask << 8, extra: None }))
    }

    /// An event with several unit masks. Each sets its own bits, and a field for which none is given has the default
    /// that goes with the last one. The list has each field, and then the unit masks that combine in it.
    fn combined(&self, text: &str, event: &str, masks: &[&str]) -> Attempt<Definition> {
        let hex = |digits: &str| u64::from_str_radix(digits, 16).ok();
        let fields = LIBPFM4.get(self.base, &format!("{event}:+")).unwrap_or_default().split(" | ");
        let fields = Vec::from_iter(fields.filter_map(|field| field.split_once(' ')));
        let place = |mask: &&str| {
            let alone = self.code_of(&self.libpfm4_name(&format!("{event}:{mask}"))?);
            let words =
                fields.iter().enumerate().flat_map(|(at, it)| it.1.split(' ').map(move |word| (at, word)));
            let mut words = words.map(|(at, word)| (at, word.split_once('=').unwrap_or((word, "0"))));
            let (field, (_, own)) = words.find(|(_, (name, _))| name.eq_ignore_ascii_case(mask))?;
            Some((field, alone.config, alone.extra, hex(own)?))
        };
        let Some(given) = masks.iter().map(place).collect::<Option<Vec<_>>>() else {
            let cause = format!("in the event `{text}`, libpfm4 is not known to combine these unit masks");
            return Err(Error::invalid(cause)
                .with_cure("one event for each, or cpu/event=N,umask=N/")
                .into());
        };
        let missing = fields.iter().enumerate().filter(|(at, _)| given.iter().all(|it| it.0 != *at));
        let missing = missing.filter_map(|(_, (bits, _))| hex(bits)).fold(0, |all, bits| all | bits);
        let (config, own) = given.iter().fold((0, 0), |(config, own), it| (config | it.1, own | it.3));
        let extra = given.iter().max().and_then(|last| last.2).map(|defaults| own | defaults & missing);
        Ok(self.event_with(Encoding { config, extra }))
    }

    fn check_pmu(&self, pmu: &str) -> Attempt<()> {
        let is_architectural =
            pmu.eq_ignore_ascii_case("ix86arch") && self.processor.identity.vendor == Vendor::Intel;
        if is_architectural || LIBPFM4.get(self.base, &format!("{pmu}::")).is_some() {
            return Ok(());
        }
        let cause = format!("`{pmu}` is not libpfm4's name for this core");
        Err(Unresolved::Absent(reason::uncountable(cause).with_cure(format!("the event without `{pmu}::`"))))
    }
}
