//! The files of `events/`, compressed. Only those of the table in use are parsed.

use super::format::TableFile;
use crate::error::Result;

include!(concat!(env!("OUT_DIR"), "/files.rs"));

fn inflate(compressed: &[u8]) -> String {
    let bytes = miniz_oxide::inflate::decompress_to_vec(compressed).expect("the build script deflated it");
    String::from_utf8(bytes).expect("the build script read it as text")
}

/// The files of the built-in table `name`, the most general first.
pub(super) fn layers(name: &str) -> Result<Vec<TableFile>> {
    let names = LAYERS.iter().filter(|(table, _)| *table == name).flat_map(|(_, files)| *files);
    let files = names.filter_map(|name| FILES.iter().find(|(file, _)| file == name));
    files.map(|(name, bytes)| TableFile::parse(&inflate(bytes), &format!("events/{name}.toml"))).collect()
}

/// A built-in table that has an event called `name`. Each event is one line, so nothing is parsed.
pub(super) fn table_with(name: &str) -> Option<&'static str> {
    let defines = |line: &str| {
        let key = line.split_once(" = { event").or_else(|| line.split_once(" = { fixed"));
        key.is_some_and(|(key, _)| key.trim_matches('"').eq_ignore_ascii_case(name))
    };
    let (file, _) = FILES.iter().rev().find(|(_, bytes)| inflate(bytes).lines().any(defines))?;
    let tables = LAYERS.iter().filter(|(_, files)| files.contains(file));
    tables.min_by_key(|(_, files)| files.len()).map(|&(table, _)| table)
}
