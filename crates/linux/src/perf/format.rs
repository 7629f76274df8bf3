//! Which bits of an event's code this kernel knows. It silently drops the others, and so would count
//! another event.

use std::fs;
use std::path::Path;

use rawpmc_model::{CpuList, Encoding, Event};

use crate::sysfs;

/// Event, unit mask, edge, invert and counter mask, which every kernel knows.
const UNIVERSAL_BITS: u64 = 0xff84_ffff;

/// Whether the PMU whose directory in sysfs is `pmu` knows every bit of `event`.
pub(super) fn can_encode(pmu: &Path, event: &Event) -> bool {
    let Some(config) = event.encoding().map(Encoding::selector) else { return true };
    if config & !UNIVERSAL_BITS == 0 {
        return true;
    }
    let mut known = 0;
    for field in fs::read_dir(pmu.join("format")).into_iter().flatten().flatten() {
        known |= sysfs::read(field.path()).map_or(0, |field: String| config_bits(&field));
    }
    config & !known == 0
}

/// The bits that a file of a PMU's `format` directory claims: `config:8-15,40-47`.
fn config_bits(field: &str) -> u64 {
    let bits: CpuList = field.strip_prefix("config:").and_then(|bits| bits.parse().ok()).unwrap_or_default();
    bits.iter().take_while(|&bit| bit < 64).fold(0, |mask, bit| mask | 1 << bit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_files_give_their_bits_of_config_only() {
        assert_eq!(config_bits("config:8-15,40-47"), 0xff00_0000_ff00);
        assert_eq!(config_bits("config:21"), 0x20_0000);
        assert_eq!(config_bits("config1:0-63"), 0);
    }
}
