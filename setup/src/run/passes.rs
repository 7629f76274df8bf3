//! Splitting the events into passes that fit every kind of core that the command may run on.

use rawpmc_model::events::BRANCH_EVENTS;
use rawpmc_model::names::answers_to;
use rawpmc_model::plan::{Core, passes_for_all, passes_spreading_formulas};
use rawpmc_model::{Absent, Code, Error, Event, Formula, Request, Selection};

/// On which kinds of core of a hybrid the command may run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kinds {
    /// All, if they count the events alike.
    Any,
    One,
}

/// The fewest passes for `request`. `whole` is what it stands for on all of `cores`, and gets a note
/// if a metric has to be put together from several passes.
pub(super) fn split(request: &Request, whole: &mut Selection, cores: &[Core]) -> Result<Vec<Request>, Error> {
    let passes = passes_spreading_formulas(cores, request, whole)?;
    let is_kept_whole = |formula: &Formula| {
        let counted = || formula.expression.names().filter(|name| whole.position(name).is_some());
        passes
            .iter()
            .any(|pass| counted().all(|name| pass.events.iter().any(|event| answers_to(event, name))))
    };
    if passes.len() > 1 && !whole.formulas.iter().all(is_kept_whole) {
        let note = "a metric needs more counters than are free, so its counts come from different passes";
        whole.notes.push(note.into());
    }
    Ok(passes)
}

/// One pass with the default events of `whole`, and with branches and their misses, if all that fits `cores`.
pub(super) fn with_branches(request: &Request, whole: &Selection, cores: &[Core]) -> Option<Request> {
    let names = whole.events.iter().map(|event| &event.name[..]).chain(BRANCH_EVENTS);
    let wider = Request { events: names.map(String::from).collect(), ..request.clone() };
    (passes_for_all(cores, &wider, &whole.absent).ok()?.len() == 1).then_some(wider)
}

/// The default events that found no counter in the one pass that they get.
pub(super) fn left_out(events: &[Event], is_counted: impl Fn(&Event) -> bool) -> Vec<Absent> {
    let reason = Code::NoCounter.because("other events need its counter").with_cure("name it with -e");
    let events = events.iter().filter(|event| event.is_hardware() && !is_counted(event));
    events.map(|event| Absent::new(&event.name, reason.clone())).collect()
}

#[cfg(test)]
mod tests {
    use rawpmc_model::Counter;
    use rawpmc_model::events::{processor_named, select};

    use super::*;

    fn core(model: &str, taken: &[Counter]) -> Core {
        Core { processor: processor_named(model, &[]).unwrap(), taken: taken.to_vec() }
    }

    fn passes_of(request: &Request, cores: &[Core]) -> (Vec<Request>, Selection) {
        let mut whole = select(Some(&cores[0].processor), request).unwrap();
        (split(request, &mut whole, cores).unwrap(), whole)
    }

    fn general_events(count: u32) -> Request {
        let events = (1..=count).map(|umask| format!("r{umask:02x}24")).collect();
        Request { events, with_fixed: true, ..Request::default() }
    }

    #[test]
    fn the_passes_are_the_fewest_that_the_free_counters_allow() {
        let cases = [
            (12, vec![core("skylake", &[Counter::Fixed(1)])], 3),
            (12, vec![core("amdzen4", &[])], 2),
            (12, vec![core("amdzen4", &[Counter::General(0)])], 3),
            (12, vec![core("alderlake/atom", &[])], 2),
            // The larger core counts event 0x24 on only four of its eight counters.
            (12, vec![core("alderlake/atom", &[]), core("alderlake/core", &[])], 3),
        ];
        for (events, cores, expected) in cases {
            assert_eq!(passes_of(&general_events(events), &cores).0.len(), expected, "{events} events");
        }
    }

    #[test]
    fn branches_join_the_default_events_only_where_two_counters_are_left() {
        let request = Request { with_fixed: true, ..Request::default() };
        for (model, fits) in
            [("skylake", false), ("amdzen3", true), ("amdzen4", false), ("alderlake/core", true)]
        {
            let cores = [core(model, &[])];
            assert_eq!(
                with_branches(&request, &passes_of(&request, &cores).1, &cores).is_some(),
                fits,
                "{model}"
            );
        }
    }

    #[test]
    fn a_metric_that_outgrows_the_free_counters_is_split_with_a_note() {
        let request = Request { groups: vec!["topdown".into()], with_fixed: true, ..Request::default() };
        let is_noted = |whole: &Selection| whole.notes.iter().any(|note| note.contains("different passes"));
        let (passes, whole) = passes_of(&request, &[core("skylake", &[])]);
        assert_eq!((passes.len(), is_noted(&whole)), (1, false));
        let (passes, whole) = passes_of(&request, &[core("skylake", &[Counter::Fixed(1)])]);
        assert_eq!((passes.len(), is_noted(&whole)), (2, true));
    }

    #[test]
    fn beside_a_metric_that_is_split_the_others_stay_whole_and_each_pass_has_a_clock() {
        // With the watchdog on, `flops-per-cycle` needs five of Skylake's four general counters, and `flop` four.
        let request = Request { groups: vec!["flops".into()], with_fixed: true, ..Request::default() };
        let (passes, _) = passes_of(&request, &[core("skylake", &[Counter::Fixed(1)])]);
        let has = |pass: &Request, name: &str| pass.events.iter().any(|event| event == name);
        let widths = ["fp-1-wide", "fp-2-wide", "fp-4-wide", "fp-8-wide"];
        assert!(passes.iter().any(|pass| widths.iter().all(|name| has(pass, name))), "{passes:?}");
        assert!(passes.len() == 2 && passes.iter().all(|pass| has(pass, "ref-cycles")), "{passes:?}");
    }
}
