//! The one-value files of `/sys` and `/proc`.

use std::fs;
use std::path::Path;
use std::str::FromStr;

/// Whether the NMI watchdog, which takes a counter, is on.
pub const NMI_WATCHDOG: &str = "/proc/sys/kernel/nmi_watchdog";

/// The value in `path`. It is `None` if the file is missing, forbidden or holds something else.
pub fn read<T: FromStr>(path: impl AsRef<Path>) -> Option<T> {
    fs::read_to_string(path).ok()?.trim().parse().ok()
}
