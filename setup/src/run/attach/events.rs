//! Opening the events on threads or CPUs that cannot be rerun, so that all events are counted at once.

use rawpmc_linux::counters::{Attached, Targets};
use rawpmc_linux::options::Options;
use rawpmc_linux::perf::{Choice, core_groups};
use rawpmc_model::{Error, ErrorKind, Software};

use crate::run::passes::left_out;
use crate::run::perf::as_group;
use crate::timeline::Durations;

/// Events that were named take turns if they do not fit together. Default events that do not fit are left out.
pub(super) fn open(
    wanted: &Options,
    with_software: bool,
    targets: &Targets,
) -> Result<(Attached, Durations), Error> {
    let mut choice = Choice::new(wanted, &targets.cpus()?).map_err(|it| suit_cure(it, wanted, targets))?;
    if !wanted.names_events() {
        choice = fitting(choice);
    }
    let open = |mut choice: Choice| {
        if with_software {
            add_software(&mut choice, targets);
        }
        let durations = Durations::take_from(&mut choice.selection);
        Ok::<_, Error>((Attached::open(&choice, targets)?, durations))
    };
    match open(choice) {
        // The fixed events join any request. Without the right to count them, software events may still be had.
        Err(refusal) if refusal.kind() == ErrorKind::Unavailable => {
            open(Choice::without_counters(wanted, &refusal)?)
        }
        outcome => outcome,
    }
}

/// Events may suit only one kind of core of a hybrid. `taskset` cannot choose among the CPUs that are watched.
fn suit_cure(error: Error, wanted: &Options, targets: &Targets) -> Error {
    let Targets::Cpus(cpus, _) = targets else { return error };
    let mut kinds =
        core_groups().into_iter().filter(|kind| kind.has_any_of(cpus)).filter_map(|kind| kind.cpus);
    match kinds.find(|kind| Choice::new(wanted, kind).is_ok()) {
        Some(kind) => error.with_cure(format_args!("one kind of core at a time: -C {kind}")),
        None => error,
    }
}

fn fitting(all: Choice) -> Choice {
    let Some(mut choice) = Some(&all).filter(|all| all.has_hardware()).and_then(as_group) else { return all };
    choice
        .selection
        .absent
        .extend(left_out(&all.selection.events, |event| choice.selection.events.contains(event)));
    choice
}

fn add_software(choice: &mut Choice, targets: &Targets) {
    // The task clock of a whole CPU runs while that is idle too, so it would pass for a CPU that is always busy.
    let is_of_use = |event: &Software| *event != Software::TaskClock || !targets.include_idle_time();
    let events = &mut choice.selection.events;
    events.retain(|event| event.is_hardware());
    events.extend(Software::ALL.into_iter().filter(is_of_use).map(Software::event));
}
