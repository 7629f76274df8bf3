//! Regions of one result, each as a result of its own.

use rawpmc_model::Error;
use rawpmc_model::names::TOTAL;
use rawpmc_model::report::text::printable;
use rawpmc_model::report::{Region, Report, Scope};

use crate::results::Loaded;

/// The regions that are called one of `names`, in that order. With no names, the points of a sweep. A point comes
/// with the regions inside it, since the other points have the same.
pub(crate) fn parts_of(result: &Loaded, names: &[String]) -> Result<Vec<Loaded>, Error> {
    let report = &result.report;
    let mut chosen =
        Vec::from_iter(report.regions.iter().filter(|it| names.is_empty() && report.is_point(it)));
    for name in names {
        // A name alone stands for the sum of all threads, and a title may name one thread.
        let is_meant = |it: &&Region| it.title() == *name || it.name == *name && it.thread().is_none();
        let before = chosen.len();
        chosen.extend(report.regions.iter().filter(is_meant));
        if chosen.len() == before {
            return Err(Error::invalid(format!("{} has no region `{}`", result.name, printable(name)))
                .with_cure("`rawpmc report FILE` shows a result's regions"));
        }
    }
    if chosen.len() < 2 {
        return Err(Error::invalid(format!("there is nothing to compare {} with", result.name))
            .with_cure("a second result, or --region for each of two regions of this one"));
    }
    let common_name = match () {
        () if chosen.iter().all(|region| report.is_point(region)) => TOTAL,
        () if chosen.iter().all(|region| region.name == chosen[0].name) => &chosen[0].name,
        () => "region",
    };
    let head = Report { regions: Vec::new(), sweep: Vec::new(), ..report.clone() };
    let part = |&region: &&Region| {
        let scope = if region.scope == Scope::Process { Scope::Process } else { Scope::Whole };
        let mut regions =
            vec![Region { name: common_name.into(), parents: Vec::new(), scope, ..region.clone() }];
        let is_inside = |it: &&Region| common_name == TOTAL && it.parents.first() == Some(&region.name);
        for mut inner in report.regions.iter().filter(is_inside).cloned() {
            inner.parents[0] = common_name.into();
            regions.push(inner);
        }
        Loaded { name: printable(&region.title()), report: Report { regions, ..head.clone() } }
    };
    Ok(chosen.iter().map(part).collect())
}
