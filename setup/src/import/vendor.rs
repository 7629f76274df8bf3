//! Reads the vendors' JSON: Intel's object of `Events` or `Metrics`, or Linux's bare arrays.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

const LARGEST_FILE: u64 = 64 << 20;

/// One object of a list: an event of some PMU, or a metric.
pub(super) struct Entry {
    pub(super) file: PathBuf,
    /// The keys are in lower case, since overlooking a field would give the encoding of another event.
    fields: BTreeMap<String, Value>,
}

impl Entry {
    /// The trimmed text of a field; `None` if it is absent or empty.
    pub(super) fn field(&self, key: &str) -> Result<Option<&str>> {
        match self.fields.get(&key.to_ascii_lowercase()) {
            None | Some(Value::Null) => Ok(None),
            Some(Value::String(text)) => Ok(Some(text.trim()).filter(|text| !text.is_empty())),
            Some(other) => bail!("{key} is {other}, where the vendors write a string"),
        }
    }

    /// A field that need not be text. It is null if it is absent.
    pub(super) fn value(&self, key: &str) -> &Value {
        self.fields.get(&key.to_ascii_lowercase()).unwrap_or(&Value::Null)
    }

    /// The names in a field, which has semicolons between them.
    pub(super) fn list(&self, key: &str) -> Result<Vec<String>> {
        let names = self.field(key)?.unwrap_or_default().split(';').map(str::trim);
        Ok(names.filter(|name| !name.is_empty()).map(String::from).collect())
    }

    pub(super) fn description(&self) -> Result<Option<String>> {
        Ok(self.field("BriefDescription")?.or(self.field("PublicDescription")?).map(one_line))
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.fields.contains_key(&key.to_ascii_lowercase())
    }

    /// Empty for a metric.
    pub(super) fn name(&self) -> &str {
        self.field("EventName").ok().flatten().unwrap_or_default()
    }

    /// Empty for an event.
    pub(super) fn metric_name(&self) -> &str {
        self.field("MetricName").ok().flatten().unwrap_or_default()
    }

    pub(super) fn is_of_a_core(&self) -> bool {
        self.unit().is_empty() || self.unit().starts_with("cpu")
    }

    pub(super) fn unit(&self) -> String {
        self.field("Unit").ok().flatten().unwrap_or_default().to_ascii_lowercase()
    }
}

pub(super) fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[derive(Default)]
pub(super) struct List {
    pub(super) entries: Vec<Entry>,
    /// `, version N` if the file has one.
    pub(super) version: String,
}

pub(super) fn read(path: &Path) -> Result<List> {
    let mut list = List::default();
    for file in files(path).with_context(|| format!("cannot read {}", path.display()))? {
        list.add(&file).with_context(|| format!("cannot import {}", file.display()))?;
    }
    Ok(list)
}

fn files(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.metadata()?.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")));
    files.sort();
    Ok(files)
}

pub(super) fn text_of(file: &Path) -> Result<String> {
    let mut reader = fs::File::open(file)?.take(LARGEST_FILE);
    let text = io::read_to_string(&mut reader)?;
    ensure!(reader.limit() > 0, "it is larger than 64 MiB");
    ensure!(!text.trim().is_empty(), "it is empty");
    Ok(text)
}

fn lower_keys(object: serde_json::Map<String, Value>) -> BTreeMap<String, Value> {
    object.into_iter().map(|(key, value)| (key.trim().to_ascii_lowercase(), value)).collect()
}

impl List {
    fn add(&mut self, file: &Path) -> Result<()> {
        let text = text_of(file)?;
        let entries = match serde_json::from_str(text.trim_start_matches('\u{feff}'))? {
            Value::Object(object) => {
                let mut object = lower_keys(object);
                if let Some(version) = object.get("header").and_then(|header| header["Version"].as_str()) {
                    self.version = format!(", version {version}");
                }
                // Linux's metricgroups.json is an object with no events.
                object.remove("events").or(object.remove("metrics")).unwrap_or(Value::Array(Vec::new()))
            }
            other => other,
        };
        let Value::Array(entries) = entries else { bail!("it holds no list of events") };
        for (index, entry) in entries.into_iter().enumerate() {
            let Value::Object(fields) = entry else { bail!("entry {} is not an object", index + 1) };
            let entry = Entry { file: file.into(), fields: lower_keys(fields) };
            let is_nameless = entry.field("EventName")?.is_none() && entry.has("EventCode");
            ensure!(!is_nameless, "entry {} has an EventCode and no EventName", index + 1);
            self.entries.push(entry);
        }
        Ok(())
    }
}
