//! Numbers and objects that are read as a script may have written them.

use std::collections::HashSet;
use std::fmt;

use indexmap::IndexMap;
use serde::de::{self, DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value as Json;

/// A count. Scripts write `1030000.0` as readily as `1030000`.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(try_from = "serde_json::Number")]
pub(super) struct Count(pub u64);

impl TryFrom<serde_json::Number> for Count {
    type Error = String;

    fn try_from(number: serde_json::Number) -> Result<Self, String> {
        let rounded = || format!("{:.0}", number.as_f64().filter(|number| *number >= 0.0)?).parse().ok();
        number.as_u64().or_else(rounded).map(Self).ok_or_else(|| format!("{number} is not a count"))
    }
}

/// A `T` whose whole numbers may be written as `4.0` too.
#[derive(Default, Serialize)]
pub(super) struct Lenient<T>(pub T);

impl<T> Lenient<Vec<T>> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Lenient<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut json = Json::deserialize(deserializer)?;
        make_integers(&mut json);
        serde_json::from_value(json).map(Self).map_err(de::Error::custom)
    }
}

/// Replaces each number in `json` that is whole and not negative by an integer.
pub fn make_integers(json: &mut Json) {
    match json {
        Json::Array(items) => items.iter_mut().for_each(make_integers),
        Json::Object(entries) => entries.values_mut().for_each(make_integers),
        Json::Number(number) if number.as_f64().is_some_and(|number| number.fract() == 0.0) => {
            Count::try_from(number.clone()).into_iter().for_each(|Count(count)| *number = count.into());
        }
        _ => {}
    }
}

/// A JSON object that keeps the order of its keys. No two keys may differ only in letter case.
#[derive(Serialize)]
pub(super) struct Object<T>(pub IndexMap<String, T>);

impl<T> Object<T> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<T> Default for Object<T> {
    fn default() -> Self {
        Self(IndexMap::new())
    }
}

/// Of two entries with one key in any letter case, the first is kept.
impl<'a, T> FromIterator<(&'a str, T)> for Object<T> {
    fn from_iter<I: IntoIterator<Item = (&'a str, T)>>(entries: I) -> Self {
        let mut seen = HashSet::new();
        let entries = entries.into_iter().filter(|(key, _)| seen.insert(key.to_ascii_lowercase()));
        Self(entries.map(|(key, entry)| (key.into(), entry)).collect())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

/// `IndexMap` alone would let a repeated key replace the earlier entry without an error.
impl<'de, T: Deserialize<'de>> Visitor<'de> for Object<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        let mut seen = HashSet::new();
        while let Some((key, entry)) = map.next_entry::<String, T>()? {
            let key = key.trim();
            if !seen.insert(key.to_ascii_lowercase()) {
                return Err(de::Error::custom(format_args!("`{key}` is given twice")));
            }
            self.0.insert(key.into(), entry);
        }
        Ok(self)
    }
}
