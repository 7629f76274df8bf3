//! Writing each interval as soon as it has ended.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rawpmc_linux::save::{extension, is_web_page, open_stream, unwritable};
use rawpmc_linux::sys::terminal::style_of;
use rawpmc_model::Error;
use rawpmc_model::report::{LiveTable, Report};

use super::interval::{Interval, Names, seconds};
use super::{csv, json_lines};
use crate::output::Format;
use crate::results::ViewOptions;
use crate::user::{User, act_as};

const STANDARD_ERROR: &str = "/dev/stderr";

/// What the user said of the output.
pub(crate) struct Target {
    pub(crate) format: Option<Format>,
    pub(crate) output: Option<PathBuf>,
    pub(crate) view: ViewOptions,
    pub(crate) user: Option<User>,
}

pub(super) struct Stream {
    pub(super) names: Names,
    pub(super) named_events: Vec<String>,
    target: Target,
    format: Format,
    /// `None` for standard error.
    path: Option<PathBuf>,
    /// It is opened for the first interval, so that a command that cannot start costs no earlier file.
    file: Option<File>,
    table: Option<LiveTable>,
    failure: Option<io::Error>,
}

impl Stream {
    pub(super) fn new(target: Target) -> Self {
        let (format, path) = choose(target.format, target.output.as_deref());
        let (names, named_events, file, table, failure) = Default::default();
        Self { names, named_events, format, path: path.map(Path::to_owned), target, file, table, failure }
    }

    pub(super) fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// A failure ends the stream, and not the measurement.
    pub(super) fn write(&mut self, interval: &Interval) {
        self.append(|stream, file| match stream.format {
            Format::Csv => csv::rows("interval", interval, &stream.names),
            Format::Json => json_lines::lines("interval", interval, |name| stream.names.has(name)),
            Format::Table => {
                let table = stream.table.get_or_insert_with(|| {
                    let (view, Names { counts, domains, .. }) =
                        (stream.target.view.view(style_of(file)), &stream.names);
                    LiveTable::new(&named(&interval.report, &stream.named_events), counts, domains, &view)
                });
                table.lines(seconds(interval.end), &interval.report)
            }
        });
    }

    /// Ends the stream, and says whether it has taken the totals. A table on standard error leaves them to the report.
    pub(super) fn close(mut self, whole: &Interval) -> Result<bool, Error> {
        let takes_totals = self.path.is_some() || self.format != Format::Table;
        let mistake = self.target.view.check(&whole.report).err().filter(|_| takes_totals);
        if mistake.is_some() {
            self.target.view = ViewOptions::default();
        }
        let chosen = &Interval { report: self.target.view.narrowed(&whole.report), ..*whole };
        self.append(|stream, file| match stream.format {
            Format::Csv => csv::rows("total", chosen, &stream.names),
            Format::Json => json_lines::lines("total", chosen, |_| true),
            Format::Table if takes_totals => {
                format!(
                    "\n{}",
                    stream.target.view.table(&named(&whole.report, &stream.named_events), style_of(file))
                )
            }
            Format::Table => "\n".into(),
        });
        match self.failure.filter(|cause| cause.kind() != io::ErrorKind::BrokenPipe) {
            Some(cause) if takes_totals => {
                Err(unwritable(self.path.as_deref().unwrap_or(STANDARD_ERROR.as_ref()), cause))
            }
            _ => mistake.map_or(Ok(takes_totals), Err),
        }
    }

    fn append(&mut self, text: impl FnOnce(&mut Self, &File) -> String) {
        if self.has_failed() {
            return;
        }
        let write = || {
            let mut file = self.file.take().map_or_else(|| self.open(), Ok)?;
            let text = text(self, &file);
            file.write_all(text.as_bytes()).map(|()| self.file = Some(file))
        };
        self.failure = write().err();
    }

    fn open(&self) -> io::Result<File> {
        let path = self.path.as_deref().unwrap_or(STANDARD_ERROR.as_ref());
        let mut file =
            act_as(self.target.user.as_ref(), || Ok(open_stream(path))).map_err(io::Error::other)??;
        if self.format == Format::Csv {
            file.write_all(csv::heading(&self.names).as_bytes())?;
        }
        Ok(file)
    }
}

fn named(report: &Report, events: &[String]) -> Report {
    Report { named_events: events.into(), ..report.clone() }
}

/// The form of the intervals, and their file. A result in JSON and a web page are whole documents, so the intervals
/// are then shown on standard error.
fn choose(format: Option<Format>, output: Option<&Path>) -> (Format, Option<&Path>) {
    let Some(path) = output else { return (format.unwrap_or_default(), None) };
    match (format, &extension(path)[..]) {
        (None | Some(Format::Json), "json") => (Format::Table, None),
        (None, _) if is_web_page(path) => (Format::Table, None),
        (None, "jsonl" | "ndjson") => (Format::Json, output),
        (None, "csv") => (Format::Csv, output),
        (format, _) => (format.unwrap_or_default(), output),
    }
}
