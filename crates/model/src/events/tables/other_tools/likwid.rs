//! LIKWID's `EVENT_UMASK:COUNTER[:OPTION]...`, and the names of its groups.

use super::lists::LIKWID;
use super::{Attempt, Borrowed};
use crate::error::Error;
use crate::event::Encoding;
use crate::events::reason;
use crate::events::tables::bits::selector;
use crate::events::tables::format::Definition;
use crate::events::tables::table::Table;
use crate::events::tables::unknown::Unresolved;
use crate::events::tables::values::{Numbers, number};

/// The names that hold on processors which are newer than the list too, each with the table's name.
const EVERYWHERE: [(&str, &str); 7] = [
    ("INSTR_RETIRED_ANY", "instructions"),
    ("CPU_CLK_UNHALTED_CORE", "cycles"),
    ("CPU_CLK_UNHALTED_REF", "ref-cycles"),
    ("RETIRED_INSTRUCTIONS", "instructions"),
    ("CPU_CLOCKS_UNHALTED", "cycles"),
    ("RETIRED_BRANCH_INSTR", "branches"),
    ("RETIRED_MISP_BRANCH_INSTR", "branch-misses"),
];

/// The options that take a number.
const WITH_NUMBERS: [&str; 5] = ["threshold", "match0", "match1", "config", "umask"];

/// How the names of the counters that are not a core's begin, and what counts the same here.
const OTHER_COUNTERS: [(&[&str], &str); 6] = [
    (&["PWR"], "--energy, or power/energy-pkg/ and the like"),
    (&["MBOX", "DFC", "MDEV"], "-g memory"),
    (&["TMA"], "-g topdown"),
    (&["APERF", "MPERF", "PPERF"], "msr/aperf/, msr/mperf/ or msr/pperf/"),
    (&["TMP", "VTG"], "`sensors`, since rawpmc reads no temperature or voltage"),
    (
        &[
            "CPMC", "UPMC", "BBOX", "CBOX", "IBOX", "PBOX", "QBOX", "RBOX", "SBOX", "UBOX", "WBOX", "EDBOX",
            "EUBOX",
        ],
        "the vendor's name, which `rawpmc list --uncore` shows",
    ),
];

/// LIKWID's groups, each with ours that has those figures. `BRANCH`, `CACHE` and `TLB` have our names already.
const GROUPS: [(&[&str], &str); 7] = [
    (&["FLOPS_DP", "FLOPS_SP", "FLOPS_AVX", "MEM_DP", "MEM_SP"], "flops"),
    (&["L2", "L3"], "traffic"),
    (&["L2CACHE", "L3CACHE", "CACHES"], "cache"),
    (&["TLB_DATA", "TLB_INSTR"], "tlb"),
    (&["TMA"], "topdown"),
    (&["CLOCK", "CPI"], "ipc"),
    (&["PORT_USAGE"], "ports"),
];

/// The groups that count the traffic of DRAM.
const MEMORY_GROUPS: [&str; 6] = ["MEM", "MEM1", "MEM2", "MEM_FREERUN", "MEM_DP", "MEM_SP"];

/// The others, each with what comes nearest.
const OTHER_GROUPS: [(&[&str], &str); 7] = [
    (&["ENERGY"], "--energy"),
    (&["DATA"], "-e l1d-loads,l1d-stores"),
    (&["ICACHE"], "-e l1i-misses"),
    (&["CYCLE_ACTIVITY", "CYCLE_STALLS", "DIVIDE", "RECOVERY", "FALSE_SHARE"], "rawpmc explain"),
    (&["UOPS", "UOPS_EXEC", "UOPS_ISSUE", "UOPS_RETIRE"], "-e uops-issued,uops"),
    (&["NUMA"], "rawpmc list remote"),
    (&["QPI", "UPI", "CBOX", "SBOX", "HA", "UNCORECLOCK", "PMM"], "rawpmc list --uncore"),
];

fn find(table: &[(&[&str], &'static str)], name: &str) -> Option<&'static str> {
    table
        .iter()
        .find(|(names, _)| names.iter().any(|it| it.eq_ignore_ascii_case(name)))
        .map(|&(_, ours)| ours)
}

/// Our group of core events for LIKWID's group `name`.
pub(crate) fn core_group(name: &str) -> Option<&'static str> {
    find(&GROUPS, name)
}

/// Whether LIKWID's group `name` has the figures of our group `memory`.
pub(crate) fn has_memory(name: &str) -> bool {
    MEMORY_GROUPS.iter().any(|group| group.eq_ignore_ascii_case(name))
}

/// What comes nearest to a group of LIKWID's that has no counterpart.
pub(crate) fn nearest_to_group(name: &str) -> Option<&'static str> {
    find(&OTHER_GROUPS, name)
}

fn is_core_counter(counter: &str) -> bool {
    let kind = counter.trim_end_matches(|it: char| it.is_ascii_digit());
    kind != counter && ["PMC", "FIXC"].iter().any(|it| it.eq_ignore_ascii_case(kind))
}

fn other_counter(counter: &str) -> Option<&'static str> {
    let is_kind = |kind: &&str| {
        let rest = counter.strip_prefix(kind);
        rest.is_some_and(|it| {
            it.is_empty() || it.starts_with("FIX") || it.starts_with(|it: char| it.is_ascii_digit())
        })
    };
    OTHER_COUNTERS.iter().find(|(kinds, _)| kinds.iter().any(is_kind)).map(|&(_, cure)| cure)
}

