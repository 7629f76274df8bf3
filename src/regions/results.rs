//! The results of all threads as one [`Report`].

use std::collections::BTreeSet;

use rawpmc_model::Ring;
use rawpmc_model::report::combine::{add_new, common};
use rawpmc_model::report::{Backend, Region, Report, Scope};

use super::fast::Entries;
use super::paths::Paths;
use super::registry::{self, Thread};
use super::summary::{Layout, Summary};

pub(super) struct Results {
    /// The report, but for its regions.
    head: Report,
    /// The threads that have results, each with its log.
    threads: Vec<(Thread, Entries)>,
    /// What the report calls each of these threads.
    labels: Vec<String>,
    /// Whether each of them counts what the report says. A region of any other thread has no sum.
    is_alike: Vec<bool>,
    paths: Paths,
    /// Thread by thread.
    parts: Vec<Part>,
}

/// One thread's calls of one region.
struct Part {
    /// An index into [`Results::threads`].
    thread: usize,
    /// The region, in that thread's log.
    node: usize,
    /// The region, in [`Results::paths`].
    path: usize,
}

impl Results {
    /// The calls that have ended so far.
    pub fn now() -> Self {
        let registry = registry::lock();
        let (all, mut notes) = (registry.snapshot(), Vec::from_iter(registry.notes()));
        drop(registry);
        let first = all.first().map(|(thread, _)| thread.layout.clone());
        let (mut threads, mut paths, mut parts) = (Vec::new(), Paths::default(), Vec::new());
        for (thread, entries) in all {
            add_new(&mut notes, entries.all_notes().chain(thread.layout.report.notes.iter().cloned()));
            let nodes = paths.add_thread(&entries).into_iter().enumerate().skip(1);
            let (before, nodes) = (parts.len(), nodes.filter(|&(node, _)| entries.summary(node).is_some()));
            parts.extend(nodes.map(|(node, path)| Part { thread: threads.len(), node, path }));
            if parts.len() > before {
                threads.push((thread, entries));
            }
        }
        // The report takes its back end, ring and formulas from the thread with the best back end.
        let layouts = || threads.iter().map(|(thread, _)| &*thread.layout);
        let main = layouts().min_by_key(|layout| layout.report.backend as u8).or(first.as_deref());
        let mut head = main.map_or_else(|| Report::new(Backend::Clock, Ring::User), |it| it.report.clone());
        let is_alike = Vec::from_iter(layouts().map(|layout| main.is_some_and(|it| layout.is_like(it))));
        let labels = labels(&threads, &is_alike, &mut head);
        layouts().for_each(|layout| keep_common_formulas(&mut head, layout));
        add_new(&mut head.notes, notes);
        Self { head, threads, labels, is_alike, paths, parts }
    }

    pub fn report(&self) -> Report {
        Report { regions: self.regions().collect(), ..self.head.clone() }
    }

    /// The sum of each region and then, if there are several threads, the parts of each thread.
    fn regions(&self) -> impl Iterator<Item = Region> {
        let mut by_path = Vec::from_iter(&self.parts);
        by_path.sort_by_key(|part| part.path);
        let sums = Vec::from_iter(by_path.chunk_by(|one, next| one.path == next.path).map(Vec::from));
        let sums = sums.into_iter().filter(|parts| parts.iter().all(|part| self.is_alike[part.thread]));
        let has_parts = self.threads.len() > 1;
        let scope = if has_parts { Scope::SumOfThreads } else { Scope::Whole };
        let own = |part: &Part| self.region(&[part], Scope::Thread(self.labels[part.thread].clone()));
        let parts = self.parts.iter().filter(move |_| has_parts).map(own);
        sums.map(move |parts| self.region(&parts, scope.clone())).chain(parts)
    }

    /// The sum of `parts`, which have the same path.
    fn region(&self, parts: &[&Part], scope: Scope) -> Region {
        let mut sum = Summary::default();
        parts
            .iter()
            .filter_map(|part| self.threads[part.thread].1.summary(part.node))
            .for_each(|it| sum.add(&it));
        let (name, parents) = self.paths.names(parts[0].path);
        let cpu = common(parts.iter().map(|part| &self.threads[part.thread].0.cpu));
        Region { name, parents, scope, cpu, ..sum.to_region(&self.threads[parts[0].thread].0.layout) }
    }
}

/// A different label for each thread. That of a thread which counts in another way names its back end, and
/// `report` gets a note on it.
fn labels(threads: &[(Thread, Entries)], is_alike: &[bool], report: &mut Report) -> Vec<String> {
    let mut taken = BTreeSet::new();
    let label = |((thread, _), &is_alike): (&(Thread, _), &bool)| {
        let mut label = thread.name.clone();
        if !is_alike {
            let Report { backend, ring, .. } = thread.layout.report;
            label += &format!(", {backend}");
            let note = format!(
                "threads marked `{backend}` count differently from the others (back end {backend}, ring {ring}, \
                 or other events), so their regions have no sum"
            );
            add_new(&mut report.notes, [note]);
        }
        while !taken.insert(label.clone()) {
            label += &format!(" #{}", thread.number);
        }
        label
    };
    threads.iter().zip(is_alike).map(label).collect()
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
