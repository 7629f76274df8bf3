//! `rawpmc roofline`. The regions and ceilings are made up, so that every share is known.

use std::fs;
use std::process::{Command, Output, Stdio};

use rawpmc_model::expr::Expr;
use rawpmc_model::report::{Across, Backend, Region, Report, Scope, Value, Verdict};
use rawpmc_model::{Formula, Ring};
use serde_json::{Value as Json, json};
use tempfile::TempDir;

/// A command that hands `regions.json` over as its regions.
const SAVE: &str = r#"cp regions.json "$(echo "$RAWPMC_RUN_OUTPUT" | sed "s/%p/1/")""#;

/// A directory with ceilings of 100 and 200 GFLOP/s, 80 GB/s in L2, and 20 GB/s in DRAM.
struct Scratch(TempDir);

impl Scratch {
    fn new(regions: &[Region]) -> Self {
        let scratch = Self(tempfile::tempdir().unwrap());
        let metric = |name: &str| Formula {
            name: name.into(),
            label: name.into(),
            unit: String::new(),
            expression: Expr::parse(&format!("{name}-count")).unwrap(),
            ..Formula::default()
        };
        let formulas = ["flop", "l2-loaded-bytes", "dram-loaded-bytes"].map(metric).into();
        let report = Report { regions: regions.into(), formulas, ..Report::new(Backend::Clock, Ring::User) };
        scratch.write("regions.json", report.to_json());
        scratch.set_ceilings(json!({}), json!({}));
        scratch
    }

    fn set_ceilings(&self, mut rates: Json, measurement: Json) {
        for (key, rate) in
            [("dp-gflops", 100), ("sp-gflops", 200), ("l2-gb-per-s", 80), ("dram-gb-per-s", 20)]
        {
            rates.as_object_mut().unwrap().entry(key).or_insert(rate.into());
        }
        self.write("ceilings.json", json!({ "ceilings": rates, "measurement": measurement }).to_string());
    }

    fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn roofline(&self, options: &str, script: Option<&str>) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rawpmc"));
        command.arg("roofline").args(options.split_whitespace());
        command.args(script.into_iter().flat_map(|script| ["--", "sh", "-c", script]));
        command.current_dir(&self.0).env("XDG_CACHE_HOME", self.0.path()).env_remove("SUDO_UID");
        command.stdin(Stdio::null()).output().unwrap()
    }

    /// What is printed for the regions, on standard error.
    fn placed(&self, options: &str) -> String {
        let output = self.roofline(&format!("--declared --ceilings ceilings.json {options}"), Some(SAVE));
        assert!(output.status.success() && output.stdout.is_empty(), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    }

    fn json(&self, options: &str) -> Json {
        serde_json::from_str(&self.placed(&format!("--format json {options}"))).unwrap()
    }
}

/// A region that took a microsecond. So 1,000 of anything are 10^9 a second.
fn region(name: &str, values: &[(&str, u64)]) -> Region {
    let mut region = Region::single(name, Verdict::Clean, None);
    let values = values.iter().chain(values.iter().all(|it| it.0 != "time").then_some(&("time", 1000)));
    region.values = values.map(|&(name, total)| Value::single(name, name, total, total)).collect();
    region
}

fn declaring(name: &str, flops: u64, bytes: u64) -> Region {
    region(name, &[("declared-flops", flops), ("declared-bytes", bytes)])
}

#[track_caller]
fn entry<'a>(result: &'a Json, list: &str, name: &str) -> &'a Json {
    let found = result[list].as_array().unwrap().iter().find(|entry| entry["name"] == name);
    found.unwrap_or_else(|| panic!("no `{name}` among the {list} of {result:#}"))
}

#[track_caller]
fn finding(result: &Json, name: &str) -> Json {
    ["position", "roof", "share"].map(|key| entry(result, "points", name)[key].clone()).into_iter().collect()
}

