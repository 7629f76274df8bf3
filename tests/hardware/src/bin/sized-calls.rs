//! `sized-calls WORK ROUNDS` calls the region `sized` ROUNDS times on each of ten input sizes. A call does
//! WORK times its size in steps of 20,001 instructions.

use std::env;

use hardware_tests::spin;

fn main() {
    let numbers: Vec<u64> = env::args().skip(1).map(|word| word.parse().expect("a number")).collect();
    for size in (0..numbers[1]).flat_map(|_| 1..=10) {
        let _region = rawpmc::region("sized");
        (0..numbers[0] * size).for_each(|_| spin::<10_000>());
    }
}
