//! A history as tables, CSV and JSON.

use indexmap::IndexSet;
use rawpmc_model::Error;
use rawpmc_model::names::{INSTRUCTIONS, TIME, find_named};
use rawpmc_model::report::text::{columns, printable};
use rawpmc_model::report::{FORMAT, Grid, json_text, spreadsheet_safe};
use serde::Serialize;

use super::{Entry, History, step_of};
use crate::figures::Figure;
use crate::output::Format;

/// The columns of a table, unless others are chosen.
const COLUMNS: [&str; 3] = [TIME, INSTRUCTIONS, "cycles"];

#[derive(Serialize)]
struct Row {
    file: String,
    commit: Option<String>,
    commit_time: Option<u64>,
    dirty: bool,
    label: Option<String>,
    backend: &'static str,
    region: String,
    name: String,
    value: f64,
    unit: String,
    doubtful: bool,
}

#[derive(Serialize)]
struct Document<'a> {
    format: u32,
    warnings: &'a [String],
    history: Vec<Row>,
}

impl History {
    /// `chosen` are the figures of the table.
    pub(crate) fn render(&self, format: Format, chosen: &[String]) -> anyhow::Result<String> {
        self.check_columns(chosen)?;
        Ok(match format {
            Format::Json => json_text(&Document {
                format: FORMAT,
                warnings: &self.warnings,
                history: self.rows(str::to_owned),
            })?,
            Format::Csv => {
                let mut writer = csv::Writer::from_writer(Vec::new());
                self.rows(spreadsheet_safe).iter().try_for_each(|row| writer.serialize(row))?;
                String::from_utf8(writer.into_inner()?)?
            }
            Format::Table => {
                let mut lines = vec![self.name.clone()];
                for (title, grid) in self.grids(chosen) {
                    lines.extend([String::new(), title]);
                    lines.extend(columns(&grid.rows, &[0, 1]).iter().map(|line| format!("  {line}")));
                }
                lines.extend([String::new(), self.legend()]);
                lines.iter().map(|line| printable(line) + "\n").collect()
            }
        })
    }

    /// Refuses a figure that no result has for one call.
    fn check_columns(&self, chosen: &[String]) -> Result<(), Error> {
        let entries = Vec::from_iter(self.regions().into_values().flatten());
        let is_lacking = |name: &&String| entries.iter().all(|entry| find(entry, name).is_none());
        let Some(name) = chosen.iter().find(is_lacking) else { return Ok(()) };
        let known =
            IndexSet::<_>::from_iter(entries.iter().flat_map(|it| &it.figures).map(|it| &it.name[..]));
        Err(Error::invalid(format!("the history has no figure `{}`", printable(name)))
            .with_cure(format!("one of {}", printable(&Vec::from_iter(known).join(", ")))))
    }

    pub(crate) fn legend(&self) -> String {
        let backend = self.results[0].report.backend;
        format!(
            "Back end {backend}. Each figure is of one call, with its change since the commit before. ~ marks a doubt."
        )
    }

    /// A table for each region, with a row for each result.
    pub(crate) fn grids(&self, chosen: &[String]) -> Vec<(String, Grid)> {
        let names =
            if chosen.is_empty() { COLUMNS.to_vec() } else { chosen.iter().map(String::as_str).collect() };
        self.regions().into_iter().map(|(title, entries)| (title, grid(&entries, &names))).collect()
    }

    /// `text` makes a cell of the user's text.
    fn rows(&self, text: fn(&str) -> String) -> Vec<Row> {
        let mut rows = Vec::new();
        for (title, entries) in self.regions() {
            for Entry { result, figures, .. } in entries {
                let revision = &result.report.revision;
                rows.extend(figures.iter().map(|figure| Row {
                    file: text(&result.name),
                    commit: revision.commit.as_deref().map(text),
                    commit_time: revision.commit_time,
                    dirty: revision.is_dirty,
                    label: revision.label.as_deref().map(text),
                    backend: result.report.backend.name(),
                    region: text(&title),
                    name: text(&figure.name),
                    value: figure.value,
                    unit: text(&figure.unit),
                    doubtful: figure.is_doubtful,
                }));
            }
        }
        rows
    }
}

fn find<'a>(entry: &'a Entry<'_>, name: &str) -> Option<&'a Figure> {
    find_named(&entry.figures, name, |&figure| (&figure.name, &figure.label))
}

fn grid(entries: &[Entry<'_>], names: &[&str]) -> Grid {
    let shown =
        Vec::from_iter(names.iter().filter_map(|name| entries.iter().find_map(|entry| find(entry, name))));
    let mut rows = vec![vec!["Commit".into(), "Label".into()]];
    rows[0].extend(shown.iter().flat_map(|figure| [figure.label.clone(), "Change".into()]));
    for (at, entry) in entries.iter().enumerate() {
        let before =
            entries[..at].iter().rfind(|other| other.series == entry.series && other.step < entry.step);
        let label =
            Some(&entry.series).filter(|it| !it.is_empty()).or(entry.result.report.revision.label.as_ref());
        let mut row = vec![step_of(entry.result), label.cloned().unwrap_or_default()];
        for Figure { name, .. } in &shown {
            let (new, old) = (find(entry, name), before.and_then(|before| find(before, name)));
            let change = new.zip(old).map(|(new, old)| (new.value - old.value) * 100.0 / old.value.abs());
            row.push(new.map_or("-".into(), Figure::text));
            row.push(change.filter(|it| it.is_finite()).map(|it| format!("{it:+.2} %")).unwrap_or_default());
        }
        rows.push(row);
    }
    Grid { rows, footnotes: Vec::new() }
}
