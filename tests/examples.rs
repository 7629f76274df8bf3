//! The Rust examples run on any machine. A plain `cargo test` builds them; before
//! `cargo test --test examples`, run `cargo build --examples`.

#![cfg(feature = "regions")]

mod support;

use std::env;
use std::process::Command;

/// Runs an example, which must succeed and print `words`.
#[track_caller]
fn prints(example: &str, arguments: &[&str], words: &str) {
    let path = env::current_exe().unwrap().with_file_name("../examples").join(example);
    let output = Command::new(path).args(arguments).env_clear().output();
    let output = output.expect("the example is not built; try: cargo build --examples");
    assert!(output.status.success() && String::from_utf8_lossy(&output.stdout).contains(words), "{output:?}");
}

#[test]
fn sort_prints_a_table() {
    prints("sort", &["1000"], "Performance Event");
}

#[test]
fn regions_counts_every_call_of_both_threads() {
    prints("regions", &[], "round > sort: 400 calls");
}

#[test]
fn benchmark_prints_the_figures_of_one_iteration() {
    prints("benchmark", &[], "Per Iteration");
}

#[test]
fn energy_measures_both_regions() {
    prints("energy", &[], "A short region, aligned:");
}

#[test]
fn rows_reaches_its_largest_size() {
    if !support::skip_without_perf() {
        prints("rows", &[], "1000000");
    }
}

#[test]
fn duplicates_gives_one_answer_both_ways() {
    prints("duplicates", &["1000"], "500 different numbers");
    prints("duplicates", &["1000", "--with-set"], "500 different numbers");
}

#[test]
fn each_cpu_reaches_the_last_cpu() {
    let last = core_affinity::get_core_ids().unwrap().pop().unwrap();
    prints("each_cpu", &[], &format!("On CPU {}:", last.id));
}