#[test]
fn a_region_is_under_the_roof_of_which_it_takes_the_largest_share() {
    let mixed = [("declared-dp-flops", 25_000), ("declared-sp-flops", 100_000), ("declared-bytes", 1)];
    let cached = [("declared-flops", 1), ("declared-l2-bytes", 60_000), ("declared-bytes", 10_000)];
    let result = Scratch::new(&[
        declaring("triad", 2000, 18_000),
        declaring("product", 80_000, 5000),
        declaring("chase", 100, 2000),
        declaring("copy", 0, 15_000),
        region("mixed", &mixed),
        region("cached", &cached),
    ])
    .json("");
    assert_eq!(finding(&result, "triad"), json!(["at-roof", "dram-gb-per-s", 0.9]));
    assert_eq!(finding(&result, "product"), json!(["at-roof", "dp-gflops", 0.8]));
    assert_eq!(finding(&result, "chase"), json!(["below-roof", "dram-gb-per-s", 0.1]));
    assert_eq!(finding(&result, "copy"), json!(["at-roof", "dram-gb-per-s", 0.75]));
    assert_eq!(finding(&result, "mixed"), json!(["at-roof", "sp-gflops", 0.75]));
    assert_eq!(finding(&result, "cached"), json!(["at-roof", "l2-gb-per-s", 0.75]));
    let product = entry(&result, "points", "product");
    assert_eq!(
        (&product["gflops"], &product["levels"]["dram"]["flops_per_byte"]),
        (&json!(80.0), &json!(16.0))
    );
    assert_eq!(entry(&result, "points", "total")["flops"], 207_101.0);
}

#[test]
fn a_region_that_runs_as_fast_as_loads_can_is_at_its_roof() {
    let scratch = Scratch::new(&[declaring("sum", 1000, 9000)]);
    assert_eq!(finding(&scratch.json(""), "sum")[0], "below-roof");
    scratch.set_ceilings(json!({ "dram-load-gb-per-s": 10 }), json!({}));
    assert!(
        scratch.placed("").contains("it reaches 45.0 % of that roof, where loads alone can reach 50.0 %")
    );
}

#[test]
fn a_point_above_its_roof_is_no_finding_in_any_form() {
    let scratch = Scratch::new(&[declaring("fast", 150_000, 1000), declaring("small", 10, 20_001)]);
    for name in ["fast", "small"] {
        assert_eq!(finding(&scratch.json(""), name), json!(["above-roof", null, null]));
    }
    scratch.placed("-o page.html");
    for text in [scratch.placed(""), scratch.read("page.html")] {
        assert!(
            text.contains("`fast` has no finding") && text.contains("B?") && !text.contains("150.0 %"),
            "{text}"
        );
    }
    assert!(scratch.placed("--format csv").contains(",declared,above-roof,,,"));
    assert_eq!(finding(&scratch.json("--precision single"), "fast"), json!(["at-roof", "sp-gflops", 0.75]));
}

#[test]
fn a_disturbed_ceiling_is_marked_wherever_it_is_used() {
    let scratch = Scratch::new(&[declaring("triad", 2000, 18_000), declaring("product", 80_000, 5000)]);
    scratch.set_ceilings(json!({}), json!({ "disturbed": { "dram-gb-per-s": "it was busy" } }));
    let text = scratch.placed("");
    for words in ["≥ 20.00 GB/s", "it was busy", "`triad` may be limited by DRAM", "`product` is limited by"]
    {
        assert!(text.contains(words), "{words}: {text}");
    }
    assert!(scratch.placed("--format csv").contains("ceiling,dram-gb-per-s,dram,,20.0,,,,,,,it was busy\n"));
}

#[test]
fn counts_stand_in_for_what_a_region_does_not_declare() {
    let counts = [("flop-count", 4000), ("l2-loaded-bytes-count", 8000), ("dram-loaded-bytes-count", 16_000)];
    let both = [&counts[..], &[("declared-flops", 70_000), ("declared-bytes", 1000)]].concat();
    let result =
        Scratch::new(&[region("counted", &counts), region("both", &both), region("l2", &counts[..2])])
            .json("");
    assert_eq!(finding(&result, "counted"), json!(["at-roof", "dram-gb-per-s", 0.8]));
    assert_eq!(entry(&result, "points", "counted")["mark_codes"], json!(["unconfirmed", "incomplete"]));
    assert_eq!(finding(&result, "both"), json!(["at-roof", "dp-gflops", 0.7]));
    let levels = &entry(&result, "points", "both")["levels"];
    assert_eq!([&levels["l2"]["bytes_from"], &levels["dram"]["bytes_from"]], ["counted", "declared"]);
    assert!(entry(&result, "points", "l2")["marks"].to_string().contains("DRAM bytes were not counted"));
}

