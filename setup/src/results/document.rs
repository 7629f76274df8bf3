//! Format 1 as it is read: the fixed keys are enough, and unknown ones are ignored.

use std::collections::BTreeSet;
use std::collections::HashMap;
use std::fmt;
use std::marker::PhantomData;

use rawpmc::{Error, Verdict};
use rawpmc_model::event::Absent;
use rawpmc_model::formula::{Better, Formula};
use rawpmc_model::reason::{Code, Reason};
use rawpmc_model::report::{
    Across, Energy, Machine, Origin, Percentiles, Region, Report, Run, TIME, TSC, VERDICTS, Value, Verdicts,
};
use serde::de::{self, DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value as Json;

use super::runs;

/// A count. Scripts write `1030000.0` as readily as `1030000`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "serde_json::Number")]
struct Count(u64);

impl TryFrom<serde_json::Number> for Count {
    type Error = String;

    fn try_from(number: serde_json::Number) -> Result<Self, String> {
        let rounded = || format!("{:.0}", number.as_f64().filter(|number| *number >= 0.0)?).parse().ok();
        number.as_u64().or_else(rounded).map(Self).ok_or_else(|| format!("{number} is not a count"))
    }
}

/// A `T` whose whole numbers may be written as `4.0` too.
#[derive(Default)]
struct Lenient<T>(T);

impl<'de, T: DeserializeOwned> Deserialize<'de> for Lenient<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut json = Json::deserialize(deserializer)?;
        make_integers(&mut json);
        serde_json::from_value(json).map(Self).map_err(de::Error::custom)
    }
}

/// Replaces each number in `json` that is whole and not negative by an integer.
pub(super) fn make_integers(json: &mut Json) {
    match json {
        Json::Array(items) => items.iter_mut().for_each(make_integers),
        Json::Object(entries) => entries.values_mut().for_each(make_integers),
        Json::Number(number) if number.as_f64().is_some_and(|number| number.fract() == 0.0) => {
            Count::try_from(number.clone()).into_iter().for_each(|Count(count)| *number = count.into());
        }
        _ => {}
    }
}

/// A JSON object in the order of its entries, whose keys differ in more than letter case.
struct Entries<T>(Vec<(String, T)>);

impl<T> Default for Entries<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Entries<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(EntriesVisitor(PhantomData))
    }
}

struct EntriesVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for EntriesVisitor<T> {
    type Value = Entries<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Entries<T>, A::Error> {
        let (mut entries, mut seen) = (Vec::new(), BTreeSet::new());
        while let Some((key, entry)) = map.next_entry::<String, T>()? {
            let key = key.trim();
            if !seen.insert(key.to_ascii_lowercase()) {
                return Err(de::Error::custom(format_args!("`{key}` is given twice")));
            }
            entries.push((key.into(), entry));
        }
        Ok(Entries(entries))
    }
}

#[derive(Deserialize)]
pub(super) struct Document {
    backend: String,
    ring: String,
    command: Option<String>,
    machine: Option<Lenient<Machine>>,
    runs: Option<Count>,
    #[serde(default)]
    merged_from: Lenient<Vec<Origin>>,
    #[serde(default)]
    notes: Vec<String>,
    #[serde(default)]
    formulas: Vec<FormulaEntry>,
    regions: Vec<RegionEntry>,
}

#[derive(Deserialize)]
#[serde(expecting = "a formula")]
struct FormulaEntry {
    #[serde(flatten)]
    formula: Formula,
    better: Option<Better>,
}

#[derive(Deserialize)]
#[serde(expecting = "a region")]
struct RegionEntry {
    name: String,
    #[serde(default)]
    parents: Vec<String>,
    thread: Option<String>,
    cpu: Option<Lenient<usize>>,
    calls: Count,
    #[serde(default)]
    verdicts: Entries<Count>,
    #[serde(default)]
    reasons: Vec<String>,
    #[serde(default)]
    reason_codes: Vec<Code>,
    values: Entries<ValueEntry>,
    #[serde(default)]
    energy: Entries<EnergyEntry>,
    #[serde(default)]
    unavailable: Entries<String>,
    #[serde(default)]
    unavailable_codes: HashMap<String, Code>,
    #[serde(default, rename = "run_totals")]
    runs: Lenient<Vec<Run>>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with \"total\" and \"median\"")]
