//! Places a selection: what was asked for first, then the default events that still fit.

use super::solver::{FreeCounters, solve};
use super::{Assignment, Plan};
use crate::error::{Error, Result};
use crate::event::{Absent, Counter};
use crate::events::format::ANY_THREAD;
use crate::events::values::CounterSet;
use crate::events::{Needs, Table, Wanted};
use crate::reason::Code;
use crate::record::MOST_COUNTERS;

pub(super) fn place(table: &Table, mut wanted: Wanted, free: &FreeCounters) -> Result<Plan> {
    let all = 0..wanted.needs.len();
    let mut kept: Vec<_> = all.clone().filter(|event| !wanted.implied.contains(event)).collect();
    if !fits(&wanted, &kept, free) {
        let cure = match wanted.metrics.last() {
            None => "fewer events",
            Some(metric) if metric.group.is_some() => "a smaller group",
            Some(_) => "fewer or smaller metrics",
        };
        let cure = format!("{cure}, or `rawpmc run`, which counts them in several passes");
        return Err(collision(table, &wanted, &kept, free).with_cure(cure));
    }
    add_those_that_fit(&wanted, &mut kept, &wanted.implied, free);
    let mut assignments = assign(&wanted, &kept, free).expect("these events were found to fit");
    for assignment in &mut assignments {
        assignment.event = kept.partition_point(|&event| event < assignment.event);
    }
    let selection = &mut wanted.selection;
    for (index, event) in all.zip(std::mem::take(&mut selection.events)) {
        if kept.contains(&index) {
            selection.events.push(event);
        } else {
            let reason = "other events need its counter";
            selection.notes.push(format!("{} is not counted: {reason}", event.name));
            selection.absent.push(Absent::new(&event.name, Code::NoCounter.because(reason)));
        }
    }
    Ok(Plan { table: table.name().into(), selection: wanted.selection, assignments })
}

/// Adds to `events`, which end up sorted, each of `optional` that fits.
pub(super) fn add_those_that_fit(
    wanted: &Wanted,
    events: &mut Vec<usize>,
    optional: &[usize],
    free: &FreeCounters,
) {
    for &event in optional {
        if !events.contains(&event) && fits(wanted, &[events.as_slice(), &[event]].concat(), free) {
            events.push(event);
        }
    }
    events.sort_unstable();
}

pub(super) fn fits(wanted: &Wanted, events: &[usize], free: &FreeCounters) -> bool {
    assign(wanted, events, free).is_some()
}

/// The needs of `events`, with those that can share a counter joined. The second list pairs each hardware
/// event with its index in the first.
pub(super) fn distinct(wanted: &Wanted, events: &[usize]) -> (Vec<Needs>, Vec<(usize, usize)>) {
    let (mut counted, mut rings, mut readers) = (Vec::<Needs>::new(), Vec::new(), Vec::new());
    for (event, needs) in events.iter().filter_map(|&event| Some((event, wanted.needs[event].as_ref()?))) {
        let ring = wanted.selection.events[event].ring;
        let can_share = |(other, other_ring): (&Needs, _)| {
            (other.fixed, &other.choices, other_ring) == (needs.fixed, &needs.choices, &ring)
                && (needs.fixed.is_some() || other.general & needs.general != 0)
        };
        let shared = counted.iter().zip(&rings).position(can_share);
        let index = shared.unwrap_or_else(|| {
            counted.push(needs.clone());
            rings.push(ring);
            counted.len() - 1
        });
        counted[index].general &= needs.general;
        counted[index].alone |= needs.alone;
        readers.push((event, index));
    }
    (counted, readers)
}

