//! One table file, as `docs/tables.md` describes it.

#![allow(missing_docs, reason = "the fields are the keys of docs/tables.md")]

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};
use toml::Spanned;

pub use super::bits::*;
use super::values::{Codes, CounterSet, Expression, Numbers};
use super::{generic, syntax};
use crate::error::{Error, Result};
use crate::event::Software;
use crate::events::model::Models;
use crate::formula::Better;
use crate::names::TIME;
use crate::processor::Vendor;

/// The version of the format.
pub const FORMAT: u32 = 1;

type Section<T> = BTreeMap<Spanned<String>, T>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TableFile {
    pub format: Option<u32>,
    pub name: Option<String>,
    pub source: Option<String>,
    pub extends: Option<Spanned<String>>,
    /// Other files of `events/`; the build script follows it.
    pub include: Option<Spanned<Vec<String>>>,
    pub models: Vec<Models>,
    pub vendor: Option<Vendor>,
    pub pmu_names: Vec<String>,
    pub counters: Option<AssumedCounters>,
    pub rules: Vec<Spanned<Rule>>,
    pub portable: Section<Portable>,
    pub aliases: Section<String>,
    pub absent: Section<String>,
    pub events: Section<Definition>,
    pub perf: Section<Definition>,
    pub metrics: Section<Metric>,
    pub vendor_metrics: Section<VendorDefinition>,
    pub groups: Section<Group>,
}

/// The counters that `--model` assumes. On a real CPU, those of CPUID are used.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table of counters")]
pub struct AssumedCounters {
    pub version: u8,
    pub general: CounterSet,
    pub general_smt_off: Option<CounterSet>,
    pub fixed: CounterSet,
    pub width: Option<u8>,
    pub smt: bool,
    pub any_thread: bool,
    pub umask2: bool,
    pub equal: bool,
}

/// What holds for every event with one of some codes, however it is named.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub codes: Codes,
    pub counters: Option<CounterSet>,
    pub fixed: Option<u8>,
    pub stands_in_for: Option<u8>,
    #[serde(default)]
    pub msr: Numbers,
    #[serde(default)]
    pub alone: bool,
    #[serde(default)]
    pub merged: bool,
    #[serde(default)]
    pub leaks: bool,
    #[serde(default)]
    pub provoked: bool,
    pub note: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Portable {
    pub label: String,
    pub description: String,
}

/// One event.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Definition {
    pub event: Numbers,
    pub umask: Numbers,
    pub umask2: u8,
    pub cmask: u8,
    pub edge: bool,
    pub invert: bool,
    pub any_thread: bool,
    pub equal: bool,
    pub msr: Numbers,
    pub msr_value: Numbers,
    pub fixed: Option<u8>,
    pub counters: Option<CounterSet>,
    pub counters_smt_off: Option<CounterSet>,
    pub alone: bool,
    pub architectural: Option<u8>,
    pub only_as: Option<String>,
    pub deprecated: bool,
    pub errata: Option<String>,
    pub label: Option<String>,
    pub description: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Metric {
    pub formula: Expression,
    pub label: Option<String>,
    #[serde(default)]
    pub unit: String,
    pub better: Option<Better>,
    pub level: Option<u8>,
    pub parent: Option<String>,
}

/// One of the vendor's metrics. Other formulas and thresholds see its value before `scale` is applied.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct VendorDefinition {
    pub formula: Option<Expression>,
    pub needs: Option<Lack>,
    pub assumes: Option<String>,
    pub level: Option<u8>,
    pub parent: Option<String>,
    pub threshold: Option<Expression>,
    pub scale: Option<f64>,
    pub unit: Option<String>,
    pub better: Option<Better>,
    pub scope: Option<MetricScope>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    pub description: Option<String>,
}

/// What a metric needs that a core's counters do not give.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Lack {
    Uncore,
    Energy,
    Registers,
    Sampling,
    Sibling,
    Tsx,
    Notation,
}

/// The smallest part of the machine for which a metric holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum MetricScope {
    #[default]
    Thread,
    Core,
    System,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Group {
    pub description: String,
    pub events: Vec<String>,
    pub metrics: Vec<String>,
    /// Metrics that are left out where the group would not fit the general counters.
    pub spare: Vec<String>,
    /// Metrics that have another formula within this group.
    pub with: BTreeMap<String, Expression>,
    pub note: Option<String>,
}

impl Definition {
    /// The selector of alternative `index`; `None` if only a fixed counter counts it.
    pub fn config(&self, index: usize) -> Option<u64> {
        let code = selector(self.event.nth(index), self.umask.nth(index) | u64::from(self.umask2) << 8);
        (!self.event.0.is_empty()).then_some(code | self.modifiers())
    }

    pub(super) fn modifiers(&self) -> u64 {
        let flags =
            [(self.edge, EDGE), (self.invert, INVERT), (self.any_thread, ANY_THREAD), (self.equal, EQUAL)];
        flags.iter().filter(|(set, _)| *set).fold(u64::from(self.cmask) << 24, |bits, (_, bit)| bits | bit)
    }