struct ValueEntry {
    label: Option<String>,
    total: Count,
    median: Option<Count>,
    uncorrected: Option<Count>,
    #[serde(default)]
    estimated: bool,
    count: Option<Count>,
    min: Option<Count>,
    p99: Option<Count>,
    max: Option<Count>,
    #[serde(default)]
    percentiles: Percentiles,
    quartiles: Option<(Count, Count)>,
    median_bounds: Option<(Count, Count)>,
    across: Option<Lenient<Across>>,
    #[serde(default)]
    samples: Vec<Count>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with \"joules\" and \"watts\"")]
struct EnergyEntry {
    joules: f64,
    watts: f64,
    idle_watts: Option<f64>,
    mark: Option<String>,
    #[serde(default)]
    mark_codes: Vec<Code>,
}

/// The reasons with these lines and codes.
fn reasons(lines: impl IntoIterator<Item = String>, codes: &[Code]) -> Vec<Reason> {
    lines.into_iter().enumerate().map(|(index, line)| reason(line, codes.get(index).copied())).collect()
}

/// The first release saved no codes, so those that decide something are told from its words.
fn reason(line: String, code: Option<Code>) -> Reason {
    let known = [
        ("the command did not succeed", Code::CommandFailed),
        ("`rawpmc run` has the counters", Code::RunHasCounters),
        ("perf would overwrite the counters", Code::CpuIsSetUp),
    ];
    let by_words = || known.into_iter().find(|(words, _)| line.contains(words)).map(|(_, code)| code);
    Reason::from_line(code.or_else(by_words).unwrap_or_default(), &line)
}

/// The lines that were joined into an energy's mark. A cure belongs to the line before it.
fn lines_of(mark: Option<&str>) -> Vec<String> {
    let parts: Vec<&str> = mark.into_iter().flat_map(|mark| mark.split("; ")).collect();
    parts.chunk_by(|_, next| next.starts_with("try: ")).map(|line| line.join("; ")).collect()
}

impl Document {
    pub(super) fn into_report(self) -> Result<Report, String> {
        let one_line = |error: Error| error.reason().to_string();
        let mut report =
            Report::new(self.backend.parse().map_err(one_line)?, self.ring.parse().map_err(one_line)?);
        // Never `None`, which would be saved again as measured on this machine.
        report.machine = Some(self.machine.unwrap_or_default().0);
        (report.command, report.notes, report.merged_from) = (self.command, self.notes, self.merged_from.0);
        let formula = |FormulaEntry { formula, better }| Formula { better, ..formula };
        report.formulas = self.formulas.into_iter().map(formula).collect();
        for entry in self.regions {
            let name = entry.name.clone();
            let mut region = entry.into_region().map_err(|fault| format!("region `{name}` {fault}"))?;
            // Whether a metric has a result is worked out anew, also after a merge.
            region.unavailable.retain(|absent| report.formulas.iter().all(|known| known.name != absent.name));
            for value in region.values.iter_mut().filter(|value| contradicts_itself(value)) {
                keep_only_the_median(value);
                let name = format!("`{}` in `{name}`", value.name);
                report
                    .notes
                    .push(format!("the percentiles of {name} contradict its median, and are ignored"));
            }
            runs::forget_contradicted(&mut region);
            report.regions.push(region);
        }
        report.runs = self.runs.map_or_else(|| runs::count(&report), |Count(runs)| runs).max(1);
        Ok(report)
    }
}

