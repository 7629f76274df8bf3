//! The energy of the package that a CPU is in, from the kernel's powercap files.

use std::fs::File;
use std::time::Duration;

use crate::sys::{SyscallReadings, files};

/// The shortest region that has an energy. RAPL updates its counters about once a millisecond, so the
/// figure of such a region is good to a tenth.
pub const RESOLUTION: Duration = Duration::from_millis(10);

/// An upper bound on the power of a socket or its memory. It limits how soon an energy counter can wrap.
pub const MOST_WATTS: u32 = 1000;

/// Each zone's directory is this and a number. AMD's have Intel's name too.
const ZONE: &str = "/sys/class/powercap/intel-rapl:";

pub(crate) struct PackageEnergy {
    counter: File,
    /// The number of microjoules after which the counter wraps.
    range: u64,
    /// In microjoules, at the start and at the end.
    readings: [Option<u64>; 2],
}

/// The number that a file of sysfs holds now. It takes one system call, and does not allocate.
#[inline(never)]
pub fn read_number(file: &File) -> Option<u64> {
    let mut buffer = [0; 32];
    let digits = files::read(file, &mut buffer).ok()?.strip_suffix(b"\n")?;
    let add = |number: u64, digit: &u8| {
        number.checked_mul(10)?.checked_add(char::from(*digit).to_digit(10)?.into())
    };
    digits.iter().try_fold(0, add)
}

impl PackageEnergy {
    /// Opens the package's counter. Gives `None` if it has no single one, or this user may not read it.
    #[inline(never)]
    pub fn open(cpu: usize) -> Option<Self> {
        let (mut package, mut name) = ([0; 32], [0; 32]);
        let package = files::read_line(
            format_args!("/sys/devices/system/cpu/cpu{cpu}/topology/physical_package_id"),
            &mut package,
        );
        // Zones are numbered in the order in which they appeared, so only their names say what they are.
        let mut is_ours = |zone: &usize| {
            files::read_line(format_args!("{ZONE}{zone}/name"), &mut name).strip_prefix(b"package-")
                == Some(package)
        };
        let zone = (0..64).find(&mut is_ours)?;
        let range = read_number(&files::open(format_args!("{ZONE}{zone}/max_energy_range_uj")).ok()?)?;
        Some(Self {
            counter: files::open(format_args!("{ZONE}{zone}/energy_uj")).ok()?,
            range,
            readings: [None; 2],
        })
    }

    /// The energy of the last region, which took `time`.
    pub fn joules(&self, time: Duration) -> Option<f64> {
        microjoules(self.readings[0]?, self.readings[1]?, self.range, time).map(|energy| energy as f64 / 1e6)
    }
}

/// Converts two readings into joules. Gives `None` if the region is too short to resolve, or so long that the
/// counter may have wrapped unseen. It also does if the counter stood still, or rose faster than a package
/// can draw power, which is how a reset looks.
fn microjoules(first: u64, last: u64, range: u64, time: Duration) -> Option<u64> {
    let rise = last.checked_sub(first).or((last + range).checked_sub(first))?;
    let most = u64::try_from(time.as_micros()).ok()?.checked_mul(MOST_WATTS.into())?;
    (time >= RESOLUTION && most < range && (1..=most).contains(&rise)).then_some(rise)
}

impl SyscallReadings for Option<PackageEnergy> {
    fn before(&mut self) {
        self.iter_mut().for_each(|energy| energy.readings[0] = read_number(&energy.counter));
    }

    fn after(&mut self) {
        self.iter_mut().for_each(|energy| energy.readings[1] = read_number(&energy.counter));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrap_is_added_back_and_a_figure_that_cannot_be_right_is_withheld() {
        const RANGE: u64 = 262_143_328_850;
        let rise =
            |first, last, milliseconds| microjoules(first, last, RANGE, Duration::from_millis(milliseconds));
        assert_eq!([rise(100, 400_100, 10), rise(RANGE - 100, 399_900, 10)], [Some(400_000); 2]);
        let (short, stuck, reset, long) =
            (rise(0, 9, 9), rise(7, 7, 50), rise(9, 7, 50), rise(0, 9, 263_000));
        assert_eq!([short, stuck, reset, long], [None; 4]);
    }
}