/// Whether `word` is the name of a counter of LIKWID's.
pub(super) fn is_counter(word: &str) -> bool {
    is_core_counter(word) || other_counter(word).is_some()
}

/// What to use in place of `event` on `counter`, unless a core's counters count that.
pub fn in_place_of(event: &str, counter: &str) -> Option<&'static str> {
    match &event.to_ascii_uppercase()[..] {
        "ACTUAL_CPU_CLOCK" | "APERF" => Some("msr/aperf/"),
        "MAX_CPU_CLOCK" | "MPERF" => Some("msr/mperf/"),
        _ if is_core_counter(counter) => None,
        _ => other_counter(&counter.to_ascii_uppercase()).or(Some("rawpmc list --uncore")),
    }
}

impl Table {
    /// The event `name`. The planner chooses its counter, so that of `text` says only what kind of event it is.
    pub(super) fn likwid_event(
        &self,
        text: &str,
        name: &str,
        counter: &str,
        options: &[&str],
    ) -> Attempt<Borrowed> {
        if let Some(cure) = in_place_of(name, counter) {
            let cause = "of LIKWID's names, only those of a core's counters are read";
            return Err(Unresolved::Absent(reason::uncountable(cause).with_cure(cure)));
        }
        self.pmu().ok_or_else(|| Unresolved::Absent(reason::no_pmu()))?;
        // LIKWID reads every number as hex.
        let in_hex = |option: &&str| match option.to_ascii_lowercase().split_once('=') {
            Some((key, value)) if WITH_NUMBERS.contains(&key) => {
                format!("{key}=0x{}", value.trim_start_matches("0x"))
            }
            _ => (*option).to_owned(),
        };
        let mut options = Vec::from_iter(options.iter().map(in_hex));
        let mut take = |key: &str| {
            let given = options.extract_if(.., |option| option.starts_with(key)).last()?;
            number(&given[key.len()..]).or_else(|| {
                options.push(given);
                None
            })
        };
        let definition = match name.eq_ignore_ascii_case("GENERIC_EVENT") {
            true => take("config=")
                .filter(|&event| event <= 0xfff)
                .map(|event| self.event_with(Encoding { config: selector(event, 0), extra: None })),
            false => self.likwid_name(name),
        };
        let mut definition = definition.ok_or_else(|| self.not_borrowed(name, name))?;
        if name.to_ascii_uppercase().starts_with("OFFCORE_RESPONSE") && definition.msr_value.0.is_empty() {
            let (request, response) = (take("match0=").unwrap_or(0), take("match1=").unwrap_or(0));
            let value = response.checked_mul(1 << 16).map(|response| request & 0x8fff | response);
            let value = value.filter(|&value| value != 0).ok_or_else(|| {
                Error::invalid(format!("`{text}` selects no request")).with_cure("add :MATCH0=N:MATCH1=N")
            })?;
            definition.msr_value = Numbers(vec![value]);
        }
        let options = Vec::from_iter(options.iter().map(String::as_str));
        self.borrow(text, definition, &options, self.with_underscores(name).next())
    }

    /// The event that LIKWID calls `name`.
    pub(super) fn likwid_name(&self, name: &str) -> Option<Definition> {
        let everywhere = EVERYWHERE.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        let vendors = || {
            let mut alike = self.with_underscores(name).filter_map(|name| self.own(&[name]));
            let first = alike.next()?;
            alike.all(|other| self.code_of(&other) == self.code_of(&first)).then_some(first)
        };
        self.listed(&LIKWID, name).or_else(|| self.own(&[everywhere?.1])).or_else(vendors)
    }

    /// The vendor's names that are `name` once their dots are underscores.
    fn with_underscores(&self, name: &str) -> impl Iterator<Item = &str> {
        let is_it =
            move |own: &&str| own.len() == name.len() && own.replace('.', "_").eq_ignore_ascii_case(name);
        self.events.names().filter(is_it)
    }
}
