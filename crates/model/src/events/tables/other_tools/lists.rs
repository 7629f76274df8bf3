//! The files of `events/spellings/`. A line is a name and its value, and holds for the tables in the heading above it.

use std::sync::LazyLock;

use crate::events::tables::embedded;

pub(super) static LIBPFM4: List = List(LazyLock::new(|| embedded::spellings("libpfm4")));
pub(super) static LIKWID: List = List(LazyLock::new(|| embedded::spellings("likwid")));
pub(super) static PAPI: List = List(LazyLock::new(|| embedded::spellings("papi")));

pub(super) struct List(LazyLock<String>);

impl List {
    /// The names of `table`, or of all tables, each with its value.
    pub(super) fn entries(&self, table: Option<&str>) -> impl Iterator<Item = (&str, &str)> {
        let sections = self.0.split("\n[").filter_map(|section| section.split_once("]\n"));
        let is_for_it = move |tables: &str| table.is_none_or(|table| tables.split(' ').any(|it| it == table));
        let lines =
            sections.filter(move |(tables, _)| is_for_it(tables)).flat_map(|(_, lines)| lines.lines());
        lines.filter_map(|line| line.split_once(' '))
    }

    /// The value of `name`, in any letter case.
    pub(super) fn get<'a>(&'a self, table: &'a str, name: &str) -> Option<&'a str> {
        self.entries(Some(table)).find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    /// Whether any table has `name`.
    pub(super) fn has(&self, name: &str) -> bool {
        self.entries(None).any(|(known, _)| known.eq_ignore_ascii_case(name))
    }

    /// libpfm4's name for the PMU of `table`, with its two colons.
    pub(super) fn pmu_of<'a>(&'a self, table: &'a str) -> Option<&'a str> {
        self.entries(Some(table)).map(|(name, _)| name).find(|name| name.ends_with("::"))
    }
}
