//! `rawpmc_report`: results that no longer change, and that any thread may read.

use std::collections::HashMap;
use std::ffi::{CString, OsStr, c_char, c_uint};
use std::os::unix::ffi::OsStrExt;
use std::ptr;
use std::sync::OnceLock;

use rawpmc::Verdict;
use rawpmc_linux::machine::measured_here;
use rawpmc_model::report::{Region, Report, VERDICTS, Value};
use rawpmc_model::{Absent, Code, joined};

use crate::boundary::{
    Failure, In, NO_COUNT, Out, Result, Status, Stream, Text, answer, c_string, guarded, required, status_of,
};
use crate::options::variant;

/// A report, and the strings of it that C may hold pointers to.
pub struct Snapshot {
    report: Report,
    titles: Vec<CString>,
    /// The index of the first region with each title.
    indices: HashMap<Vec<u8>, usize>,
    /// For each region, the names of its values.
    events: Vec<Vec<CString>>,
    texts: [OnceLock<CString>; FORMATS.len()],
}

/// These two are indexed by the values of `rawpmc_format` and `rawpmc_statistic`.
const FORMATS: [fn(&Report) -> String; 3] = [
    |report| format!("{report}\n"),
    |report| measured_here(report).to_csv(),
    |report| measured_here(report).to_json(),
];
const STATISTICS: [fn(&Value) -> Option<u64>; 5] = [
    |value| Some(value.total),
    |value| value.has_range().then_some(value.min),
    |value| (value.count > 0).then_some(value.median),
    |value| value.has_range().then_some(value.p99),
    |value| value.has_range().then_some(value.max),
];

impl Snapshot {
    pub fn new(report: Report) -> Box<Self> {
        let titles = Vec::from_iter(report.regions.iter().map(|region| c_string(&region.title())));
        let indices =
            titles.iter().enumerate().rev().map(|(at, title)| (title.as_bytes().into(), at)).collect();
        let names = |region: &Region| region.values.iter().map(|value| c_string(&value.name)).collect();
        let events = report.regions.iter().map(names).collect();
        Box::new(Self { report, titles, indices, events, texts: Default::default() })
    }

    fn text(&self, format: c_uint) -> Result<&CString> {
        let render = variant(&FORMATS, format, "format")?;
        Ok(self.texts[format as usize].get_or_init(|| c_string(&render(&self.report))))
    }

    fn index(&self, title: Text) -> Result<usize> {
        let wanted = title.get("name of the region")?;
        let index = self.indices.get(wanted.as_bytes()).copied();
        let message = || format!("the report has no region `{wanted}`");
        index.ok_or_else(|| Failure::new(Status::Absent, Code::NotMeasured, message()))
    }
}

pub fn find(snapshot: In<'_, Snapshot>, title: Text) -> Result<(&Report, &Region)> {
    let snapshot = required(snapshot, "report")?;
    Ok((&snapshot.report, &snapshot.report.regions[snapshot.index(title)?]))
}

pub fn why_absent(report: &Report, region: &Region, name: &str) -> Failure {
    let (code, reason) = match Absent::find(&report.absent(region), name) {
        _ if region.calls_with(Verdict::Invalid) == region.calls => {
            (region.reasons.first().map_or(Code::Invalid, |reason| reason.code), joined(&region.reasons))
        }
        Some(absent) => (absent.reason.code, absent.reason.to_string()),
        None => {
            let counted = Vec::from_iter(region.values.iter().map(|value| &value.name[..])).join(", ");
            let cause = "it was not asked for, or is another kind of value";
            (Code::NotMeasured, format!("{cause}; the counts are {counted}"))
        }
    };
    Failure::new(Status::Absent, code, format!("`{name}` has no value: {reason}"))
}

pub fn value<'a>(report: &Report, region: &'a Region, name: &str) -> Result<&'a Value> {
    region.value(name).ok_or_else(|| why_absent(report, region, name))
}

