//! `report --history`: a folder of results, in the order of their commits.

mod output;

use std::fs;
use std::path::{Path, PathBuf};

use indexmap::{IndexMap, IndexSet};
use rawpmc_linux::save::extension;
use rawpmc_model::Error;
use rawpmc_model::report::text::printable;
use rawpmc_model::report::{Backend, Report};

use crate::figures::{self, Figure};
use crate::results::{self, Loaded};

pub(crate) struct History {
    pub(crate) name: String,
    /// Oldest first.
    pub(crate) results: Vec<Loaded>,
    pub(crate) warnings: Vec<String>,
}

/// One region of one result.
pub(crate) struct Entry<'a> {
    pub(crate) result: &'a Loaded,
    /// The index of its commit among [`History::steps`].
    pub(crate) step: usize,
    /// It tells apart the results of one commit, and is empty if no commit has several.
    pub(crate) series: String,
    pub(crate) figures: Vec<Figure>,
}

/// The JSON files of `directory`, oldest first.
pub(crate) fn files_in(directory: &Path) -> Result<Vec<PathBuf>, Error> {
    let failed = |cause| Error::io(format_args!("read the folder {}", directory.display()), cause);
    let entries = fs::read_dir(directory).and_then(Iterator::collect::<Result<Vec<_>, _>>).map_err(failed)?;
    let mut files =
        Vec::from_iter(entries.iter().map(fs::DirEntry::path).filter(|path| extension(path) == "json"));
    files.sort_by_cached_key(|path| (path.metadata().and_then(|it| it.modified()).ok(), path.clone()));
    Ok(files)
}

impl History {
    /// Reads `files`, which are in `directory`. What is no result, or cannot be compared with the latest, is left
    /// out with a warning.
    pub(crate) fn load(directory: &Path, mut files: Vec<PathBuf>) -> Result<Self, Error> {
        let mut warnings = Vec::new();
        files.retain(|file| {
            results::load(file)
                .map_err(|it| warnings.push(format!("left out: {}", it.reason().cause)))
                .is_ok()
        });
        let mut results = results::load_jobs(&files, &[])?;
        let saved = |report: &Report| report.machine.as_ref().and_then(|machine| machine.unix_time);
        results.sort_by_key(|Loaded { report, .. }| {
            (report.revision.commit_time.or(saved(report)), saved(report))
        });
        let Some((backend, ring)) = results.last().map(|latest| (latest.report.backend, latest.report.ring))
        else {
            return Err(Error::invalid(format!("the folder {} has no result", directory.display()))
                .with_cure("save one there for each commit, with `rawpmc run -o FOLDER/NAME.json`"));
        };
        for Loaded { name, report } in
            results.extract_if(.., |it| (it.report.backend, it.report.ring) != (backend, ring))
        {
            warnings.push(format!(
                "left out: {name} has back end {}, ring {}, and the latest result {backend}, ring {ring}",
                report.backend, report.ring
            ));
        }
        let measured = results.iter().filter(|it| it.report.backend != Backend::Simulated);
        let models =
            IndexSet::<_>::from_iter(measured.filter_map(|it| it.report.machine.as_ref()?.model.clone()));
        if models.len() > 1 {
            warnings.push(format!(
                "the results come from different processors: {}",
                Vec::from_iter(models).join(", ")
            ));
        }
        let mut history = Self { name: format!("History of {}", directory.display()), results, warnings };
        history.warnings.extend(history.change_of_command());
        Ok(history)
    }

    /// A warning if two results of one series have different commands, since that would pass for a change of the code.
    fn change_of_command(&self) -> Option<String> {
        let (series, mut first) = (self.series(), IndexMap::new());
        self.results.iter().find_map(|Loaded { name, report }| {
            let command = report.command.as_ref()?;
            let (other_name, other) = *first.entry(series(report)).or_insert((name, command));
            let [other, command] = [other, command].map(|it| printable(it));
            (other != command).then(|| {
                format!(
                    "the results are of different commands: `{other}` ({other_name}) and `{command}` ({name})"
                )
            })
        })
    }

    /// The name of each commit, oldest first.
    pub(crate) fn steps(&self) -> IndexSet<String> {
        self.results.iter().map(step_of).collect()
    }

    /// The entries of each region, by its title. A thread's part is left to the sum.
    pub(crate) fn regions(&self) -> IndexMap<String, Vec<Entry<'_>>> {
        let (steps, mut regions) = (self.steps(), IndexMap::<_, Vec<_>>::new());
        let series = self.series();
        for result in &self.results {
            let (report, step) = (&result.report, steps.get_index_of(&step_of(result)).unwrap_or_default());
            for region in report.tree().iter().map(|node| node.region).filter(|it| it.thread().is_none()) {
                let entry =
                    Entry { result, step, series: series(report), figures: figures::of(report, region) };
                regions.entry(region.title()).or_default().push(entry);
            }
        }
        regions
    }

    /// How to name a result's series: by the first of nothing, its command and its label that leaves as many
    /// results apart as both together do.
    fn series(&self) -> fn(&Report) -> String {
        fn command(report: &Report) -> String {
            let program = || report.machine.as_ref()?.program.clone();
            report.command.clone().or_else(program).unwrap_or_default()
        }
        fn label(report: &Report) -> String {
            report.revision.label.clone().unwrap_or_default()
        }
        let both: fn(&Report) -> String = |report| format!("{}: {}", label(report), command(report));
        let apart = |name: fn(&Report) -> String| {
            IndexSet::<_>::from_iter(self.results.iter().map(|it| (step_of(it), name(&it.report)))).len()
        };
        let choices: [fn(&Report) -> String; 3] = [|_| String::new(), command, label];
        choices.into_iter().find(|&name| apart(name) == apart(both)).unwrap_or(both)
    }
}

/// A result with no commit stands by itself, under the name of its file.
fn step_of(result: &Loaded) -> String {
    let stem = || Path::new(&result.name).file_stem().unwrap_or_default().to_string_lossy().into_owned();
    result.report.revision.short_commit().unwrap_or_else(stem)
}
