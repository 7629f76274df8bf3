//! Samples as CSV, each row written as soon as it is known.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rawpmc_linux::save::{open_stream, unwritable};

use super::timeline::{Figure, Period, Sink};

pub(crate) struct Trace {
    /// `None` for standard output.
    path: Option<PathBuf>,
    /// Opened at the first sample, so that a command that cannot start costs no earlier trace.
    writer: Option<csv::Writer<Box<dyn Write>>>,
}

impl Trace {
    pub fn to_file(path: &Path) -> Self {
        Self { path: Some(path.into()), writer: None }
    }

    pub fn to_stdout() -> Self {
        Self { path: None, writer: None }
    }

    fn open(&self, domains: &[String]) -> io::Result<csv::Writer<Box<dyn Write>>> {
        let out: Box<dyn Write> = match &self.path {
            Some(path) => Box::new(open_stream(path)?),
            None => Box::new(io::stdout()),
        };
        let mut writer = csv::Writer::from_writer(out);
        let pairs = domains.iter().flat_map(|domain| [format!("{domain}_joules"), format!("{domain}_watts")]);
        writer.write_record(["seconds".into()].into_iter().chain(pairs).chain(["marks".into()]))?;
        Ok(writer)
    }

    fn write(&mut self, sample: &Period) -> io::Result<()> {
        let writer = match &mut self.writer {
            Some(writer) => writer,
            None => self.writer.insert(self.open(sample.domains)?),
        };
        writer.write_record(row(sample))?;
        writer.flush()
    }
}

fn row(sample: &Period) -> Vec<String> {
    let mut row = vec![format!("{:.6}", sample.elapsed.as_secs_f64())];
    let mut marks = Vec::new();
    for (domain, energy) in sample.domains.iter().zip(&sample.energy) {
        row.extend(energy.known().map_or_else(Default::default, |energy| {
            [format!("{:.6}", energy.joules), format!("{:.3}", energy.watts)]
        }));
        let causes = match energy {
            Figure::Known(energy) => energy.marks.iter().map(|mark| mark.cause.as_str()).collect(),
            Figure::Deferred => vec!["below resolution"],
            Figure::Absent => vec!["absent"],
        };
        // Up to its colon, a cause says what is wrong. The rest would fill every row.
        let gists = causes.into_iter().filter_map(|cause| cause.split(':').next());
        marks.extend(gists.map(|gist| format!("{domain}: {gist}")));
    }
    row.push(marks.join("; "));
    row
}

impl Sink for Trace {
    fn take(&mut self, sample: &Period) -> anyhow::Result<()> {
        self.write(sample).map_err(|cause| match &self.path {
            Some(path) if cause.kind() != io::ErrorKind::BrokenPipe => unwritable(path, cause).into(),
            _ => cause.into(),
        })
    }
}
