//! The results of all threads as one [`Report`].

use std::collections::BTreeSet;

use rawpmc_linux::simulation::{Ledger, ThreadAccounts};
use rawpmc_model::Ring;
use rawpmc_model::report::combine::{add_new, common};
use rawpmc_model::report::{Backend, Region, Report, Scope};

use super::fast::{Copies, Entries};
use super::other_threads;
use super::paths::{Location, Paths};
use super::registry::{self, Thread};
use super::summary::{Layout, Summary};

pub(super) struct Results {
    /// The report, but for its regions.
    pub head: Report,
    /// The threads that have results, each with its log.
    threads: Vec<(Thread, Entries)>,
    /// What the report calls each of these threads.
    labels: Vec<String>,
    /// Whether each of them counts what the report says. A region of any other thread has no sum.
    is_alike: Vec<bool>,
    paths: Paths,
    /// Thread by thread.
    parts: Vec<Part>,
    /// The indices of `parts`, sum by sum, and within a sum thread by thread.
    by_sum: Vec<usize>,
    /// The paths of the sums that have parts from several threads.
    teams: BTreeSet<usize>,
}

/// One thread's calls of one region.
struct Part {
    /// An index into [`Results::threads`].
    thread: usize,
    /// The region, in that thread's log.
    node: usize,
    /// The path that the region has on that thread, and the path of its sum.
    path: usize,
    sum: usize,
    is_process_wide: bool,
}

impl Results {
    /// The calls that have ended so far.
    pub fn now(copies: Copies) -> Self {
        let registry = registry::lock();
        let (all, mut notes) = (registry.snapshot(copies), Vec::from_iter(registry.notes()));
        drop(registry);
        let first = all.first().map(|(thread, _)| thread.layout.clone());
        let (mut threads, mut paths, mut parts) = (Vec::new(), Paths::default(), Vec::new());
        all.iter().for_each(|(thread, entries)| paths.add_log(entries, if thread.is_sum { 2 } else { 1 }));
        for (thread, entries) in all {
            add_new(&mut notes, entries.all_notes().chain(thread.layout.report.notes.iter().cloned()));
            let before = parts.len();
            for (node, Location { path, sum, .. }) in paths.locate(&entries).into_iter().enumerate().skip(1) {
                let is_process_wide = entries.summary(node).map(|summary| summary.is_process_wide());
                let part = |is_process_wide| Part { thread: threads.len(), node, path, sum, is_process_wide };
                parts.extend(is_process_wide.map(part));
            }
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
        let mut by_sum = Vec::from_iter(0..parts.len());
        by_sum.sort_by_key(|&at| parts[at].sum);
        let mut results =
            Self { head, threads, labels, is_alike, paths, parts, by_sum, teams: BTreeSet::new() };
        results.teams =
            results.sums().filter(|parts| results.is_team(parts)).map(|parts| parts[0].sum).collect();
        results
    }

    pub fn report(&self) -> Report {
        Report { regions: self.regions().collect(), ..self.head.clone() }
    }

    /// The sum of each region and then, if there are several threads, the parts of each thread.
    pub fn regions(&self) -> impl Iterator<Item = Region> {
        self.with_accounts().map(|(region, _)| region)
    }

    /// Where Callgrind has the counts of those regions, if they are simulated.
    pub fn ledger(&self) -> Option<Ledger> {
        let accounts = || self.with_accounts().map(|(_, accounts)| accounts).collect();
        (self.head.backend == Backend::Simulated).then(|| Ledger(accounts()))
    }

    fn with_accounts(&self) -> impl Iterator<Item = (Region, Vec<ThreadAccounts>)> {
        let has_parts = self.threads.len() > 1;
        let sum = move |parts: Vec<&Part>| {
            let (region, accounts) = self.region(&parts, parts[0].sum);
            let region = match region.scope {
                Scope::Process => Region { cpu: None, ..region },
                _ => Region { scope: if has_parts { Scope::SumOfThreads } else { Scope::Whole }, ..region },
            };
            (region, accounts)
        };
        let own = |part: &Part| {
            let (region, accounts) = self.region(&[part], part.path);
            (Region { scope: Scope::Thread(self.labels[part.thread].clone()), ..region }, accounts)
        };
        // A process-wide call is no part of its thread's work. It is listed there only if it has no sum.
        let is_listed =
            move |part: &&Part| has_parts && !(part.is_process_wide && self.is_alike[part.thread]);
        let sums = self.sums().filter(|parts| parts.iter().all(|part| self.is_alike[part.thread]));
        sums.map(sum).chain(self.parts.iter().filter(is_listed).map(own))
    }

    /// The parts of each sum. Process-wide calls include the work of single threads, and so take its place.
    fn sums(&self) -> impl Iterator<Item = Vec<&Part>> {
        self.by_sum.chunk_by(|&one, &next| self.parts[one].sum == self.parts[next].sum).map(|indices| {
            let parts = || indices.iter().map(|&at| &self.parts[at]);
            let is_process_wide = parts().any(|part| part.is_process_wide);
            parts().filter(|part| part.is_process_wide == is_process_wide).collect()
        })
    }

    fn is_team(&self, parts: &[&Part]) -> bool {
        let is_another = |part: &&Part| part.thread != parts[0].thread || self.threads[part.thread].0.is_sum;
        !parts[0].is_process_wide && parts.iter().any(is_another)
    }

    /// The region at `path` that adds up `parts`, which are all of one sum.
    fn region(&self, parts: &[&Part], path: usize) -> (Region, Vec<ThreadAccounts>) {
        let mut sum = Summary::default();
        for parts in parts.chunk_by(|one, next| one.thread == next.thread) {
            let (thread, mut own) = (parts[0].thread, Summary::default());
            parts
                .iter()
                .filter_map(|part| self.threads[thread].1.summary(part.node))
                .for_each(|it| own.add(&it));
            sum.add(&own.of_thread(&self.labels[thread]));
        }
        let (name, parents) = self.paths.names(path);
        let cpu = common(parts.iter().map(|part| &self.threads[part.thread].0.cpu));
        let mut region =
            Region { name, parents, cpu, ..sum.to_region(&self.threads[parts[0].thread].0.layout) };
        // In a team's region, the work of the other threads is in the sum.
        if !self.paths.outwards(parts[0].sum).any(|path| self.teams.contains(&path)) {
            other_threads::mark(&mut region, sum.others_time);
        }
        (region, sum.simulated)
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
