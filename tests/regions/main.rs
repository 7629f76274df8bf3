//! Named regions and benchmarks, on whatever back end this machine has.

#![cfg(feature = "regions")]

mod benchmarks;
mod parallel;
mod process;
#[path = "../support/mod.rs"]
mod support;
mod threads;
mod work;

use std::hint::black_box;
use std::process::Command;
use std::time::Duration;
use std::{env, thread};

use rawpmc::{RegionReport, Statistics, Verdict, measure, region, region_start, region_stop, regions_report};

/// In the test's process, a command that runs just `test`; in that command, `None`. Regions belong
/// to the whole process, so a test of all of them needs its own.
fn alone(test: &str) -> Option<Command> {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", test, "--nocapture"]).env("REGIONS_TEST_IS_ALONE", "1");
    env::var_os("REGIONS_TEST_IS_ALONE").is_none().then_some(command)
}

/// Standard error of a command from [`alone`].
#[track_caller]
fn passes(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let (out, err) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && out.contains("1 passed"), "{out}{err}");
    err.into_owned()
}

/// The sum over all threads of the region with this title.
#[track_caller]
fn found(title: &str) -> RegionReport<'static> {
    Box::leak(Box::new(regions_report())).region(title).expect(title)
}

fn time<'a>(region: &RegionReport<'a>) -> Statistics<'a> {
    region.value("time").unwrap()
}

fn has_note(words: &str) -> bool {
    regions_report().notes().iter().any(|note| note.contains(words))
}

#[test]
fn the_three_forms_nest_and_one_name_in_two_places_is_two_regions() {
    for _ in 0..3 {
        let _outer = region("forms");
        assert_eq!(measure("leaf", || 7), 7);
        region_start("middle");
        (0..2).for_each(|_| drop(region("leaf")));
        region_stop("middle").unwrap();
    }
    let titles = ["forms", "forms > leaf", "forms > middle", "forms > middle > leaf"];
    assert_eq!(titles.map(|title| found(title).calls()), [3, 3, 3, 6]);
}

#[test]
fn a_name_is_known_by_its_text_and_not_by_its_address() {
    let mut name = String::with_capacity(64);
    for suffix in ["a", "b", "a"] {
        name.replace_range(.., &format!("one buffer with {suffix} in the middle"));
        drop(region(&name));
    }
    assert_eq!(["a", "b"].map(|it| found(&format!("one buffer with {it} in the middle")).calls()), [2, 1]);
}

#[test]
fn one_long_call_in_a_thousand_is_the_maximum_and_not_the_median() {
    let long = Duration::from_millis(50);
    for call in 0..1000 {
        measure("outlier", || (call == 500).then(|| thread::sleep(long)));
    }
    let region = found("outlier");
    assert_eq!((region.calls(), time(&region).calls), (1000, 1000));
    assert!(u128::from(time(&region).max.unwrap()) >= long.as_nanos() * 99 / 100);
    assert!(time(&region).median.unwrap() * 100 < time(&region).max.unwrap());
}

#[test]
fn a_stop_with_the_wrong_name_is_refused_and_ends_nothing() {
    assert!(region_stop("never started").unwrap_err().to_string().contains("no region is open"));
    region_start("first");
    region_start("second");
    let error = region_stop("first").unwrap_err().to_string();
    assert!(error.contains("innermost open region is `second`") && error.contains("try:"), "{error}");
    region_stop("second").unwrap();
    region_stop("first").unwrap();
    assert_eq!((found("first").calls(), found("first > second").calls()), (1, 1));
    assert!(has_note("region `first` cannot stop"));
}

#[test]
fn a_guard_that_outlives_the_one_around_it_is_invalid_and_ends_no_other_call() {
    let (outer, inner) = (region("early"), region("late"));
    drop(outer);
    let (outer, again) = (region("early"), region("late"));
    drop(inner);
    assert_eq!(found("early > late").calls(), 1);
    drop((again, outer));
    let (early, late) = (found("early"), found("early > late"));
    assert_eq!((early.calls(), early.calls_with(Verdict::Invalid)), (2, 0));
    assert_eq!((late.calls(), late.calls_with(Verdict::Invalid), time(&late).calls), (2, 1, 1));
    assert!(rawpmc_model::joined(late.reasons()).contains("totals cover only the 1"), "{late:?}");
}

#[test]
fn recursion_beyond_the_limit_counts_in_the_deepest_region() {
    fn recurse(depth: u32) {
        let _region = region("deep");
        if depth > 1 { recurse(depth - 1) } else { thread::sleep(Duration::from_millis(5)) }
    }
    (0..2).for_each(|_| recurse(200));
    let deepest = found(&["deep"; 64].join(" > "));
    assert_eq!((found("deep").calls(), deepest.calls(), deepest.calls_with(Verdict::Invalid)), (2, 2, 0));
    assert!(time(&deepest).min.unwrap() >= 4_000_000 && has_note("more than 64 deep"));
}

#[test]
fn a_panic_ends_the_regions_that_it_leaves() {
    assert!(std::panic::catch_unwind(|| measure("panics", || black_box(None::<u8>).unwrap())).is_err());
    drop(region("after the panic"));
    assert_eq!((found("panics").calls(), found("after the panic").calls()), (1, 1));
}

#[test]
fn awkward_names_stay_text_in_every_format() {
    let name = "=SUM(\"a\",1)\nnext";
    drop(region(name));
    let report = regions_report();
    let json: serde_json::Value = serde_json::from_str(&report.to_json()).unwrap();
    assert!(json["regions"].as_array().unwrap().iter().any(|region| region["name"] == name));
    assert!(report.to_csv().contains("\"'=SUM(\"\"a\"\",1)\nnext\""));
    assert!(report.to_string().contains("=SUM(\"a\",1)\\nnext"));
}
