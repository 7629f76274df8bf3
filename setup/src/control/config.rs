//! Reads the file of `setup --config`, which holds a selection of events.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::slice;
use std::str::FromStr;

use rawpmc_model::{Error, Ring};
use serde::Deserialize;
use serde::de::{IgnoredAny, IntoDeserializer};
use toml::Spanned;
use toml::de::DeTable;

use super::{Cpus, Result};

const FORMAT: u32 = 1;
const MOST_BYTES: usize = 1 << 20;
const EXAMPLE: &str = r#"lines such as cpus = "1" and events = ["llc-misses", "branches"]"#;

/// The content of the file. It cannot hold `--force` or `--energy-group`, because a file from someone's
/// repository must not decide those.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Config {
    pub(crate) cpus: Option<Cpus>,
    pub(crate) events: Vec<String>,
    pub(crate) groups: Vec<String>,
    pub(crate) metrics: Vec<String>,
    pub(crate) ring: Option<Ring>,
    pub(crate) fixed: Option<bool>,
    pub(crate) energy: bool,
    /// Event tables to load. In the file, these paths are relative to the file's directory.
    pub(crate) tables: Vec<PathBuf>,
}

/// The values as the file has them. serde would flatten an [`Error`] into text, so they are parsed afterwards.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    #[serde(rename = "format")]
    _format: IgnoredAny,
    cpus: Option<Spanned<Words>>,
    events: Words,
    groups: Words,
    metrics: Words,
    ring: Option<Spanned<Words>>,
    fixed: Option<bool>,
    energy: bool,
    tables: Vec<PathBuf>,
}

/// A string, a number, or an array of them.
#[derive(Default, Deserialize)]
#[serde(try_from = "toml::Value")]
struct Words(Vec<String>);

impl Config {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let mut text = String::new();
        File::open(path)
            .and_then(|file| file.take(MOST_BYTES as u64 + 1).read_to_string(&mut text))
            .map_err(|cause| {
                Error::io(format_args!("read {}", path.display()), cause).with_cure("a TOML file in UTF-8")
            })?;
        if text.len() > MOST_BYTES {
            return Err(
                Error::invalid(format!("{} is larger than 1 MiB", path.display())).with_cure("a TOML file")
            );
        }
        Self::parse(&text, path)
    }

    fn parse(text: &str, path: &Path) -> Result<Self> {
        let at = |offset: usize, error: Error| {
            let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
            error.in_context(format_args!("{}:{line}", path.display()))
        };
        let malformed = |cause: toml::de::Error| {
            at(cause.span().map_or(0, |span| span.start), Error::invalid(cause.message()).with_cure(EXAMPLE))
        };
        // The format comes first, since a later one may have keys that this one lacks.
        let document = DeTable::parse(text).map_err(malformed)?;
        if let Some(format) = document.get_ref().get("format") {
            let number = u32::deserialize(format.clone().into_deserializer()).map_err(malformed)?;
            require_known(number).map_err(|error| at(format.span().start, error))?;
        }
        let file = Written::deserialize(document.into_deserializer()).map_err(malformed)?;
        Ok(Self {
            cpus: file.cpus.map(|words| parsed(&words, at)).transpose()?,
            events: file.events.0,
            groups: file.groups.0,
            metrics: file.metrics.0,
            ring: file.ring.map(|words| parsed(&words, at)).transpose()?,
            fixed: file.fixed,
            energy: file.energy,
            tables: file.tables.iter().map(|table| path.with_file_name(table)).collect(),
        })
    }
}

fn require_known(format: u32) -> Result<()> {
    let cause = Error::invalid(format!("this is format {format}, and this rawpmc reads format {FORMAT}"));
    match format {
        FORMAT => Ok(()),
        0 => Err(cause.with_cure(format_args!("format = {FORMAT}"))),
        _ => Err(cause.with_cure("upgrade rawpmc")),
    }
}

/// Parses a list. `at` puts the line of an offset in the file before an error.
fn parsed<T: FromStr<Err = Error>>(words: &Spanned<Words>, at: impl Fn(usize, Error) -> Error) -> Result<T> {
    words.get_ref().0.join(",").parse().map_err(|error| at(words.span().start, error))
}

impl TryFrom<toml::Value> for Words {
    type Error = String;

    fn try_from(value: toml::Value) -> std::result::Result<Self, String> {
        let word = |value: &toml::Value| match value {
            toml::Value::String(text) => Ok(text.clone()),
            toml::Value::Integer(number) => Ok(number.to_string()),
            other => Err(format!("expected a string, found {}", other.type_str())),
        };
        let values = value.as_array().map_or(slice::from_ref(&value), Vec::as_slice);
        values.iter().map(word).collect::<std::result::Result<_, _>>().map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Config> {
        Config::parse(text, Path::new("bench/pmu.toml"))
    }

    #[test]
    fn a_file_of_format_1_still_opens() {
        let expected = Config {
            metrics: Vec::new(),
            cpus: Some(Cpus::These([2, 3].into_iter().collect())),
            events: vec!["llc-misses".into(), "branches:k".into()],
            groups: vec!["ipc".into()],
            ring: Some(Ring::All),
            fixed: Some(false),
            energy: true,
            tables: vec!["bench/events/ours.toml".into()],
        };
        assert_eq!(parse(include_str!("../../tests/samples/config-1.toml")).unwrap(), expected);
    }

    #[test]
    fn a_value_may_be_written_in_any_natural_way() {
        let clean = parse("cpus = '1'\nevents = ['a']\nring = 'all'").unwrap();
        for text in [
            "\u{feff}cpus = 1\r\n\r\n events='a' \r\nring = ' ALL'\r\n",
            "cpus=[1]\nevents=['a']\nring='all'",
        ] {
            assert_eq!(parse(text).unwrap(), clean, "{text}");
        }
    }

    #[test]
    fn a_mistake_gets_its_file_line_and_cause() {
        let mistakes = [
            ("\nevent = 'a'", "bench/pmu.toml:2: unknown field `event`"),
            ("force = true", "bench/pmu.toml:1: unknown field `force`"),
            ("\n\nring = 'root'", "bench/pmu.toml:3: `root` is not a ring"),
            ("cpus = []", "bench/pmu.toml:1: the list of CPUs is empty"),
            ("events = [true]", "bench/pmu.toml:1: expected a string"),
            (
                "format = 2",
                "bench/pmu.toml:1: this is format 2, and this rawpmc reads format 1\n  try: upgrade",
            ),
            ("cpus = '3-2'", "bench/pmu.toml:1: "),
        ];
        for (text, start) in mistakes {
            let message = parse(text).unwrap_err().to_string();
            assert!(message.starts_with(start) && message.matches("try:").count() == 1, "{message}");
        }
    }
}