pub fn metric(report: &Report, region: &Region, name: &str) -> Result<f64> {
    report.metric(region, name).map(|metric| metric.value).ok_or_else(|| why_absent(report, region, name))
}

pub fn save(report: &Report, path: Text) -> Result<()> {
    rawpmc_linux::save::save(report, OsStr::from_bytes(path.bytes("path")?).as_ref())?;
    Ok(())
}

fn text_or_null(text: impl FnOnce() -> Result<*const c_char>) -> *const c_char {
    guarded(text).unwrap_or(ptr::null())
}

fn nth(texts: &[CString], index: usize) -> *const c_char {
    texts.get(index).map_or(ptr::null(), |text| text.as_ptr())
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_report_free(report: Option<Box<Snapshot>>) {
    drop(report);
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_report_text(report: In<'_, Snapshot>, format: c_uint) -> *const c_char {
    text_or_null(|| Ok(required(report, "report")?.text(format)?.as_ptr()))
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_report_print(report: In<'_, Snapshot>, format: c_uint, stream: Stream) -> Status {
    status_of(|| stream.write(required(report, "report")?.text(format)?.as_bytes()))
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_report_save(report: In<'_, Snapshot>, path: Text) -> Status {
    status_of(|| save(&required(report, "report")?.report, path))
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_report_region(report: In<'_, Snapshot>, index: usize) -> *const c_char {
    text_or_null(|| Ok(nth(&required(report, "report")?.titles, index)))
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_report_event(report: In<'_, Snapshot>, region: Text, index: usize) -> *const c_char {
    text_or_null(|| {
        let snapshot = required(report, "report")?;
        Ok(nth(&snapshot.events[snapshot.index(region)?], index))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_report_calls(
    report: In<'_, Snapshot>,
    region: Text,
    at_least: c_uint,
    calls: Out<'_, u64>,
) -> Status {
    answer(calls, NO_COUNT, || {
        let mut worst_first = VERDICTS;
        worst_first.reverse();
        let worst = variant(&worst_first, at_least, "verdict")?;
        Ok(find(report, region)?.1.verdicts.at_least(worst))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_report_get(
    report: In<'_, Snapshot>,
    region: Text,
    name: Text,
    statistic: c_uint,
    count: Out<'_, u64>,
) -> Status {
    answer(count, NO_COUNT, || {
        let ((report, region), name) = (find(report, region)?, name.get("name")?);
        let message = || format!("`{name}` has only a total, since its calls were not counted one by one");
        let absent = || Failure::new(Status::Absent, Code::NoValue, message());
        variant(&STATISTICS, statistic, "statistic")?(value(report, region, name)?).ok_or_else(absent)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_report_metric(
    report: In<'_, Snapshot>,
    region: Text,
    name: Text,
    value: Out<'_, f64>,
) -> Status {
    answer(value, f64::NAN, || {
        let (report, region) = find(report, region)?;
        metric(report, region, name.get("name")?)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_report_imbalance(
    report: In<'_, Snapshot>,
    region: Text,
    name: Text,
    imbalance: Out<'_, f64>,
) -> Status {
    answer(imbalance, f64::NAN, || {
        let ((report, region), name) = (find(report, region)?, name.get("name")?);
        let message = || format!("`{name}` has no imbalance: it is not a sum of several threads, or it is 0");
        let absent = || Failure::new(Status::Absent, Code::NoValue, message());
        value(report, region, name)?.imbalance().ok_or_else(absent)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_report_joules(
    report: In<'_, Snapshot>,
    region: Text,
    domain: Text,
    joules: Out<'_, f64>,
) -> Status {
    answer(joules, f64::NAN, || {
        let ((report, region), domain) = (find(report, region)?, domain.get("domain")?);
        region.domain(domain).map(|energy| energy.joules).ok_or_else(|| why_absent(report, region, domain))
    })
}
