//! Explaining counts that `perf stat` recorded elsewhere, and the command line that records them.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};

use super::nodes::{DEEPEST_LEVEL, Nodes};
use super::perf_stat::{self, Count, Section};
use super::schedule::Schedule;
use crate::error::{Error, Result};
use crate::event::{Absent, Counter, Origin, Request, Ring};
use crate::events::{VendorMetric, syntax};
use crate::names::{INSTRUCTIONS, TIME, TOTAL, TSC};
use crate::plan::{Core, plan_with};
use crate::processor::{CoreKind, Processor};
use crate::reason::{Code, Reason};
use crate::report::combine::{Combine, Part, combine};
use crate::report::{Backend, CLOCKS, Region, Report, Value, Verdict};

const RECORD_AGAIN: &str = "record with the line that `rawpmc explain --print-events` gives, and with the same --model, --smt and --level";

/// perf moves all events of this fixed counter into one group, which then never counts. So the line has [`GENERAL_SLOTS`].
const SLOTS_COUNTER: u8 = 3;
const SLOTS: &str = "TOPDOWN.SLOTS";
/// The same slots, on a general counter.
const GENERAL_SLOTS: &str = "TOPDOWN.SLOTS_P";

/// The `perf stat` command that records the tree down to `level`, with a group of events for each pass.
pub fn perf_stat_line(processor: &Processor, request: &Request, level: Option<u8>) -> Result<String> {
    // The other machine may run the NMI watchdog, and perf never counts a group that lacks a counter.
    let has_fixed = processor.pmu.as_ref().is_some_and(|pmu| pmu.fixed != 0);
    let taken = vec![if has_fixed { Counter::Fixed(1) } else { Counter::General(0) }];
    let mut core = Core { processor: processor.clone(), taken };
    core.processor.pmu.iter_mut().for_each(|pmu| pmu.fixed &= !(1 << SLOTS_COUNTER));
    let mut schedule = Schedule::new(&core, request, Some(level.unwrap_or(DEEPEST_LEVEL)))?;
    let passes = schedule.next_round(&[])?;

    let nodes = schedule.nodes();
    let mut lists = Vec::new();
    for pass in &passes {
        // perf gives every member of a group a counter, even if another member counts the same.
        let events = plan_with(&nodes.table, pass, &core.taken)?.selection.events;
        let distinct = IndexMap::<_, _>::from_iter(events.iter().map(|it| ((it.source, it.ring), it)));
        // Without fixed counters no formula needs reference cycles, and only a recent perf has them there.
        let spelt = distinct.values().filter(|it| has_fixed || it.name != CLOCKS[2][0]).map(|event| {
            let name = if event.name == SLOTS { GENERAL_SLOTS } else { &event.name };
            perfs_spelling(name, event.ring, processor.identity.kind)
        });
        lists.push(format!("{{{}}}", Vec::from_iter(spelt).join(",")));
    }
    let mut report = Report::new(Backend::Perf, request.ring);
    schedule.describe(&mut report)?;
    for (name, perfs) in [(TIME, "duration_time"), (TSC, "msr/tsc/")] {
        let is_needed =
            report.formulas.iter().any(|formula| formula.expression.names().any(|own| own == name));
        lists.extend(is_needed.then(|| perfs.to_owned()));
    }
    Ok(format!("perf stat -o counts.txt -e '{}' --", lists.join(",")))
}

/// Splits perf's spelling of an event into its body and its modifiers: `cycles:u`, `cpu/cycles/u` or `cpu/cycles:u/`.
fn without_modifiers(event: &str) -> (String, &str) {
    let are_modifiers = |text: &str| text.chars().all(|letter| "ukhIGHpPSDWeb".contains(letter));
    let in_slashes = event.strip_suffix('/').and_then(|rest| rest.rsplit_once(':'));
    match (in_slashes, event.rsplit_once('/'), event.rsplit_once(':')) {
        (Some((body, modifiers)), ..) if are_modifiers(modifiers) => (format!("{body}/"), modifiers),
        (_, Some((body, modifiers)), _) => (format!("{body}/"), modifiers.trim_start_matches(':')),
        (_, _, Some((body, modifiers))) if are_modifiers(modifiers) => (body.into(), modifiers),
        _ => (event.into(), ""),
    }
}

fn ring_of(modifiers: &str) -> Ring {
    match (modifiers.contains('u'), modifiers.contains('k')) {
        (true, false) => Ring::User,
        (false, true) => Ring::Kernel,
        _ => Ring::All,
    }
}

