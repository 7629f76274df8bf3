//! The one-value files of `/sys` and `/proc`.

use std::fs;
use std::path::Path;
use std::str::FromStr;

use rawpmc_model::ascii::parse_integer;

/// Whether the NMI watchdog, which takes a counter, is on.
pub const NMI_WATCHDOG: &str = "/proc/sys/kernel/nmi_watchdog";

/// The value in `path`; `None` if the file is missing, forbidden or holds something else.
pub fn read<T: FromStr>(path: impl AsRef<Path>) -> Option<T> {
    text(path.as_ref())?.parse().ok()
}

/// The content of `path`, trimmed.
#[inline(never)]
pub(crate) fn text(path: &Path) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().into())
}

/// As [`read`], with one parser for integers of every type.
pub(crate) fn integer<T: TryFrom<i64>>(path: impl AsRef<Path>) -> Option<T> {
    parse_integer(&text(path.as_ref())?, 10)
}
