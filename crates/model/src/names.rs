//! The names that results reserve, and when two names mean the same event.
//!
//! [`find_named`] is the one rule for that. A request adds a condition to it, since three of perf's names
//! differ from portable ones only in letter case: see [`is_same_request`].

use indexmap::IndexMap;
pub use rawpmc_read::names::find_named;

/// The value of every region that holds its wall time in nanoseconds.
pub const TIME: &str = "time";
/// The value that holds a region's length in ticks of the time-stamp counter.
pub const TSC: &str = "tsc";
/// The value that holds for how many nanoseconds the PMUs outside the cores were counted.
pub const UNCORE_TIME: &str = "uncore-time";
/// The region that is a whole command, so that each of its calls is a run.
pub const TOTAL: &str = "total";
/// The event by which passes are checked to have done the same work.
pub const INSTRUCTIONS: &str = "instructions";

/// The value that holds the work in `unit` that a region has declared.
pub fn declared(unit: &str) -> String {
    format!("declared-{unit}")
}

/// Whether `event` is one of perf's names that differ from a portable name only in letter case.
pub fn is_perfs_spelling(event: &str) -> bool {
    let mut words = event.split(['/', ',', ':']).map(str::trim);
    words.any(|word| ["LLC-misses", "dTLB-load-misses", "iTLB-misses"].contains(&word))
}

/// `names` without those that only spell another in other letter case.
pub fn distinct<'a>(names: impl IntoIterator<Item = &'a str>) -> impl Iterator<Item = &'a str> {
    let keyed = names.into_iter().map(|name| ((name.to_ascii_lowercase(), is_perfs_spelling(name)), name));
    IndexMap::<_, _>::from_iter(keyed).into_values()
}

/// Whether `wanted` stands for the event that was requested as `name`.
pub fn answers_to(name: &str, wanted: &str) -> bool {
    find_named([name], wanted, |&name| (name, "")).is_some()
}

/// Whether two entries of a list of events ask for the same.
pub fn is_same_request(a: &str, b: &str) -> bool {
    answers_to(a, b) && answers_to(b, a) && is_perfs_spelling(a) == is_perfs_spelling(b)
}