/// `event` with its ring, and on a hybrid with the PMU of its kind of core.
fn perfs_spelling(event: &str, ring: Ring, kind: Option<CoreKind>) -> String {
    let (body, _) = without_modifiers(event);
    let terms = body.split('/').nth(1);
    let modifier = if ring == Ring::All {
        ""
    } else if ring.counts_user() {
        "u"
    } else {
        "k"
    };
    match (kind, terms) {
        (None, None) if modifier.is_empty() => body,
        (None, None) => format!("{body}:{modifier}"),
        (None, Some(terms)) => format!("cpu/{terms}/{modifier}"),
        (Some(CoreKind::Core), _) => format!("cpu_core/{}/{modifier}", terms.unwrap_or(&body)),
        (Some(CoreKind::Atom), _) => format!("cpu_atom/{}/{modifier}", terms.unwrap_or(&body)),
        (Some(CoreKind::LowPower), _) => format!("cpu_lowpower/{}/{modifier}", terms.unwrap_or(&body)),
    }
}

/// What a line of the file counts. Two spellings of one event have the same key.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Event(Origin, Ring),
    /// The time, the TSC, or one of perf's `topdown-*` counts, which the metric set has as metrics.
    Named(String),
}

fn key_in_file(nodes: &Nodes, kind: Option<CoreKind>, event: &str) -> Option<Key> {
    let (body, modifiers) = without_modifiers(event);
    match &body[..] {
        TIME | "duration_time" => return Some(Key::Named(TIME.into())),
        "msr/tsc/" => return Some(Key::Named(TSC.into())),
        _ => {}
    }
    let spec = syntax::parse(&body)
        .ok()
        .filter(|spec| spec.kind.is_none() || spec.kind == kind.or(Some(CoreKind::Core)))?;
    let is_slots = spec.name.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(GENERAL_SLOTS));
    if let Some(metric) = spec.name.and_then(|name| nodes.set.get(&name)).filter(|it| it.level.is_none()) {
        return Some(Key::Named(metric.name.clone()));
    }
    let event = nodes.table.resolve(if is_slots { SLOTS } else { &body }, ring_of(modifiers)).ok()?.event;
    event.is_hardware().then_some(Key::Event(event.source, event.ring))
}

/// The tree of the output of `perf stat` in `text`, for a machine with `processor`. The ring is the file's own.
///
/// It is an error if the counts do not give level 1. A deeper node that lacks a count is absent.
pub fn read_counts(
    text: &str,
    processor: &Processor,
    request: &Request,
    level: Option<u8>,
) -> Result<Report> {
    let nodes = Nodes::of(processor, request)?;
    let sections = perf_stat::parse(text);
    let keyed = |section| keyed_counts(&nodes, processor.identity.kind, section);
    let counts = Vec::from_iter(sections.iter().map(keyed));
    let keys = || counts.iter().flatten().map(|(key, _)| key);
    let rings = || keys().filter_map(|key| if let Key::Event(_, ring) = key { Some(*ring) } else { None });
    // A few formulas name events of one ring, so the ring of the file is that of most events.
    let ring =
        [Ring::Kernel, Ring::All, Ring::User].into_iter().filter(|ring| rings().any(|own| own == *ring));
    let ring = ring.max_by_key(|&ring| rings().filter(|&own| own == ring).count());
    let mut report = Report::new(Backend::Perf, ring.ok_or_else(|| nothing_counted(&sections, &nodes))?);
    report.command = sections.iter().find_map(|section| section.command.clone());

    let deepest = level.unwrap_or(DEEPEST_LEVEL);
    let needed = nodes
        .down_to(deepest)
        .flat_map(|node| [node].into_iter().chain(nodes.threshold_needs(node, deepest)));
    let names = IndexSet::from_iter(needed.map(|metric: &VendorMetric| metric.name.clone()));
    let is_counted = |name: &str| keys().any(|key| *key == Key::Named(name.into()));
    // The formulas say which events to look for, so the report is described before it has counts.
    report.regions.push(Region::default());
    nodes.describe(&names, &is_counted, level.is_some(), &mut report)?;
    let uncountable = report.regions.remove(0).unavailable;

    let operands = report.formulas.iter().flat_map(|formula| formula.expression.names());
    let mut names_of: HashMap<Key, IndexSet<&str>> = HashMap::new();
    for name in [INSTRUCTIONS, CLOCKS[0][0], CLOCKS[2][0], TIME].into_iter().chain(operands) {
        let event = nodes.table.resolve(name, report.ring).ok().filter(|_| !is_counted(name));
        let key = event.map_or(Key::Named(name.into()), |it| Key::Event(it.event.source, it.event.ring));
        names_of.entry(key).or_default().insert(name);
    }
    let passes = Vec::from_iter(counts.iter().flat_map(|section| passes_of(section, &names_of)));
    let parts = Vec::from_iter(passes.iter().map(|pass| Part::new("a group", pass)));
    let mut total = combine(&parts, Combine::Passes(parts.len()))?;
    total.unavailable = uncountable;
    report.regions.push(total);
    explain_gaps(&mut report, &sections)?;
    Ok(report)
}