    /// Checks that its fields fit together. The error says what is wrong.
    pub fn check(&self) -> std::result::Result<(), String> {
        let count = |numbers: &Numbers| numbers.0.len();
        let unpaired = |numbers| count(numbers) > 1 && count(numbers) != count(&self.msr);
        let faults = [
            (count(&self.event) == 0 && self.fixed.is_none(), "it needs `event` or `fixed`"),
            (count(&self.event) == 0 && count(&self.umask) + count(&self.msr) > 0, "it needs `event`"),
            (self.event.0.iter().any(|&event| event > 0xfff), "`event` has at most 12 bits"),
            (self.umask.0.iter().any(|&umask| umask > 0xff), "`umask` has 8 bits; the rest is `umask2`"),
            (
                self.fixed.is_some() && (self.modifiers() & !ANY_THREAD != 0 || count(&self.msr) > 0),
                "a fixed counter takes no modifier but `any_thread`",
            ),
            (self.fixed.is_some_and(|fixed| fixed > 15), "`fixed` is at most 15"),
            (count(&self.msr_value) != count(&self.msr).min(1), "`msr` goes with one `msr_value`"),
            (unpaired(&self.event) || unpaired(&self.umask), "a list of codes needs one `msr` for each"),
        ];
        faults.iter().find(|(found, _)| *found).map_or(Ok(()), |&(_, fault)| Err(fault))?;
        self.msr.check_registers()
    }
}

impl VendorDefinition {
    /// Checks that its fields fit together. The error says what is wrong.
    pub fn check(&self) -> std::result::Result<(), &'static str> {
        let faults = [
            (self.formula.is_some() == self.needs.is_some(), "it needs either `formula` or `needs`"),
            (self.level == Some(0), "`level` starts at 1"),
            // A root has no parent, so no walk down from a root can meet a circle.
            (self.parent.is_some() != (self.level > Some(1)), "`parent` goes with a `level` of 2 or more"),
            (self.scale.is_some_and(|scale| !scale.is_normal()), "`scale` is a number other than 0"),
        ];
        faults.iter().find(|(found, _)| *found).map_or(Ok(()), |&(_, fault)| Err(fault))
    }
}

/// Where in the text something is wrong, and what.
type Problem = (usize, String);

impl TableFile {
    /// Reads and checks `text`. An error names `origin`, the line and the cause.
    pub fn parse(text: &str, origin: &str) -> Result<Self> {
        let unreadable = |error: toml::de::Error| {
            (error.span().map_or(0, |span| span.start), error.message().trim_end().to_owned())
        };
        let checked = toml::from_str::<Self>(text).map_err(unreadable).and_then(Self::checked);
        let declared = || text.parse::<toml::Table>().ok()?.get("format")?.as_integer();
        checked.map_err(|(offset, cause)| match declared() {
            Some(format) if format != i64::from(FORMAT) => {
                Error::invalid(format!("{origin} has format {format}, and this rawpmc reads format {FORMAT}"))
                    .with_cure("a later release of rawpmc")
            }
            _ => error_at(text, origin, offset, &cause),
        })
    }

    fn checked(self) -> std::result::Result<Self, Problem> {
        if self.format.is_some_and(|format| format != FORMAT) {
            return Err((0, "unknown format".into()));
        }
        check_names(self.events.keys().chain(self.aliases.keys()))?;
        check_names(self.metrics.keys())?;
        check_names(self.vendor_metrics.keys())?;
        check_names(self.groups.keys())?;
        check_names(self.perf.keys())?;
        let is_listed =
            |name: &str| generic::listed_name(name).is_some_and(|it| it.eq_ignore_ascii_case(name));
        if let Some(name) = self.perf.keys().find(|name| !is_listed(name.get_ref())) {
            return Err((name.span().start, format!("`perf list` has no generic event `{name}`")));
        }
        for (name, event) in self.events.iter().chain(&self.perf) {
            check_event_name(name.get_ref())
                .and_then(|()| event.check())
                .map_err(|cause| (name.span().start, format!("event `{name}`: {cause}")))?;
        }
        for (name, metric) in &self.vendor_metrics {
            metric.check().map_err(|cause| (name.span().start, format!("metric `{name}`: {cause}")))?;
        }
        for rule in &self.rules {
            let Rule { msr, codes, .. } = rule.get_ref();
            msr.check_registers().map_err(|cause| (rule.span().start, cause))?;
            if msr.0.len() > 1 && msr.0.len() != codes.0.len() {
                return Err((rule.span().start, "a list in `msr` needs one code for each".into()));
            }
        }
        match self.groups.iter().find(|(_, group)| group.events.is_empty() && group.metrics.is_empty()) {
            Some((name, _)) => {
                Err((name.span().start, format!("group `{name}` needs `events` or `metrics`")))
            }
            None => Ok(self),
        }
    }
}

/// Refuses a name that a user could not ask for, because it would be read as something else.
pub fn check_event_name(name: &str) -> std::result::Result<(), String> {
    let is_taken =
        Software::ALL.map(Software::name).iter().chain(&[TIME]).any(|it| it.eq_ignore_ascii_case(name));
    match syntax::parse(name) {
        _ if is_taken => Err("that name is taken".into()),
        Ok(spec) if spec.name.as_deref() == Some(name) => Ok(()),
        _ => {
            Err("that name reads as a raw code or a suffix, or holds more than letters, digits and _.-"
                .into())
        }
    }
}

fn check_names<'a>(names: impl Iterator<Item = &'a Spanned<String>>) -> std::result::Result<(), Problem> {
    let mut seen = HashSet::new();
    for name in names {
        if !syntax::is_valid_name(name.get_ref()) {
            return Err((
                name.span().start,
                format!("the name `{name}` may hold only letters, digits and _.:=-"),
            ));
        }
        if !seen.insert(name.get_ref().to_ascii_lowercase()) {
            return Err((
                name.span().start,
                format!("`{name}` is defined twice; letter case does not count"),
            ));
        }
    }
    Ok(())
}

pub(super) fn error_at(text: &str, origin: &str, offset: usize, cause: &str) -> Error {
    let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
    let cure = "correct that line, as docs/tables.md describes; a name with a dot goes in quotes";
    Error::invalid(format!("{origin}:{line}: {cause}")).with_cure(cure)
}