impl RegionEntry {
    fn into_region(self) -> Result<Region, String> {
        let Count(calls) = self.calls;
        let verdicts = verdicts(self.verdicts, calls)?;
        let valid = calls - verdicts[Verdict::Invalid];
        let values = self.values.0.into_iter().map(|(name, entry)| {
            let clock = [TIME, TSC].into_iter().find(|clock| clock.eq_ignore_ascii_case(&name));
            entry.into_value(clock.unwrap_or(&name), if clock.is_some() { calls } else { valid })
        });
        let energy = self.energy.0.into_iter().map(|(domain, entry)| {
            let EnergyEntry { joules, watts, idle_watts, mark, mark_codes } = entry;
            Energy {
                domain,
                joules,
                watts,
                idle_watts,
                marks: reasons(lines_of(mark.as_deref()), &mark_codes),
            }
        });
        Ok(Region {
            name: self.name,
            parents: self.parents,
            thread: self.thread,
            cpu: self.cpu.map(|cpu| cpu.0),
            calls,
            verdicts,
            reasons: reasons(self.reasons, &self.reason_codes),
            runs: self.runs.0,
            values: values.collect(),
            energy: energy.collect(),
            unavailable: self
                .unavailable
                .0
                .into_iter()
                .map(|(name, line)| Absent {
                    reason: reason(line, self.unavailable_codes.get(&name).copied()),
                    name,
                })
                .collect(),
        })
    }
}

/// Calls that the file gives no verdict are unchecked.
fn verdicts(entries: Entries<Count>, calls: u64) -> Result<Verdicts, String> {
    let (mut verdicts, mut rest) = (Verdicts::default(), calls);
    for (name, Count(count)) in entries.0 {
        let verdict = VERDICTS.into_iter().find(|verdict| verdict.name().eq_ignore_ascii_case(&name));
        let verdict = verdict.ok_or_else(|| format!("has the unknown verdict `{name}`"))?;
        rest = rest.checked_sub(count).ok_or("has more verdicts than calls")?;
        verdicts[verdict] += count;
    }
    verdicts[Verdict::Unchecked] += rest;
    Ok(verdicts)
}

impl ValueEntry {
    fn into_value(self, name: &str, calls: u64) -> Value {
        let Count(total) = self.total;
        let label = self.label.as_deref().unwrap_or(name);
        let mut value = Value {
            estimated: self.estimated,
            percentiles: self.percentiles,
            across: self.across.map(|across| across.0),
            samples: self.samples.iter().map(|sample| sample.0).collect(),
            ..Value::single(name, label, total, self.uncorrected.map_or(total, |count| count.0))
        };
        let pair = |(Count(low), Count(high))| (low, high);
        if let (Some(min), Some(p99), Some(max)) = (self.min, self.p99, self.max) {
            value.count = self.count.map_or(calls, |count| count.0);
            (value.min, value.p99, value.max) = (min.0, p99.0, max.0);
            (value.quartiles, value.median_bounds) = (self.quartiles.map(pair), self.median_bounds.map(pair));
        } else if !value.samples.is_empty() {
            value.summarise_samples(&value.samples.clone());
        } else if calls != 1 {
            value.count = self.median.map_or(0, |_| self.count.map_or(calls, |count| count.0));
            value.median_only = true;
        }
        value.median = self.median.map_or(value.median, |median| median.0);
        value
    }
}

/// Happens when a script changes the fixed keys of a saved result and leaves the others.
fn contradicts_itself(value: &Value) -> bool {
    let pairs = [Some((value.min, value.p99)), value.quartiles];
    let ordered = |(low, high)| [value.min, low, value.median, high, value.max].is_sorted();
    // Those of a few runs may reach beyond the calls.
    let is_bounded = value.median_bounds.is_none_or(|(low, high)| (low..=high).contains(&value.median));
    value.has_range() && !(is_bounded && pairs.into_iter().flatten().all(ordered))
}

fn keep_only_the_median(value: &mut Value) {
    (value.median_only, value.quartiles, value.median_bounds) = (true, None, None);
    value.samples.clear();
}
