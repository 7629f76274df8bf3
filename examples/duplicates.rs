//! The slow program of `docs/guide.md`: it makes numbers, drops the duplicates and sorts the rest.
//!
//! `cargo run --release --example duplicates -- COUNT [--with-set]`

use std::collections::BTreeSet;
use std::env;
use std::process::ExitCode;

fn main() -> ExitCode {
    let Some(count) = env::args().nth(1).and_then(|count| count.parse().ok()) else {
        eprintln!("usage: duplicates COUNT [--with-set]");
        return ExitCode::from(2);
    };
    let unique = if env::args().any(|it| it == "--with-set") { unique_by_set } else { unique_by_search };

    let numbers = rawpmc::measure("generate", || generate(count));
    let mut numbers = rawpmc::measure("unique", || unique(&numbers));
    rawpmc::measure("sort", || numbers.sort_unstable());

    println!("{} different numbers", numbers.len());
    ExitCode::SUCCESS
}

/// Scrambled numbers, each of them twice.
fn generate(count: u64) -> Vec<u64> {
    (0..count).map(|index| (index / 2).wrapping_mul(0x9e37_79b9_7f4a_7c15)).collect()
}

fn unique_by_search(numbers: &[u64]) -> Vec<u64> {
    let mut kept = Vec::new();
    for number in numbers {
        if !kept.contains(number) {
            kept.push(*number);
        }
    }
    kept
}

fn unique_by_set(numbers: &[u64]) -> Vec<u64> {
    let mut seen = BTreeSet::new();
    numbers.iter().copied().filter(|&number| seen.insert(number)).collect()
}
