//! The tracepoints that tracefs lists.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rawpmc_model::{Code, Error, Result};

/// Where tracefs is mounted by itself, and where debugfs brings it along.
const DIRECTORIES: [&str; 2] = ["/sys/kernel/tracing/events", "/sys/kernel/debug/tracing/events"];

/// The directory of all tracepoints. `name` is the one that is wanted.
fn directory(name: &str) -> Result<&'static Path> {
    let attempts = DIRECTORIES.map(|directory| fs::read_dir(directory).map(|_| Path::new(directory)));
    let found = attempts.iter().flatten().next().copied();
    found.ok_or_else(|| match &attempts[0] {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => forbidden(name),
        _ => Error::unavailable(format!(
            "`{name}` is no event, and to be a tracepoint it needs tracefs mounted"
        ))
        .with_cure("sudo mount -t tracefs nodev /sys/kernel/tracing"),
    })
}

fn forbidden(name: &str) -> Error {
    let cause = format!("`{name}` is no event, and this user may not look it up among the tracepoints");
    Code::Forbidden.because(cause).with_cure("the same with sudo").into()
}

/// The number that perf knows the tracepoint by. `text` is `subsystem:event`, and then any suffixes.
pub(super) fn id(text: &str) -> Result<u64> {
    let (directory, path) = (directory(text)?, PathBuf::from_iter(text.split([':', '/']).take(2)));
    let id = fs::read_to_string(directory.join(path).join("id"));
    id.and_then(|id| id.trim().parse().map_err(io::Error::other)).map_err(|error| match error.kind() {
        ErrorKind::PermissionDenied => forbidden(text),
        _ => unknown(directory, text),
    })
}

fn unknown(directory: &Path, text: &str) -> Error {
    let error = Error::invalid(format!("no event or tracepoint is called `{text}`"));
    #[cfg(feature = "tables")]
    if let Some(near) =
        rawpmc_model::events::suggestions(text, names(directory, "*", "*").iter().map(|it| &it[..]))
    {
        return error.with_cure(near);
    }
    error.with_cure(format!("the names in {}", directory.display()))
}

/// The tracepoints that `text` matches, each with its suffixes. `None` unless it is a tracepoint with wildcards.
#[cfg(feature = "tables")]
pub(crate) fn matching(text: &str) -> Result<Option<Vec<String>>> {
    let pattern = rawpmc_model::events::tracepoint_pattern(text);
    let has_wildcard = |word: &str| word.contains(['*', '?', '[']);
    let Some((subsystem, event, after)) = pattern.filter(|it| has_wildcard(it.0) || has_wildcard(it.1))
    else {
        return Ok(None);
    };
    let directory = directory(text)?;
    let found = Vec::from_iter(names(directory, subsystem, event).into_iter().map(|name| name + after));
    if found.is_empty() { Err(unknown(directory, text)) } else { Ok(Some(found)) }
}

#[cfg(feature = "tables")]
fn names(directory: &Path, subsystem: &str, event: &str) -> Vec<String> {
    let ids = glob::glob(&format!("{}/{subsystem}/{event}/id", directory.display()));
    let name = |id: PathBuf| Some(id.parent()?.strip_prefix(directory).ok()?.to_str()?.replace('/', ":"));
    ids.into_iter().flatten().flatten().filter_map(name).collect()
}
