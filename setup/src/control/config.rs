//! Reads the file of `setup --config`, which holds a selection of events.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use rawpmc_model::{Error, Ring};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::{Cpus, Result};

const FORMAT: u32 = 1;
const MOST_BYTES: usize = 1 << 20;
const EXAMPLE: &str = r#"lines such as cpus = "1" and events = ["llc-misses", "branches"]"#;

/// The content of the file. It cannot hold `--force` or `--energy-group`, because a file from someone's
/// repository must not decide those.
#[derive(Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    #[serde(deserialize_with = "known_format")]
    format: (),
    #[serde(deserialize_with = "parsed")]
    pub(crate) cpus: Option<Cpus>,
    #[serde(deserialize_with = "words")]
    pub(crate) events: Vec<String>,
    #[serde(deserialize_with = "words")]
    pub(crate) groups: Vec<String>,
    #[serde(deserialize_with = "parsed")]
    pub(crate) ring: Option<Ring>,
    pub(crate) fixed: Option<bool>,
    pub(crate) energy: bool,
    /// Event tables to load. In the file, these paths are relative to the file's directory.
    pub(crate) tables: Vec<PathBuf>,
}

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
        let mut config: Self = toml::from_str(text).map_err(|cause| {
            let start = cause.span().map_or(0, |span| span.start);
            let line = 1 + text.bytes().take(start).filter(|&byte| byte == b'\n').count();
            // serde has flattened the error of a bad value into one line, with the cure at its end.
            let (fault, cure) = cause.message().rsplit_once("; try: ").unwrap_or((cause.message(), EXAMPLE));
            Error::invalid(format!("{}:{line}: {fault}", path.display())).with_cure(cure)
        })?;
        for table in &mut config.tables {
            *table = path.with_file_name(&table);
        }
        Ok(config)
    }
}

fn known_format<'de, D: Deserializer<'de>>(input: D) -> std::result::Result<(), D::Error> {
    match u32::deserialize(input)? {
        FORMAT => Ok(()),
        other => {
            let cause =
                Error::invalid(format!("this is format {other}, and this rawpmc reads format {FORMAT}"));
            let cure = if other > FORMAT { "upgrade rawpmc".into() } else { format!("format = {FORMAT}") };
            Err(D::Error::custom(cause.with_cure(cure).reason().to_string()))
        }
    }
}

/// Reads a string, a number, or an array of them, as a list of strings.
fn words<'de, D: Deserializer<'de>>(input: D) -> std::result::Result<Vec<String>, D::Error> {
    let word = |value| match value {
        toml::Value::String(text) => Ok(text),
        toml::Value::Integer(number) => Ok(number.to_string()),
        other => Err(D::Error::custom(format!("expected a string, found {}", other.type_str()))),
    };
    match toml::Value::deserialize(input)? {
        toml::Value::Array(values) => values.into_iter().map(word).collect(),
        value => word(value).map(|word| vec![word]),
    }
}

fn parsed<'de, D, T>(input: D) -> std::result::Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err = Error>,
{
    words(input)?
        .join(",")
        .parse()
        .map(Some)
        .map_err(|cause: Error| D::Error::custom(cause.reason().to_string()))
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
            format: (),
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
