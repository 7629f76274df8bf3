//! The options that choose what a report shows.

use std::path::Path;

use rawpmc_linux::save::{extension, is_web_page};
use rawpmc_model::Error;
use rawpmc_model::events::syntax;
use rawpmc_model::report::{Report, Style, View};

use crate::output::Format;

// A doc comment here would replace the subcommand's help.
#[derive(Clone, Debug, Default, clap::Args)]
pub(crate) struct ViewOptions {
    /// Show every count of every region and thread, with its statistics and verdicts
    #[arg(short, long)]
    verbose: bool,
    /// Show these figures, in this order: events, metrics, time, calls, ipc, ghz, cpus and more
    #[arg(long, value_name = "NAMES", conflicts_with = "verbose")]
    columns: Vec<String>,
    /// Show only this region, with its threads. May be repeated
    #[arg(long, value_name = "NAME")]
    region: Vec<String>,
}

impl ViewOptions {
    /// Refuses `--columns` unless the report is a table.
    pub(crate) fn check_form(&self, is_table: bool) -> Result<(), Error> {
        if is_table || self.columns.is_empty() {
            return Ok(());
        }
        Err(Error::invalid("--columns is for the table, and the other forms have every figure")
            .with_cure("no --columns, or --format table"))
    }

    /// Refuses a column or a region that `report` does not have.
    pub(crate) fn check(&self, report: &Report) -> Result<(), Error> {
        self.view(Style::default()).check(report)
    }

    /// Refuses a region that `report` does not have.
    pub(crate) fn check_regions(&self, report: &Report) -> Result<(), Error> {
        View { regions: self.region.clone(), ..View::default() }.check(report)
    }

    /// `report` with only the regions that were chosen.
    pub(crate) fn narrowed(&self, report: &Report) -> Report {
        let mut narrowed = report.clone();
        if !self.region.is_empty() {
            narrowed.regions.retain(|region| self.region.iter().any(|name| region.is_called(name)));
        }
        narrowed.is_narrowed |= narrowed.regions.len() < report.regions.len();
        narrowed
    }

    /// The table for people, ending in a newline. A result of `explain` is short as it is.
    pub(crate) fn table(&self, report: &Report, style: Style) -> String {
        match self.verbose || report.metric_tree.is_some() && self.columns.is_empty() {
            true => format!("{}\n", self.narrowed(report)),
            false => report.overview(&self.view(style)),
        }
    }

    pub(crate) fn columns(&self) -> Vec<String> {
        self.columns.iter().flat_map(|list| syntax::events(list)).collect()
    }

    pub(crate) fn view(&self, style: Style) -> View {
        View { columns: self.columns(), regions: self.region.clone(), style, hint: "-v shows more." }
    }
}

/// Whether `format`, or else the name of the `output` file, asks for the table.
pub(crate) fn is_table(format: Option<Format>, output: &Path) -> bool {
    format.map_or_else(
        || !is_web_page(output) && !matches!(&extension(output)[..], "json" | "csv"),
        |format| format == Format::Table,
    )
}
