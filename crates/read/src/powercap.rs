//! The energy counters that Linux shows as files, one for each *zone*.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The directory of all zones.
pub const ROOT: &str = "/sys/class/powercap";

/// The shortest region that has an energy. RAPL updates its counters about once a millisecond, so the
/// figure of such a region is good to a tenth.
pub const RESOLUTION: Duration = Duration::from_millis(10);

/// No socket draws more, and no socket's memory. This bounds how soon a counter can come full circle.
pub const MOST_WATTS: u32 = 1000;

/// The zone called `name` in `parent`. Zones are numbered in the order in which they appeared, so only
/// their names say what they are. AMD's zones have Intel's prefix too.
pub fn zone(parent: &Path, name: &str) -> Option<PathBuf> {
    let is_zone = |entry: &fs::DirEntry| entry.file_name().as_encoded_bytes().starts_with(b"intel-rapl:");
    let mut zones = fs::read_dir(parent).ok()?.flatten().filter(is_zone).map(|entry| entry.path());
    zones.find(|zone| fs::read(zone.join("name")).is_ok_and(|found| found.trim_ascii() == name.as_bytes()))
}

/// The number that a file of sysfs holds now. It takes one system call, and does not allocate.
pub fn read_number(file: &File) -> Option<u64> {
    let mut text = [0; 32];
    let length = file.read_at(&mut text, 0).ok()?;
    str::from_utf8(text[..length].trim_ascii()).ok()?.parse().ok()
}
