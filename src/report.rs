//! [`Report`]: results, as a program prints, saves and reads them.

use std::fmt;
#[cfg(feature = "report")]
use std::path::{Path, PathBuf};

#[cfg(feature = "report")]
use rawpmc_linux::{machine::measured_here, save::save};
#[cfg(feature = "report")]
use rawpmc_model::error::Error;
use rawpmc_model::report as model;

/// Results, ready to print or save. `Display` gives the table for people, with no final newline.
#[derive(Clone, Debug, PartialEq)]
pub struct Report(pub(crate) model::Report);

impl Report {
    /// How often a region ran, whatever the verdicts.
    ///
    /// `title` is its name after those of the regions around it: `solve > sort`. That is the sum of all
    /// threads. Where there are several, `solve > sort [worker]` is one thread's part.
    pub fn calls(&self, title: &str) -> Option<u64> {
        self.0.calls(title)
    }

    /// An event's sum over the calls of a region that gave a count. `title` is as for
    /// [`calls`](Self::calls), and `event` as for [`Metrics::get`](crate::Metrics::get).
    pub fn total(&self, title: &str, event: &str) -> Option<u64> {
        self.0.total(title, event)
    }

    /// An event's count in the median call of a region. The arguments are those of [`total`](Self::total).
    pub fn median(&self, title: &str, event: &str) -> Option<u64> {
        self.0.median(title, event)
    }
}

#[cfg(feature = "report")]
impl Report {
    /// The results as a JSON document, which `rawpmc report` and `rawpmc compare` read.
    pub fn to_json(&self) -> String {
        measured_here(&self.0).to_json()
    }

    /// The results as CSV, with a row for each value of each region.
    pub fn to_csv(&self) -> String {
        measured_here(&self.0).to_csv()
    }

    /// Saves the results: as JSON if `path` ends in `.json`, as CSV for `.csv`, and else as the table.
    ///
    /// In `path`, `%h` stands for the host, `%p` for the process, `%r` for the MPI or Slurm rank (0
    /// without one) and `%%` for `%`. `-` is standard output. Returns the path written.
    ///
    /// # Errors
    ///
    /// Where the shell's `>` would fail, and for `.html`, which only the command makes. An existing
    /// file is then as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<PathBuf, Error> {
        save(&self.0, path.as_ref())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
