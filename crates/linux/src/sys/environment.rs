//! The one way to read an environment variable.

use std::env;
use std::ffi::OsString;

use nix::libc;

/// `None` if the variable is unset or empty, and always in a program that has more rights than its
/// caller (set-user-ID, set-group-ID or file capabilities), since the caller chose the environment.
pub fn variable(name: &str) -> Option<OsString> {
    // SAFETY: it takes an integer, and reads what the kernel gave the process.
    if unsafe { libc::getauxval(libc::AT_SECURE) } != 0 {
        return None;
    }
    env::var_os(name).filter(|value| !value.is_empty())
}
