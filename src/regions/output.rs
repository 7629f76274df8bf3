//! Saving the regions when the program exits.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{fs, process};

use super::{regions_report, registry};
use crate::perf::Loan;
use crate::report::{expand_path, replace_file};

/// From `linux/sched.h`: the process has forked, and has not called `exec` since.
const PF_FORKNOEXEC: u64 = 0x40;

pub(super) extern "C" fn save() {
    let patterns = ["RAWPMC_OUTPUT", Loan::OUTPUT_VARIABLE].map(crate::sys::environment::variable);
    let [users, runs] =
        patterns.map(|pattern| pattern.filter(|pattern| !pattern.is_empty()).map(PathBuf::from));
    if users.is_none() && runs.is_none() || registry::lock().threads_seen == 0 {
        return;
    }
    let own = |pattern: PathBuf| if is_forked() { for_child(pattern) } else { pattern };
    let report = regions_report();
    let users = users.map(|pattern| report.save(own(pattern)).map(drop));
    let runs = runs.map(|pattern| replace_file(&expand_path(&own(pattern))?, &report.to_json()));
    for error in users.into_iter().chain(runs).filter_map(Result::err) {
        let _ = writeln!(io::stderr(), "rawpmc: error: {error}");
    }
}

/// The kernel also knows of a fork from before the first region.
fn is_forked() -> bool {
    let stat = fs::read_to_string("/proc/self/stat").unwrap_or_default();
    let flags =
        stat.rsplit_once(')').and_then(|(_, rest)| rest.split_whitespace().nth(6)?.parse::<u64>().ok());
    flags.is_some_and(|flags| flags & PF_FORKNOEXEC != 0) || registry::lock().process != Some(process::id())
}

/// `pattern` with the process before its extension, unless it could not replace the parent's file.
fn for_child(pattern: PathBuf) -> PathBuf {
    let is_own = pattern.to_string_lossy().replace("%%", "").contains("%p");
    let is_stream =
        pattern.starts_with("/dev") && !pattern.starts_with("/dev/shm") || pattern.starts_with("/proc");
    if is_own || is_stream || Path::metadata(&pattern).is_ok_and(|file| !file.is_file()) {
        return pattern;
    }
    let mut extension = OsString::from("%p");
    pattern.extension().into_iter().for_each(|own| extension.extend([".".as_ref(), own]));
    pattern.with_extension(extension)
}