/// The counts of `section` that this core can have, and that perf did count.
fn keyed_counts<'a>(nodes: &Nodes, kind: Option<CoreKind>, section: &'a Section) -> Vec<(Key, &'a Count)> {
    let counted = section.counts.iter().filter(|count| count.value.is_some());
    let keyed = counted.filter_map(|count| Some((key_in_file(nodes, kind, &count.event)?, count)));
    // Some versions of perf print 0 for `duration_time`.
    keyed.filter(|(key, count)| *key != Key::Named(TIME.into()) || count.value != Some(0.0)).collect()
}

fn nothing_counted(sections: &[Section], nodes: &Nodes) -> Error {
    match sections {
        [] => Error::invalid("it has no counts in a form that `perf stat` prints")
            .with_cure("`perf stat -o FILE`, plain or with -x or -j, and without --metric-only"),
        _ => Error::invalid(format!("perf counted no event of {} in it", nodes.table.name()))
            .with_cure(RECORD_AGAIN),
    }
}

/// One region for each group of events. perf does not print its groups, but an event that comes again is in a new one.
#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "a rounded count")]
fn passes_of(section: &[(Key, &Count)], names_of: &HashMap<Key, IndexSet<&str>>) -> Vec<Region> {
    let mut groups = vec![Vec::<Value>::new()];
    for (key, count) in section {
        let Some(names) = names_of.get(key) else { continue };
        if groups.last().is_some_and(|group| group.iter().any(|value| names.contains(&value.name[..]))) {
            if *key == Key::Named(TIME.into()) {
                continue;
            }
            groups.push(Vec::new());
        }
        let total = count.value.unwrap_or_default().round() as u64;
        let value =
            |name: &&str| Value { estimated: count.estimated, ..Value::single(name, name, total, total) };
        groups.last_mut().into_iter().for_each(|group| group.extend(names.iter().map(value)));
    }
    let region = |values: &Vec<Value>| {
        let mut region = Region { values: values.clone(), ..Region::single(TOTAL, Verdict::Clean, None) };
        if region.values.iter().any(|value| value.estimated) {
            let reason =
                Code::Multiplexed.because("perf multiplexed the events, so their counts are estimates");
            region.downgrade(Verdict::Unchecked, &reason);
        }
        for clock in groups.iter().flat_map(|other| clocks_for(values, other)) {
            if region.value(&clock.name).is_none() {
                region.values.push(clock);
            }
        }
        region
    };
    groups.iter().map(region).collect()
}

/// The clocks of `other`, for a `group` that lacks them. perf has scaled every count to the whole execution, but by
/// time, and one group's turns may have had more work. A clock that both have shows how much more.
#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "a rounded count")]
fn clocks_for<'a>(group: &[Value], other: &'a [Value]) -> impl Iterator<Item = Value> + use<'a> {
    let length = |values: &[Value], name: &str| {
        Some(values.iter().find(|it| it.name == name && it.estimated && it.total > 0)?.total as f64)
    };
    let scale =
        CLOCKS.into_iter().flatten().find_map(|name| Some(length(group, name)? / length(other, name)?));
    other.iter().filter_map(move |value| {
        let is_of_core = CLOCKS.into_iter().flatten().any(|name| *name == value.name);
        match scale.filter(|_| is_of_core) {
            Some(scale) => {
                let total = (value.total as f64 * scale).round() as u64;
                Some(Value { estimated: true, ..Value::single(&value.name, &value.label, total, total) })
            }
            None => (is_of_core || [TIME, TSC].contains(&&*value.name)).then(|| value.clone()),
        }
    })
}

/// Replaces the formula of each metric that lacks a count by a reason that names the count. For level 1 that is an error.
fn explain_gaps(report: &mut Report, sections: &[Section]) -> Result<()> {
    let Report { formulas, regions, metric_tree, .. } = report;
    let total = &mut regions[0];
    let has_uncounted =
        sections.iter().flat_map(|section| &section.counts).any(|count| count.value.is_none());
    let lack = |names: IndexSet<&str>| -> Reason {
        let cause = format!("the file has no count of {}", Vec::from_iter(names).join(", "));
        let hint = if has_uncounted {
            "; where perf says <not counted>, a longer run or a lower --level"
        } else {
            ""
        };
        Code::InvalidInput.because(cause).with_cure(format_args!("{RECORD_AGAIN}{hint}"))
    };
    let (mut for_level_1, mut absent) = (IndexSet::new(), Vec::new());
    for formula in formulas.iter() {
        let lacking =
            IndexSet::from_iter(formula.expression.names().filter(|name| total.value(name).is_none()));
        if metric_tree.iter().any(|tree| tree.children(None).any(|(root, _)| root == formula.name)) {
            for_level_1.extend(lacking);
        } else if !lacking.is_empty() {
            absent.push(Absent::new(&formula.name, Reason { code: Code::NotMeasured, ..lack(lacking) }));
        }
    }
    if !for_level_1.is_empty() {
        return Err(lack(for_level_1).in_context("level 1 cannot be computed").into());
    }
    formulas.retain(|formula| Absent::find(&absent, &formula.name).is_none());
    total.unavailable.extend(absent);
    Ok(())
}
