//! A program for `rawpmc explain`: `two-bottlenecks [chase]`. Under the emulator's rates, its region `chase` is bound
//! by DRAM and its region `guess` by mispredicted branches. With the argument, it has only the first.

use hardware_tests::{spin, use_rates};

fn main() {
    rawpmc::measure("chase", spin::<5_000_000>);
    if std::env::args().len() == 1 {
        use_rates(1);
        rawpmc::measure("guess", spin::<2_000_000>);
        use_rates(0);
    }
}
