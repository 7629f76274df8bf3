//! Builds `events/` into the library: an index with each table's default events, which every
//! program links, and the compressed files, which only programs that name events do.

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use toml::{Table, Value};

const DEFAULT_EVENTS: [&str; 6] =
    ["instructions", "cycles", "ref-cycles", "llc-misses", "l2-misses", "l2-references"];
/// `rawpmc run` adds these to the default events where they fit.
const BRANCH_EVENTS: [&str; 2] = ["branches", "branch-misses"];

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=events");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let index = parse("index")?;
    let tables = index["tables"].as_table().ok_or("the index lists no tables")?;
    fs::write(out.join("index.rs"), index_source(tables)?)?;
    if env::var_os("CARGO_FEATURE_TABLES").is_some() {
        fs::write(out.join("files.rs"), files_source(tables, &out)?)?;
    }
    Ok(())
}

fn read(file: &str) -> Result<String> {
    fs::read_to_string(format!("events/{file}.toml")).map_err(|cause| format!("{file}: {cause}").into())
}

fn parse(file: &str) -> Result<Table> {
    read(file)?.parse().map_err(|cause| format!("events/{file}.toml: {cause}").into())
}

fn strings(list: Option<&Value>) -> Vec<&str> {
    list.and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str).collect()
}

/// The files of one table other than the generated one, each after those that it includes.
fn written_files(file: &str, parsed: &mut BTreeMap<String, Table>) -> Result<Vec<String>> {
    if !parsed.contains_key(file) {
        parsed.insert(file.into(), parse(file)?);
    }
    let includes = parsed[file].get("include").cloned();
    let mut files = Vec::new();
    for included in strings(includes.as_ref()) {
        files.extend(written_files(included, parsed)?);
    }
    files.push(file.into());
    Ok(files)
}

fn core_file(table: &Value) -> Result<String> {
    Ok(format!("cores/{}", table.get("core").and_then(Value::as_str).ok_or("a table names no core")?))
}

fn index_source(tables: &Table) -> Result<String> {
    let (mut parsed, mut rows) = (BTreeMap::new(), String::new());
    for (name, table) in tables {
        let files = written_files(&core_file(table)?, &mut parsed)?;
        let layers: Vec<_> = files.iter().map(|file| &parsed[file]).collect();
        let defaults = DEFAULT_EVENTS.map(|event| default_source(event, &layers)).join(", ");
        let branches = BRANCH_EVENTS.map(|event| default_source(event, &layers)).join(", ");
        let (models, pmus) = (strings(table.get("models")).join(" "), strings(table.get("pmu_names")));
        writeln!(
            rows,
            "Builtin {{ name: {name:?}, models: {models:?}, pmu_names: &{pmus:?}, defaults: &[{defaults}], \
             branches: [{branches}] }},"
        )?;
    }
    let label =
        |name| parsed.values().find_map(|file| file.get("portable")?.get(name)?.get("label")?.as_str());
    let labels = DEFAULT_EVENTS.map(|name| label(name).unwrap_or(name));
    let branch_labels = BRANCH_EVENTS.map(|name| label(name).unwrap_or(name));
    Ok(format!(
        "/// The events that are counted when none is named.
        pub static DEFAULT_EVENTS: &[&str] = &{DEFAULT_EVENTS:?};
        /// The label of each of them.
        pub static DEFAULT_LABELS: &[&str] = &{labels:?};
        /// The events that `rawpmc run` adds to them where they fit.
        pub static BRANCH_EVENTS: [&str; 2] = {BRANCH_EVENTS:?};
        static BRANCH_LABELS: [&str; 2] = {branch_labels:?};
        pub(super) static BUILTIN: &[Builtin] = &[{rows}];"
    ))
}

/// A default event has only a code, a fixed counter, or both. A test checks that the resolver agrees.
fn default_source(name: &str, layers: &[&Table]) -> String {
    let find = |section: &str| layers.iter().rev().find_map(|layer| layer.get(section)?.get(name));
    let field = |key: &str| find("events")?.get(key)?.as_integer();
    let config = field("event").map(|event| {
        let umasks = field("umask").unwrap_or(0) << 8 | field("umask2").unwrap_or(0) << 40;
        event & 0xff | event >> 8 << 32 | umasks
    });
    format!(
        "DefaultEvent {{ config: {config:?}, fixed: {:?}, architectural: {:?}, reason: {:?} }}",
        field("fixed"),
        field("architectural"),
        find("absent").and_then(Value::as_str),
    )
}

fn files_source(tables: &Table, out: &Path) -> Result<String> {
    let (mut parsed, mut lists) = (BTreeMap::new(), Vec::new());
    let mut source = String::from("static LAYERS: &[(&str, &[&str])] = &[\n");
    for (name, table) in tables {
        let mut files = written_files(&core_file(table)?, &mut parsed)?;
        if let Some(file) = table.get("perf").and_then(Value::as_str) {
            files.extend(written_files(&format!("perf/{file}"), &mut parsed)?);
        }
        writeln!(source, "({name:?}, &{files:?}),")?;
        lists.extend(table.get("events").and_then(Value::as_str).map(|file| (name, file)));
    }
    source += "];\nstatic FILES: &[(&str, &[u8])] = &[\n";
    for file in parsed.keys() {
        source += &embed(file, &read(file)?, out)?;
    }
    let (mut events, mut metrics) = (String::new(), String::new());
    for (name, file) in lists {
        let file = parse(&format!("generated/{file}"))?;
        events += &embed(name, &section_as_json(file.get("events")), &out.join("events"))?;
        metrics += &embed(name, &section_as_json(file.get("vendor_metrics")), &out.join("metrics"))?;
    }
    writeln!(source, "];\nstatic VENDOR_LISTS: &[(&str, &[u8])] = &[\n{events}];")?;
    writeln!(source, "static VENDOR_METRICS: &[(&str, &[u8])] = &[\n{metrics}];")?;
    source += "static UNCORE_LISTS: &[(&str, &[u8])] = &[\n";
    for name in BTreeSet::from_iter(tables.keys().filter_map(|name| name.split('/').next())) {
        // Not every processor has a list.
        if let Ok(text) = read(&format!("uncore/generated/{name}")) {
            source += &embed(name, &text, &out.join("uncore"))?;
        }
    }
    source += "];\nstatic SPELLINGS: &[(&str, &[u8])] = &[\n";
    for tool in ["libpfm4", "likwid", "papi"] {
        source += &embed(
            tool,
            &fs::read_to_string(format!("events/spellings/{tool}.txt"))?,
            &out.join("spellings"),
        )?;
    }
    Ok(source + "];")
}

fn embed(name: &str, text: &str, out: &Path) -> Result<String> {
    fs::create_dir_all(out)?;
    let path = out.join(name.replace('/', "-") + ".deflated");
    fs::write(&path, miniz_oxide::deflate::compress_to_vec(text.as_bytes(), 6))?;
    Ok(format!("({name:?}, include_bytes!({path:?})),\n"))
}

/// JSON reads several times faster than TOML. The importer's plain values print the same in both.
fn section_as_json(section: Option<&Value>) -> String {
    let line = |(name, entry): (&String, &Value)| {
        let fields = entry.as_table().into_iter().flatten().map(|(key, value)| format!("{key:?}:{value}"));
        format!("{name:?}:{{{}}}", fields.collect::<Vec<_>>().join(","))
    };
    let lines = section.and_then(Value::as_table).into_iter().flatten().map(line);
    format!("{{\n{}\n}}", lines.collect::<Vec<_>>().join(",\n"))
}
