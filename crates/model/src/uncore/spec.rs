//! The text of an event in perf's spelling: `uncore_imc/cas_count_read/` or `amd_l3/event=4,umask=1/`.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde_with::DeserializeFromStr;

use crate::error::{Error, Result};
use crate::events::is_of_a_task;
use crate::events::syntax::core_pmu;
use crate::events::values::number;

const EXAMPLE: &str = "a form such as amd_l3/event=4,umask=1/";

/// What stands between the slashes, or in a file of a PMU's `events` directory.
#[derive(Clone, Debug, Default, PartialEq, Eq, DeserializeFromStr)]
pub struct Terms {
    /// Each `key=value`, with the key in lower case.
    pub values: BTreeMap<String, u64>,
    /// The words that have no value, in lower case. Each names an event, or sets a field to 1.
    pub words: Vec<String>,
    /// The keys that a kernel's event leaves to the user, by `key=?`.
    pub required: Vec<String>,
    /// From `name=`.
    pub label: Option<String>,
}

impl Terms {
    /// These terms, and those of `base` that they do not replace.
    #[must_use]
    pub fn over(&self, base: &Self) -> Self {
        Self {
            values: base.values.clone().into_iter().chain(self.values.clone()).collect(),
            words: [&base.words[..], &self.words].concat(),
            required: [&base.required[..], &self.required].concat(),
            label: self.label.clone(),
        }
    }
}

impl FromStr for Terms {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut terms = Self::default();
        for term in text.split(',').map(str::trim).filter(|term| !term.is_empty()) {
            let Some((key, value)) = term.split_once('=') else {
                terms.words.push(term.to_ascii_lowercase());
                continue;
            };
            match (key.trim().to_ascii_lowercase(), value.trim()) {
                (key, "") => return Err(Error::invalid(format!("`{key}` has no value")).with_cure(EXAMPLE)),
                (key, label) if key == "name" => terms.label = Some(label.into()),
                (key, "?") => terms.required.push(key),
                (key, value) => {
                    let value = number(value).ok_or_else(|| {
                        Error::invalid(format!("`{key}` takes a number, not `{value}`"))
                            .with_cure("decimal, or hex after 0x")
                    })?;
                    if terms.values.insert(key.clone(), value).is_some_and(|earlier| earlier != value) {
                        let cause = format!("`{key}` is given two values");
                        return Err(Error::invalid(cause).with_cure("give it once"));
                    }
                }
            }
        }
        Ok(terms)
    }
}

/// One event of one kind of PMU.
#[derive(Clone, Debug, PartialEq, Eq, DeserializeFromStr)]
pub struct Spec {
    /// The name of a PMU in lower case. Without its final number, it stands for all boxes of that kind.
    pub pmu: String,
    /// What is counted.
    pub terms: Terms,
}

impl Spec {
    /// Whether `text` has a PMU, and that is not a core's. `cycles/period=1/` and `msr/tsc/` have none.
    pub(super) fn is_uncore(text: &str) -> bool {
        let is_core = |pmu: &str| pmu.is_empty() || core_pmu(pmu).is_some();
        text.split_once('/').is_some_and(|(pmu, _)| !is_core(pmu.trim())) && !is_of_a_task(text)
    }
}

impl FromStr for Spec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match Vec::from_iter(text.splitn(3, '/').map(str::trim))[..] {
            [_, "", ""] => Err(Error::invalid("nothing stands between the slashes").with_cure(EXAMPLE)),
            [pmu, terms, ""] => Ok(Self { pmu: pmu.to_ascii_lowercase(), terms: terms.parse()? }),
            [pmu, _, suffix] => {
                Err(Error::invalid(format!("`{pmu}` counts all rings and tasks, so it takes no suffix"))
                    .with_cure(format!("leave out `{suffix}`")))
            }
            _ => Err(Error::invalid("the closing slash is missing").with_cure(EXAMPLE)),
        }
    }
}

/// The `name` of a PMU without the number of its box.
pub fn stem(name: &str) -> &str {
    name.rsplit_once('_').filter(|(_, number)| number.parse::<u32>().is_ok()).map_or(name, |(stem, _)| stem)
}
