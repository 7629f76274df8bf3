//! The results of a sweep's points as one.

use indexmap::{IndexMap, IndexSet};
use rawpmc_model::names::{INSTRUCTIONS, TIME, declared};
use rawpmc_model::report::combine::add_new;
use rawpmc_model::report::{Point, Region, Report};
use rawpmc_model::{Better, Code, Formula};

use crate::child::Ending;
use crate::run::Measured;

/// These are also given for each unit of work that a region declares.
const PER_WORK: [(&str, &str, &str); 3] =
    [(TIME, "Time", "ns"), (INSTRUCTIONS, "Instructions", ""), ("cycles", "Cycles", "")];

/// `measured` has the first of `points`, and only its last can have been cut short. That one is left out, unless it
/// is all that there is to show.
pub(super) fn join(points: &[Point], measured: Vec<Measured>, template: String) -> Measured {
    let endings = measured.iter().map(|measured| measured.ending);
    let ending = endings.rev().find(|&ending| ending != Ending::SUCCESS).unwrap_or(Ending::SUCCESS);
    let stopped_at = measured.iter().position(|measured| measured.is_stopped);
    let executions = measured.iter().filter_map(|measured| measured.report.as_ref()?.executions).sum();
    let kept = measured.into_iter().take(stopped_at.map_or(points.len(), |at| at.max(1)));
    let reports = Vec::from_iter(kept.filter_map(|measured| measured.report));

    let report = reports.first().map(|first| {
        let mut whole = Report {
            command: Some(template),
            executions: Some(executions),
            notes: notes(points, &reports),
            sweep: points[..reports.len()].to_vec(),
            regions: Vec::new(),
            ..first.clone()
        };
        for (point, report) in points.iter().zip(&reports) {
            add_new(&mut whole.formulas, report.formulas.iter().cloned());
            whole.regions.extend(report.regions.iter().map(|region| in_point(region.clone(), point)));
        }
        whole.formulas.extend(per_work(&whole.regions));
        if let Some(at) = stopped_at {
            let (name, all) = (&points[at].name, points.len());
            let cause =
                format!("the sweep has only {at} of its {all} points: at `{name}` the command {ending}");
            // A gate must learn of it too.
            let reason = Code::CommandFailed.because(&cause);
            whole.regions.iter_mut().for_each(|region| region.reasons.push(reason.clone()));
            whole.notes.insert(0, cause);
        }
        whole
    });
    Measured { report, ending, is_stopped: stopped_at.is_some() }
}

/// The point takes the place of `total`.
fn in_point(mut region: Region, point: &Point) -> Region {
    region.parents.first_mut().unwrap_or(&mut region.name).clone_from(&point.name);
    region
}

/// A note that only some points have names them.
fn notes(points: &[Point], reports: &[Report]) -> Vec<String> {
    let mut places: IndexMap<&str, Vec<&str>> = IndexMap::new();
    for (point, report) in points.iter().zip(reports) {
        report.notes.iter().for_each(|note| places.entry(note).or_default().push(&point.name));
    }
    let worded = |(note, names): (&str, Vec<&str>)| match names.len() == reports.len() {
        true => note.into(),
        false => format!("at `{}`, {note}", names.join("`, `")),
    };
    places.into_iter().map(worded).collect()
}

/// The metrics such as `time-per-element`.
fn per_work(regions: &[Region]) -> Vec<Formula> {
    let prefix = declared("");
    let values = regions.iter().flat_map(|region| &region.values);
    let units = IndexSet::<_>::from_iter(values.filter_map(|value| value.name.strip_prefix(&prefix)));
    let mut formulas = Vec::new();
    for &unit in &units {
        let one =
            unit.strip_suffix('s').filter(|one| !one.ends_with(['e', 's']) || *one == "byte").unwrap_or(unit);
        for (event, label, event_unit) in PER_WORK {
            let formula = Formula {
                name: format!("{event}-per-{one}"),
                label: format!("{label} per {one}"),
                unit: event_unit.into(),
                expression: format!("{event} / {}", declared(unit)).as_str().into(),
                better: Some(Better::Lower),
                share: None,
            };
            let has_operands =
                |region: &Region| formula.expression.names().all(|it| region.value(it).is_some());
            if !formula.expression.is_malformed() && regions.iter().any(has_operands) {
                formulas.push(formula);
            }
        }
    }
    formulas
}
