//! The files of `events/`, compressed. Only those of the table in use are parsed.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::de::DeserializeOwned;

use super::format::{Definition, TableFile, VendorDefinition};
use crate::error::Result;
use crate::events::builtin::Builtin;
use crate::processor::Identity;

include!(concat!(env!("OUT_DIR"), "/files.rs"));

fn inflate(compressed: &[u8]) -> String {
    let bytes = miniz_oxide::inflate::decompress_to_vec(compressed).expect("the build script deflated it");
    String::from_utf8(bytes).expect("the build script read it as text")
}

/// The files of the built-in table `name` other than the generated one, the most general first.
pub(super) fn layers(name: &str) -> Result<Vec<TableFile>> {
    let names = LAYERS.iter().filter(|(table, _)| *table == name).flat_map(|(_, files)| *files);
    let files = names.filter_map(|name| FILES.iter().find(|(file, _)| file == name));
    files.map(|(name, bytes)| TableFile::parse(&inflate(bytes), &format!("events/{name}.toml"))).collect()
}

/// The generated events of the built-in table `name`.
pub(super) fn vendor_events(name: &str) -> BTreeMap<String, Definition> {
    generated(VENDOR_LISTS, name)
}

/// The generated metrics of the built-in table `name`.
pub(super) fn vendor_metrics(name: &str) -> BTreeMap<String, VendorDefinition> {
    generated(VENDOR_METRICS, name)
}

/// The text of a processor's generated uncore list. The kinds of core of a hybrid have one in common.
pub(crate) fn uncore_list(identity: &Identity) -> Option<String> {
    let name = Builtin::of(identity).name.split('/').next()?;
    UNCORE_LISTS.iter().find(|(list, _)| *list == name).map(|(_, bytes)| inflate(bytes))
}

/// The text of `events/spellings/TOOL.txt`.
pub(super) fn spellings(tool: &str) -> String {
    SPELLINGS.iter().find(|(name, _)| *name == tool).map(|(_, bytes)| inflate(bytes)).unwrap_or_default()
}

fn generated<T: DeserializeOwned>(lists: &[(&str, &[u8])], name: &str) -> BTreeMap<String, T> {
    let list = lists.iter().find(|(table, _)| *table == name);
    let parse =
        |(_, bytes): &(_, &[u8])| serde_json::from_str(&inflate(bytes)).expect("the importer wrote it");
    list.map(parse).unwrap_or_default()
}

/// A built-in table that has an event called `name`. Each event is one line, so nothing is parsed.
pub(super) fn table_with(name: &str) -> Option<&'static str> {
    let defines = |bytes: &[u8], separators: &[&str]| {
        let text = inflate(bytes);
        let mut keys = text.lines().filter_map(|line| separators.iter().find_map(|it| line.split_once(it)));
        keys.any(|(key, _)| key.trim_matches('"').eq_ignore_ascii_case(name))
    };
    if let Some((table, _)) = VENDOR_LISTS.iter().rfind(|(_, bytes)| defines(bytes, &[":{"])) {
        return Some(table);
    }
    let (file, _) = FILES.iter().find(|(_, bytes)| defines(bytes, &[" = { event", " = { fixed"]))?;
    let tables = LAYERS.iter().filter(|(_, files)| files.contains(file));
    tables.min_by_key(|(_, files)| files.len()).map(|&(table, _)| table)
}

/// Our own words for the vendor's event `name`, if a built-in group or metric uses it.
pub fn description_of(name: &str) -> Option<&'static str> {
    static DESCRIPTIONS: LazyLock<BTreeMap<&str, &str>> = LazyLock::new(|| {
        let lines = include_str!("../../../events/descriptions.txt").lines();
        lines.filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once(' ')).collect()
    });
    DESCRIPTIONS.get(name).copied()
}
