//! The results as the content of a file.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use rawpmc_linux::machine::measured_here;
use rawpmc_linux::save::{Content, extension, form_for, form_of};
use rawpmc_model::Result;
use rawpmc_model::report::Report;

use crate::regions::results::Results;

/// A result of ordinary size is written in one piece, so that those of several processes do not mix in a pipe.
const BUFFER_BYTES: usize = 256 << 10;

/// JSON and CSV are made region by region. A whole report would take several times the memory of the recording.
pub(super) struct Saved<'a> {
    results: &'a Results,
    /// What is said beside the regions.
    pub head: Report,
    extension: String,
}

impl<'a> Saved<'a> {
    /// `results` in the form that the name of `path` asks for.
    pub fn for_path(results: &'a Results, path: &Path) -> Result<Self> {
        form_for(path).map(|_| Self { extension: extension(path), ..Self::json(results) })
    }

    pub fn json(results: &'a Results) -> Self {
        Self { results, head: measured_here(&results.head).into_owned(), extension: "json".into() }
    }
}

impl Content for Saved<'_> {
    fn write_to(&self, out: &mut dyn Write) -> io::Result<()> {
        let (mut out, regions) = (BufWriter::with_capacity(BUFFER_BYTES, out), self.results.regions());
        match &self.extension[..] {
            "json" => self.head.write_json(regions, &mut out)?,
            "csv" => self.head.write_csv(regions, &mut out)?,
            other => {
                let report = Report { regions: regions.collect(), ..self.head.clone() };
                out.write_all(form_of(other)(&report).as_bytes())?;
            }
        }
        out.flush()
    }
}