#[test]
fn threads_take_the_time_of_the_slowest() {
    let cpus = std::thread::available_parallelism().unwrap().get();
    let team = |name, results: u64| {
        let mut sum = region(name, &[("time", 1500), ("declared-flops", 80_000), ("declared-bytes", 1)]);
        sum.values[0].across_threads =
            Some(Box::new(Across { results, min: 500, max: 1000, ..Across::default() }));
        sum
    };
    let result = Scratch::new(&[team("pair", 2), team("crowd", 9000)]).json("");
    assert!(entry(&result, "unplaced", "crowd")["reason"].to_string().contains("9000 threads"));
    if cpus < 2 {
        return println!("SKIPPED (the rest needs two CPUs)");
    }
    assert_eq!(finding(&result, "pair"), json!(["at-roof", "dp-gflops", 0.8]));
}

#[test]
fn the_total_does_not_add_up_regions_that_may_hold_the_same_work() {
    let all_threads = Region { scope: Scope::Process, ..declaring("solve", 10, 10) };
    let result = Scratch::new(&[all_threads, declaring("worker", 10, 10)]).json("");
    assert_eq!(entry(&result, "unplaced", "total")["code"], "no-value");
}

#[test]
fn a_region_without_figures_has_a_reason_and_no_place() {
    let instant = [("declared-flops", 1), ("declared-bytes", 1), ("time", 0)];
    let result = Scratch::new(&[
        region("silent", &[]),
        region("half", &[("declared-flops", 5)]),
        region("instant", &instant),
        region("in L3", &[("declared-flops", 5), ("declared-l3-bytes", 5)]),
        Region::single("broken", Verdict::Invalid, None),
    ])
    .json("");
    for (name, words) in [
        ("silent", "flops and bytes were neither"),
        ("half", "its bytes were neither"),
        ("instant", "no measurable time"),
        ("in L3", "no ceiling `l3-gb-per-s`"),
        ("broken", "invalid"),
    ] {
        assert!(entry(&result, "unplaced", name)["reason"].to_string().contains(words), "{result:#}");
    }
}

#[test]
fn a_name_stays_text() {
    let scratch = Scratch::new(&[declaring("=<script>\x1b[2J", 2000, 18_000)]);
    scratch.placed("-o page.HTML");
    assert!(!scratch.read("page.HTML").contains("<script>") && !scratch.placed("").contains('\x1b'));
    assert!(scratch.placed("--format csv").contains("point,'=<script>"));
}

#[test]
fn ceilings_that_cannot_be_right_are_refused_before_the_command_runs() {
    let scratch = Scratch::new(&[]);
    for (rates, measurement, words) in [
        (json!({ "dram-gb-per-s": 0 }), json!({}), "`dram-gb-per-s` is no rate"),
        (json!({ "hbm-gb-per-s": 1 }), json!({}), "there is no ceiling `hbm-gb-per-s`"),
        (json!({}), json!({ "cpus": "8000" }), "those of CPU 8000"),
        (json!({}), json!({ "processor": "Z80" }), "another processor, Z80"),
    ] {
        scratch.set_ceilings(rates, measurement);
        let output = scratch.roofline("--ceilings ceilings.json", Some("echo ran"));
        assert!(
            output.stdout.is_empty() && String::from_utf8_lossy(&output.stderr).contains(words),
            "{output:?}"
        );
    }
}

#[test]
fn the_command_keeps_its_output_and_its_status() {
    let output = Scratch::new(&[]).roofline("--declared --ceilings ceilings.json", Some("echo once; exit 7"));
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(7), &b"once\n"[..]));
}

#[test]
fn with_no_command_it_measures_and_caches_only_what_was_undisturbed() {
    let scratch = Scratch::new(&[]);
    let measure = |options| serde_json::from_slice::<Json>(&scratch.roofline(options, None).stdout).unwrap();
    let first = measure("--format json");
    for key in ["dp-gflops", "sp-gflops", "dp-scalar-gflops", "l1-gb-per-s", "dram-gb-per-s"] {
        assert!(first["ceilings"][key].as_f64() > Some(0.0), "{first:#}");
    }
    let is_quiet = first["measurement"]["disturbed"] == json!({});
    assert_eq!(scratch.0.path().join("rawpmc").exists(), is_quiet);
    scratch.write("saved.json", first.to_string());
    let again = measure(if is_quiet { "--format json" } else { "--format json --ceilings saved.json" });
    assert_eq!(again["measurement"], first["measurement"]);
}
