//! Saved results: reading, merging and printing them.

use std::io::{self, Write};

use rawpmc::Report;

use crate::output::Format;

/// Writes `report` in `format`, ending in a newline.
pub(crate) fn write(out: &mut impl Write, report: &Report, format: Format) -> io::Result<()> {
    out.write_all(render(report, format).as_bytes())
}

/// `report` in `format`, ending in a newline.
pub(crate) fn render(report: &Report, format: Format) -> String {
    match format {
        Format::Table => format!("{report}\n"),
        Format::Csv => report.to_csv(),
        Format::Json => report.to_json(),
    }
}
