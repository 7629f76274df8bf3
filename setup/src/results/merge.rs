//! Many results as one: totals add up, and each keeps its spread across the results.

use indexmap::{IndexMap, IndexSet};
use rawpmc_model::report::combine::{
    Combine, Part, add_new, checked_sum, combine, common, grouped, known_runs,
};
use rawpmc_model::report::text::{plural, printable};
use rawpmc_model::report::{Machine, Region, Report, Revision};
use rawpmc_model::{Error, Formula};

use super::Loaded;
use super::origins::{self, Distinct};

/// What the results of a merge are to each other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Relation {
    /// Ranks or repeats of one command. Different commands are refused.
    OneCommand,
    /// The same, but different commands are parts of one job.
    AnyCommands,
    /// Processes of one job, whatever they ran.
    OneJob,
}

/// Merges regions that have the same name, parents and thread, and counts each measurement once. One
/// result is returned as it is.
pub(crate) fn merge(mut results: Vec<Loaded>, relation: Relation) -> Result<Report, Error> {
    if results.len() == 1 {
        return Ok(results.remove(0).report);
    }
    let Distinct { mut results, mut origins, notes: left_out } = origins::distinct(results)?;
    if results.len() == 1 {
        let mut only = results.remove(0).report;
        only.notes.extend(left_out);
        return Ok(only);
    }
    let first = results.first().ok_or_else(|| Error::invalid("there is no result to merge"))?;
    results.iter().try_for_each(|other| check_alike(first, other))?;
    let reports = || results.iter().map(|result| &result.report);
    let machines: Vec<Machine> = reports().map(|report| report.machine.clone().unwrap_or_default()).collect();
    let sources = sources(&results, &machines);

    let mut merged = Report::new(first.report.backend, first.report.ring);
    merged.command = common(reports().map(|report| &report.command));
    merged.revision = Revision {
        label: common(reports().map(|report| &report.revision.label)),
        commit: common(reports().map(|report| &report.revision.commit)),
        commit_time: common(reports().map(|report| &report.revision.commit_time)),
        is_dirty: reports().any(|report| report.revision.is_dirty),
    };
    merged.executions = reports().try_fold(0_u64, |sum, report| sum.checked_add(report.executions?));
    merged.is_gated = reports().any(|report| report.is_gated);
    merged.is_narrowed = reports().any(|report| report.is_narrowed);
    merged.is_benchmark = reports().all(|report| report.is_benchmark);
    merged.named_events.clone_from(&first.report.named_events);
    merged.machine = Some(common_machine(&machines));
    merged.notes = notes(&results, &machines);
    merged.notes.extend(left_out);
    let mixture = check_commands(&results, relation != Relation::OneCommand)?;
    if mixture.is_some() || relation == Relation::OneJob {
        origins::join_runs(&mut origins);
    }
    merged.runs = origins::runs(&origins);
    // Only whole runs show noise. The processes of one run may differ because they do different work.
    let are_repeats = checked_sum(reports().map(|report| report.runs))? == merged.runs;
    merged.notes.extend(mixture);
    merged.formulas = formulas(&results, &mut merged.notes);
    merged.metric_tree =
        reports().filter_map(|report| report.metric_tree.clone()).reduce(|mut all, other| {
            all.shows_all &= other.shows_all;
            all.nodes.extend(other.nodes);
            all
        });

    for group in grouped(reports().map(|report| &report.regions)) {
        let part = |&(at, region): &(usize, _)| Part {
            source: &sources[at],
            host: machines[at].host.as_deref(),
            region,
        };
        let runs = Vec::from_iter(group.iter().map(|&(at, region)| known_runs(&results[at].report, region)));
        let runs =
            if are_repeats && runs.iter().all(|runs| !runs.is_empty()) { runs.concat() } else { Vec::new() };
        let sum = combine(&Vec::from_iter(group.iter().map(part)), Combine::Concurrent)?;
        merged.regions.push(Region { runs, ..sum });
    }
    add_new(&mut merged.sweep, reports().flat_map(|report| report.sweep.iter().cloned()));
    merged.merged_from = origins;
    Ok(merged)
}

