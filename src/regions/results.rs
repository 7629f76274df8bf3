//! The results of all threads as one [`Report`].

use std::collections::BTreeSet;

use rawpmc_model::Ring;
use rawpmc_model::report::combine::add_new;
use rawpmc_model::report::{Backend, Region, Report, Scope};

use super::registry::Thread;
use super::summary::Layout;

pub(super) fn report((threads, failures): &(Vec<Thread>, Vec<String>)) -> Report {
    let active: Vec<&Thread> = threads.iter().filter(|thread| !thread.regions.is_empty()).collect();
    let rank = |thread: &&Thread| thread.layout.report.backend as u8;
    let mut report = match active.iter().copied().min_by_key(rank).or(threads.first()) {
        Some(main) => of_threads(&main.layout, &active),
        None => Report::new(Backend::Clock, Ring::User),
    };
    add_new(&mut report.notes, failures.clone());
    for thread in threads {
        add_new(&mut report.notes, thread.notes.clone());
        add_new(&mut report.notes, thread.layout.report.notes.clone());
    }
    report
}

/// The report takes its back end, ring and formulas from `main`. Threads with another layout are in no sum.
fn of_threads(main: &Layout, threads: &[&Thread]) -> Report {
    let mut report = main.report.clone();
    if let [only] = threads {
        report.regions.extend(regions(only, Scope::Whole));
        return report;
    }
    let (alike, unlike): (Vec<&Thread>, Vec<_>) =
        threads.iter().partition(|thread| thread.layout.is_like(main));
    if let Some((&first, others)) = alike.split_first() {
        let mut sum = first.clone();
        others.iter().for_each(|other| sum.add(other));
        let partial: BTreeSet<_> =
            unlike.iter().flat_map(|thread| &thread.regions).map(|(path, _)| path).collect();
        sum.regions.retain(|(path, _)| !partial.contains(path));
        report.regions.extend(regions(&sum, Scope::SumOfThreads));
    }
    let mut labels = BTreeSet::new();
    for thread in threads {
        let mut label = thread.name.clone();
        if !thread.layout.is_like(main) {
            let Report { backend, ring, .. } = thread.layout.report;
            label += &format!(", {backend}");
            let note = format!(
                "threads marked `{backend}` count differently from the others (back end {backend}, ring {ring}, \
                 or other events), so their regions have no sum"
            );
            add_new(&mut report.notes, [note]);
        }
        while !labels.insert(label.clone()) {
            label += &format!(" #{}", thread.number);
        }
        report.regions.extend(regions(thread, Scope::Thread(label)));
        keep_common_formulas(&mut report, &thread.layout);
    }
    report
}

fn regions(thread: &Thread, scope: Scope) -> impl Iterator<Item = Region> {
    thread.regions.iter().filter_map(move |(path, summary)| {
        let (name, parents) = path.split_last()?;
        Some(Region {
            name: name.clone(),
            parents: parents.to_vec(),
            scope: scope.clone(),
            cpu: thread.cpu,
            ..summary.to_region(&thread.layout)
        })
    })
}

/// Drops each metric that `layout` derives in another way, as a different kind of core may.
fn keep_common_formulas(report: &mut Report, layout: &Layout) {
    let theirs = &layout.report.formulas;
    for formula in
        report.formulas.extract_if(.., |ours| theirs.iter().any(|it| it.name == ours.name && it != ours))
    {
        report
            .notes
            .push(format!("`{}` is left out: the threads have different formulas for it", formula.name));
    }
}