fn assign(wanted: &Wanted, events: &[usize], free: &FreeCounters) -> Option<Vec<Assignment>> {
    if events.iter().filter(|&&event| wanted.needs[event].is_some()).count() > MOST_COUNTERS {
        return None;
    }
    let (counted, readers) = distinct(wanted, events);
    let solution = solve(&counted, free)?;
    let assignment = |(event, index): (usize, usize)| {
        let (counter, choice) = solution[index];
        let is_general = matches!(counter, Counter::General(_));
        Assignment {
            event,
            counter,
            config: is_general.then_some(choice.config),
            extra: choice.extra,
            fixed_any_thread: !is_general && choice.config & ANY_THREAD != 0,
            merged: counted[index].merged,
            leaks: counted[index].leaks,
        }
    };
    Some(readers.into_iter().map(assignment).collect())
}

/// An error that names a smallest subset of `events` that does not fit.
pub(super) fn collision(table: &Table, wanted: &Wanted, events: &[usize], free: &FreeCounters) -> Error {
    let enough = (1..events.len()).find(|&count| !fits(wanted, &events[..count], free));
    let mut colliding = events[..enough.unwrap_or(events.len())].to_vec();
    for event in colliding.clone() {
        let others: Vec<_> = colliding.iter().copied().filter(|&other| other != event).collect();
        if !fits(wanted, &others, free) {
            colliding = others;
        }
    }
    let names: Vec<_> = colliding.iter().map(|&event| wanted.selection.events[event].name.as_str()).collect();
    let (counted, _) = distinct(wanted, &colliding);
    let why = if names.len() > MOST_COUNTERS {
        format!("a set-up holds at most {MOST_COUNTERS} names")
    } else {
        scarce_resource(&counted, free) + &lost_counters(table, &counted, free)
    };
    let start = if names.len() == 1 { "no counter is left for" } else { "too many events for one pass:" };
    Error::unavailable(format!("{start} {} on {}: {why}", names.join(", "), table.name()))
}

fn scarce_resource(events: &[Needs], free: &FreeCounters) -> String {
    let unfiltered = |needs: &Needs| Needs { choices: vec![needs.choices[0]], ..needs.clone() };
    let mut without_registers: Vec<_> = events.iter().map(unfiltered).collect();
    without_registers.iter_mut().for_each(|needs| needs.choices[0].extra = None);
    if solve(&without_registers, free).is_some() {
        let extras = events.iter().flat_map(|needs| &needs.choices).filter_map(|choice| choice.extra);
        let mut registers: Vec<_> = extras.map(|(msr, _)| format!("{msr:#x}")).collect();
        registers.sort();
        registers.dedup();
        return format!(
            "each needs its own value in a second register, and there is only {}",
            registers.join(" and ")
        );
    }
    if events.len() > 1 && events.iter().any(|needs| needs.alone) {
        return "one of them must have the general counters to itself".into();
    }
    let general = events.iter().fold(0, |mask, needs| mask | needs.general & free.general);
    let fixed =
        events.iter().filter_map(|needs| free.fixed_for(needs)).fold(0, |mask, index| mask | 1 << index);
    let counters = CounterSet(fixed).indices().map(Counter::Fixed);
    let counters = counters.chain(CounterSet(general).indices().map(Counter::General));
    let counters: Vec<_> = counters.map(|counter| counter.to_string()).collect();
    let pairs = if events.iter().any(|needs| needs.merged) { ", and a merged event takes two" } else { "" };
    match counters.as_slice() {
        [] => "the counters that can count it are not free".into(),
        _ => format!("only {} can count them{pairs}", counters.join(", ")),
    }
}

fn lost_counters(table: &Table, events: &[Needs], free: &FreeCounters) -> String {
    let allowed = events.iter().fold(0, |mask, needs| mask | needs.general);
    if table.pmu().is_some_and(|pmu| pmu.tsx_clobbers_counter_3) && allowed & 1 << 3 != 0 {
        " (TSX overwrites gp3 on this processor)".into()
    } else if free.sibling != 0 {
        " (events 0xd0 to 0xd3 leak between SMT siblings, so the two cannot use the same counter)".into()
    } else {
        String::new()
    }
}