/// Refuses results of different commands. With `may_mix`, it gives a note that names them instead.
fn check_commands(results: &[Loaded], may_mix: bool) -> Result<Option<String>, Error> {
    let mut commands = IndexMap::new();
    for Loaded { name, report } in results {
        let program = || report.machine.as_ref()?.program.as_ref();
        if let Some(command) = report.command.as_ref().or_else(program) {
            commands.entry(command).or_insert_with(|| format!("`{}` ({name})", printable(command)));
        }
    }
    let named: Vec<String> = commands.into_values().collect();
    match &named[..] {
        [] | [_] => Ok(None),
        _ if may_mix => Ok(Some(format!("these are sums over different commands: {}", named.join(", ")))),
        [first, second, ..] => {
            Err(Error::invalid(format!("the results are of different commands: {first} and {second}"))
                .with_cure("`rawpmc compare` them, or --mix-commands if they are parts of one job"))
        }
    }
}

fn check_alike(first: &Loaded, other: &Loaded) -> Result<(), Error> {
    let setting =
        |result: &Loaded| format!("back end {}, ring {}", result.report.backend, result.report.ring);
    let (ours, theirs) = (setting(first), setting(other));
    if ours == theirs {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{} ({ours}) and {} ({theirs}) count different things",
        first.name, other.name
    ))
    .with_cure("report each on its own, or `rawpmc compare` them"))
}

/// What to call each result: its rank if the ranks all differ, and else its file's name.
fn sources(results: &[Loaded], machines: &[Machine]) -> Vec<String> {
    let ranks: IndexSet<u32> = machines.iter().filter_map(|machine| machine.rank).collect();
    if ranks.len() == results.len() {
        ranks.iter().map(|rank| format!("rank {rank}")).collect()
    } else {
        results.iter().map(|result| result.name.clone()).collect()
    }
}

fn common_machine(machines: &[Machine]) -> Machine {
    macro_rules! common_fields {
        ($($field:ident),*) => {
            Machine { $($field: common(machines.iter().map(|machine| &machine.$field))),* }
        };
    }
    common_fields!(
        host, processor, model, cpus, smt, hypervisor, governor, kernel, rawpmc, program, pid, rank,
        unix_time, job
    )
}

fn notes(results: &[Loaded], machines: &[Machine]) -> Vec<String> {
    let distinct =
        |field: fn(&Machine) -> Option<&str>| machines.iter().filter_map(field).collect::<IndexSet<_>>();
    let hosts = match distinct(|machine| machine.host.as_deref()).len() {
        0 => String::new(),
        hosts => format!(" on {}", plural(hosts as u64, "host")),
    };
    let mut notes =
        IndexSet::from([format!("merged from {} results{hosts}; times are summed too", results.len())]);
    let models = Vec::from_iter(distinct(|machine| machine.model.as_deref()));
    if models.len() > 1 {
        notes.insert(format!("the results come from different processors: {}", models.join(", ")));
    }
    notes.extend(results.iter().flat_map(|result| result.report.notes.iter().cloned()));
    notes.into_iter().collect()
}

/// The formulas on which all results agree. Kinds of core may have different formulas for one metric, and
/// then neither is right for the sum.
fn formulas(results: &[Loaded], notes: &mut Vec<String>) -> Vec<Formula> {
    let mut named: IndexMap<&str, Option<&Formula>> = IndexMap::new();
    for formula in results.iter().flat_map(|result| &result.report.formulas) {
        let agreed = named.entry(&formula.name).or_insert(Some(formula));
        if agreed.take_if(|agreed| agreed.expression != formula.expression).is_some() {
            notes.push(format!("`{}` is left out: the results have different formulas for it", formula.name));
        }
    }
    named.into_values().flatten().cloned().collect()
}
