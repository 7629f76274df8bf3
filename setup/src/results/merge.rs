//! Many results as one: totals add up, and each keeps its spread across the results.

use std::collections::BTreeMap;

use indexmap::{IndexMap, IndexSet};
use rawpmc::Error;
use rawpmc_model::event::Absent;
use rawpmc_model::formula::Formula;
use rawpmc_model::reason::{Code, Reason};
use rawpmc_model::report::text::{plural, printable};
use rawpmc_model::report::{Across, Energy, Machine, Region, Report, Value};

use super::origins::{self, Distinct};
use super::pool::pool;
use super::{Loaded, known_runs};

/// One region of one result.
#[derive(Clone, Copy)]
pub(crate) struct Part<'a> {
    /// What the output calls the result: `rank 2`.
    pub(crate) source: &'a str,
    pub(crate) host: Option<&'a str>,
    pub(crate) region: &'a Region,
}

/// What the results of a merge are to each other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kinship {
    /// Ranks or repeats of one command. Different commands are refused.
    OneCommand,
    /// The same, but different commands are parts of one job.
    AnyCommands,
    /// Processes of one job, whatever they ran.
    OneJob,
}

/// Merges regions that have the same name, parents and thread, and counts each measurement once. One
/// result is returned as it is.
pub(crate) fn merge(mut results: Vec<Loaded>, kinship: Kinship) -> Result<Report, Error> {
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
    merged.machine = Some(common_machine(&machines));
    merged.notes = notes(&results, &machines);
    merged.notes.extend(left_out);
    let mixture = check_commands(&results, kinship != Kinship::OneCommand)?;
    if mixture.is_some() || kinship == Kinship::OneJob {
        origins::join_runs(&mut origins);
    }
    merged.runs = origins::runs(&origins);
    // The spread between the parts of one run is no noise.
    let are_repeats = sum(reports().map(|report| report.runs))? == merged.runs;
    merged.notes.extend(mixture);
    merged.formulas = formulas(&results, &mut merged.notes);

    let mut groups: IndexMap<_, (Vec<Part<'_>>, Vec<_>)> = IndexMap::new();
    for ((report, machine), source) in reports().zip(&machines).zip(&sources) {
        for region in &report.regions {
            let (parts, runs) = groups.entry((&region.parents, &region.name, &region.thread)).or_default();
            parts.push(Part { source, host: machine.host.as_deref(), region });
            runs.push(known_runs(report, region));
        }
    }
    for (parts, runs) in groups.into_values() {
        let runs =
            if are_repeats && runs.iter().all(|runs| !runs.is_empty()) { runs.concat() } else { Vec::new() };
        merged.regions.push(Region { runs, ..merge_regions(&parts)? });
    }
    merged.merged_from = origins;
    Ok(merged)
}

/// A note that names what was measured, if that differs and `may_mix`.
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

/// Ranks where they tell the results apart, and else the files' names.
fn sources(results: &[Loaded], machines: &[Machine]) -> Vec<String> {
    let ranks: IndexSet<u32> = machines.iter().filter_map(|machine| machine.rank).collect();
    if ranks.len() == results.len() {
        ranks.iter().map(|rank| format!("rank {rank}")).collect()
    } else {
        results.iter().map(|result| result.name.clone()).collect()
    }
}

/// The value that all have, if they agree.
fn common<'a, T: Clone + PartialEq + 'a>(mut all: impl Iterator<Item = &'a Option<T>>) -> Option<T> {
    let first = all.next()?;
    all.all(|other| other == first).then(|| first.clone())?
}

fn common_machine(machines: &[Machine]) -> Machine {
    macro_rules! common_fields {
        ($($field:ident),*) => {
            Machine { $($field: common(machines.iter().map(|machine| &machine.$field))),* }
        };
    }
    common_fields!(
        host, processor, model, cpus, smt, hypervisor, governor, kernel, rawpmc, program, pid, rank,
        unix_time, job_began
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

/// Kinds of core differ in their formulas, and neither is right for the sum.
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

/// `parts`, of which there is at least one, as one region. What some lack is absent from it, since a
/// partial sum would pass for a whole one.
pub(crate) fn merge_regions(parts: &[Part<'_>]) -> Result<Region, Error> {
    let regions = || parts.iter().map(|part| part.region);
    let mut merged = Region {
        name: parts[0].region.name.clone(),
        parents: parts[0].region.parents.clone(),
        thread: common(regions().map(|region| &region.thread)),
        cpu: common(regions().map(|region| &region.cpu)),
        calls: sum(regions().map(|region| region.calls))?,
        reasons: regions()
            .flat_map(|region| &region.reasons)
            .collect::<IndexSet<_>>()
            .into_iter()
            .cloned()
            .collect(),
        verdicts: regions().flat_map(|region| region.verdicts.iter()).collect(),
        ..Region::default()
    };
    let names = regions().flat_map(Region::names).map(|name| (name.to_ascii_lowercase(), name));
    for name in names.collect::<IndexMap<_, _>>().into_values() {
        if let Some(values) = regions().map(|region| region.value(name)).collect::<Option<Vec<_>>>() {
            match values.iter().find_map(|other| unlike(values[0], other)) {
                None => merged.values.push(merge_values(parts, &values)?),
                Some(reason) => merged
                    .unavailable
                    .push(Absent { name: name.into(), reason: Code::Mismatch.because(reason) }),
            }
        } else if let Some(energy) = regions().map(|region| region.domain(name)).collect::<Option<Vec<_>>>() {
            merged.energy.push(merge_energy(parts, &energy));
        } else {
            merged.unavailable.push(Absent { name: name.into(), reason: why_absent(parts, name) });
        }
    }
    Ok(merged)
}

/// How two values of one name differ in what they count, if their labels show that they do. An event
/// that had to leave something out says so in its label. A script may give no label.
pub(crate) fn unlike(one: &Value, other: &Value) -> Option<String> {
    let has_label = |value: &Value| !value.shown_name().eq_ignore_ascii_case(&value.name);
    let (ours, theirs) = (one.shown_name(), other.shown_name());
    (has_label(one) && has_label(other) && !ours.eq_ignore_ascii_case(theirs))
        .then(|| format!("one result has `{ours}` and another `{theirs}`"))
}

fn sum(mut counts: impl Iterator<Item = u64>) -> Result<u64, Error> {
    counts.try_fold(0, u64::checked_add).ok_or_else(|| {
        Error::invalid("the results add up to more than 64 bits hold").with_cure("merge fewer at a time")
    })
}

fn why_absent(parts: &[Part<'_>], name: &str) -> Reason {
    let lacks = |part: &&Part<'_>| part.region.value(name).is_none() && part.region.domain(name).is_none();
    let lacking: Vec<_> = parts.iter().filter(lacks).collect();
    let reason = lacking
        .iter()
        .find_map(|part| part.region.why_absent(name))
        .cloned()
        .unwrap_or(Code::NotMeasured.because("it was not counted"));
    match lacking[..] {
        [] => Code::Mismatch.because("it is an event in one result and an energy domain in another"),
        _ if lacking.len() == parts.len() => reason,
        [only] => reason.in_context(format_args!("{} lacks it", only.source)),
        [first, ..] => {
            reason.in_context(format_args!("{} and {} more lack it", first.source, lacking.len() - 1))
        }
    }
}

fn merge_values(parts: &[Part<'_>], values: &[&Value]) -> Result<Value, Error> {
    let spreads: Vec<Across> = parts.iter().zip(values).map(|(part, value)| spread(part, value)).collect();
    let least = spreads.iter().min_by_key(|spread| spread.min).cloned().unwrap_or_default();
    let most = spreads.iter().max_by_key(|spread| spread.max).cloned().unwrap_or_default();
    let results = sum(spreads.iter().map(|spread| spread.results))?;
    let across = Some(Across { results, max: most.max, max_in: most.max_in, ..least });
    if let [only] = *values {
        return Ok(Value { across, ..only.clone() });
    }
    let mut merged = Value {
        name: values[0].name.clone(),
        label: values[0].label.clone(),
        total: sum(values.iter().map(|value| value.total))?,
        uncorrected: sum(values.iter().map(|value| value.uncorrected))?,
        estimated: values.iter().any(|value| value.estimated),
        across,
        ..Value::default()
    };
    pool(&mut merged, values);
    Ok(merged)
}

fn spread(part: &Part<'_>, value: &Value) -> Across {
    let (total, source) = (value.total, part.source);
    let alone =
        || Across { results: 1, min: total, min_in: source.into(), max: total, max_in: source.into() };
    value.across.clone().unwrap_or_else(alone)
}

/// Processes on one host read the same meter, so only hosts add up.
fn merge_energy(parts: &[Part<'_>], readings: &[&Energy]) -> Energy {
    let mut hosts = BTreeMap::new();
    for (part, &reading) in parts.iter().zip(readings) {
        let largest = hosts.entry(part.host).or_insert(reading);
        if reading.joules > largest.joules {
            *largest = reading;
        }
    }
    let mut marks: IndexSet<Reason> = readings.iter().flat_map(|reading| reading.marks.clone()).collect();
    if hosts.len() < readings.len() {
        marks.insert(
            Code::SharedMeter.because(
                "a lower bound: results from one host may overlap, so only the largest of each counts",
            ),
        );
    }
    Energy {
        domain: readings[0].domain.clone(),
        joules: hosts.values().map(|reading| reading.joules).sum(),
        watts: hosts.values().map(|reading| reading.watts).sum(),
        idle_watts: hosts.values().map(|reading| reading.idle_watts).sum(),
        marks: Vec::from_iter(marks),
    }
}
