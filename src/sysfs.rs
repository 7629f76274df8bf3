//! The one-value files of `/sys` and `/proc`.

use std::fs;
use std::path::Path;
use std::str::FromStr;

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

/// `digits` may have a sign, and blanks around it.
pub(crate) fn parse_integer<T: TryFrom<i64>>(digits: &str, radix: u32) -> Option<T> {
    // Each inlined copy is half a kilobyte.
    #[inline(never)]
    fn widest(digits: &str, radix: u32) -> Option<i64> {
        i64::from_str_radix(digits.trim(), radix).ok()
    }
    widest(digits, radix)?.try_into().ok()
}
