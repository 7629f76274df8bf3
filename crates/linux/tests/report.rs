//! The table, JSON and CSV of results whose figures are known.
#![cfg(feature = "report")]

use std::fs;
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};

use rawpmc_linux::machine::measured_here;
use rawpmc_linux::save::save;
use rawpmc_model::report::{Backend, Energy, Region, Report, Value, Verdict};
use rawpmc_model::{Absent, Code, Formula, Ring};
use serde_json::json;

fn region(name: &str, counts: &[(&str, u64)]) -> Region {
    Region {
        name: name.into(),
        calls: 1,
        verdicts: [(Verdict::Clean, 1)].into(),
        values: counts.iter().map(|&(name, count)| Value::single(name, name, count, count)).collect(),
        ..Region::default()
    }
}

fn report(regions: impl Into<Vec<Region>>) -> Report {
    let mut report = Report::new(Backend::Raw, Ring::User);
    report.regions = regions.into();
    report
}

fn formula(name: &str, expression: &str) -> Formula {
    Formula { name: name.into(), label: name.into(), expression: expression.into(), ..Formula::default() }
}

fn absent(name: &str, reason: &str) -> Absent {
    Absent { name: name.into(), reason: Code::Unavailable.because(reason) }
}

fn parsed(report: &Report) -> serde_json::Value {
    serde_json::from_str(&measured_here(report).to_json()).unwrap()
}

/// Each line with its runs of spaces made one.
fn lines(report: &Report) -> Vec<String> {
    report.to_string().lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn one_call_prints_counts_then_metrics_and_energy_then_its_circumstances() {
    let mut sort = region("sort", &[("time", 1_234_000), ("tsc", 3_702_000)]);
    sort.values.insert(0, Value::single("instructions", "Instructions Retired", 7_500_000, 7_500_031));
    sort.values.insert(1, Value { estimated: true, ..Value::single("cycles", "Core Cycles", 3_000_000, 0) });
    sort.cpu = Some(1);
    sort.energy.push(Energy {
        domain: "package".into(),
        joules: 0.025,
        watts: 20.26,
        idle_watts: Some(3.0),
        marks: vec![Code::BelowResolution.because("below resolution")],
    });
    sort.unavailable =
        vec![absent("l2-misses", "no table"), absent("dram", "always 0"), absent("l1d-misses", "no table")];
    let mut report = report([sort]);
    report.formulas.push(formula("ipc", "instructions / cycles"));
    report.notes.push("an erratum".into());
    let expected = "\
sort: 1 call

Performance Event            Count
Instructions Retired         7500000
Core Cycles (estimated)      3000000

ipc (estimated)              2.500
Energy: package              0.02500 J, 20.26 W, idle 3.000 W (whole package); below resolution

Time: 1.234 ms (3702000 TSC ticks)
Back end raw, CPU 1, ring user, clean
Absent: l2-misses, l1d-misses: no table
Absent: dram: always 0

Note: an erratum";
    assert_eq!(report.to_string(), expected);
}

#[test]
fn a_long_label_still_has_two_spaces_before_its_count() {
    for length in [27, 28, 29, 200] {
        let table = report([region("region", &[(&"E".repeat(length), 42)])]).to_string();
        assert!(table.lines().nth(1).unwrap().ends_with("E  42"), "{table}");
    }
}

#[test]
fn a_switch_taints_raw_counts_and_not_those_of_perf() {
    let switched = Region { verdicts: [(Verdict::Switched, 1)].into(), ..region("r", &[("cycles", 9)]) };
    let mut report = report([switched]);
    assert!(report.to_string().ends_with("switched: the counts include other tasks' work"));
    report.backend = Backend::Perf;
    assert!(report.to_string().ends_with("switched: switches leave the counts exact"));
}

#[test]
fn a_metric_that_cannot_be_computed_is_absent_with_the_reason() {
    let mut report = report([region("r", &[("instructions", 5), ("cycles", 0)])]);
    report.formulas = vec![formula("ipc", "instructions / cycles"), formula("rate", "misses / instructions")];
    report.formulas.push(formula("typo", "instructions ÷ 2"));
    let region = &parsed(&report)["regions"][0];
    assert_eq!(region["metrics"], json!({}));
    assert_eq!(
        region["unavailable"],
        json!({"ipc": "the formula divides by zero", "rate": "the formula needs a count that is absent",
            "typo": "the formula is malformed"})
    );
}

#[test]
fn a_rate_is_absent_where_the_time_includes_calls_that_gave_no_count() {
    let verdicts = [(Verdict::Clean, 1), (Verdict::Invalid, 1)].into();
    let mut twice = Region { calls: 2, verdicts, ..region("r", &[("cycles", 300)]) };
    twice.values.push(Value::from_samples("time", "", &[100, 100]));
    let mut report = report([twice]);
    report.formulas.push(formula("ghz", "cycles / time"));
    assert!(report.to_string().contains("Absent: ghz: the time includes invalid calls"), "{report}");
}

#[test]
fn statistics_are_the_order_statistics_of_the_samples() {
    let samples: Vec<u64> = (1..=1000).rev().map(|rank| rank * 10).collect();
    let value = Value::from_samples("cycles", "", &samples);
    assert_eq!(
        (value.total, value.min, value.median, value.p99, value.max),
        (5_005_000, 10, 5005, 9900, 10_000)
    );
    assert_eq!((value.quartiles, value.median_bounds), (Some((2500, 7510)), Some((4690, 5320))));
    assert_eq!(Value::from_samples("cycles", "", &[]).count, 0);
}

#[test]
fn repeats_show_the_median_spread_outliers_and_disturbed_runs() {
    let runs = Region {
        calls: 7,
        verdicts: [(Verdict::Clean, 6), (Verdict::Switched, 1)].into(),
        values: vec![
            Value::from_samples("cycles", "", &[100, 98, 102, 96, 104, 100, 900]),
            Value::from_samples("instructions", "", &[5000, 5000, 5000, 5000, 5000, 5000, 5001]),
        ],
        ..region("total", &[])
    };
    let expected = [
        "total: 7 calls, 1 disturbed",
        "",
        "Performance Event Total Median Spread Min Max Outliers",
        "cycles 1500 100 ±3.0 % 96 900 1",
        "instructions 35001 5000 ±0.0 % 5000 5001 0",
    ];
    assert_eq!(lines(&report([runs]))[..5], expected);
}

#[test]
fn nested_regions_form_a_tree_with_shares_of_the_time() {
    let inside =
        |parent: &str, name, time| Region { parents: vec![parent.into()], ..region(name, &[("time", time)]) };
    let report = report([
        region("load", &[("time", 200)]),
        region("solve", &[("time", 800)]),
        inside("solve", "sort", 500),
        inside("load", "parse", 50),
    ]);
    let expected = "\
Region   Calls    Time   Share  Verdicts
load         1  200 ns  20.0 %  clean
  parse      1   50 ns   5.0 %  clean
solve        1  800 ns  80.0 %  clean
  sort       1  500 ns  50.0 %  clean
";
    assert!(report.to_string().starts_with(expected), "{report}");
}

fn topdown(shares: [u64; 5]) -> String {
    let names = ["retiring", "bad-speculation", "frontend-bound", "backend-bound", "memory-bound"];
    let mut report = report([region("r", &[])]);
    report.formulas =
        names.iter().zip(shares).map(|(name, share)| formula(name, &share.to_string())).collect();
    report.to_string()
}

#[test]
fn top_down_names_the_bottleneck_and_draws_the_shares() {
    let table = topdown([20, 5, 15, 60, 45]);
    let bar = format!("[{}{}{}{}]", "#".repeat(12), "x".repeat(3), "-".repeat(9), "=".repeat(36));
    assert!(table.contains(&bar), "{table}");
    assert!(table.contains("The bottleneck is the back end: 60 % of slots"), "{table}");
    assert!(table.contains("Most of that is memory bound (45 %)."), "{table}");
}

#[test]
fn top_down_names_no_bottleneck_from_shares_that_do_not_add_up() {
    assert!(topdown([90, 5, 15, 60, 0]).contains("No bottleneck can be named: the shares add up to 170 %"));
}

#[test]
fn json_has_the_fixed_keys_with_events_in_their_order_and_the_machine() {
    let mut sort = region("sort", &[("zeta", 1), ("alpha", 2)]);
    sort.values.push(Value::single("instructions", "", 7_500_000, 7_500_031));
    sort.unavailable.push(absent("package", "the reason"));
    let report = report([sort]);
    let document = parsed(&report);
    for (pointer, expected) in [
        ("/format", json!(1)),
        ("/backend", json!("raw")),
        ("/ring", json!("user")),
        ("/machine/pid", json!(std::process::id())),
        ("/machine/kernel", json!(fs::read_to_string("/proc/sys/kernel/osrelease").unwrap().trim())),
        ("/regions/0/name", json!("sort")),
        ("/regions/0/calls", json!(1)),
        ("/regions/0/verdicts", json!({"clean": 1})),
        ("/regions/0/values/instructions/total", json!(7_500_000)),
        ("/regions/0/values/instructions/median", json!(7_500_000)),
        ("/regions/0/values/instructions/uncorrected", json!(7_500_031)),
        ("/regions/0/values/instructions/estimated", json!(false)),
        ("/regions/0/unavailable", json!({"package": "the reason"})),
    ] {
        assert_eq!(document.pointer(pointer), Some(&expected), "{pointer}");
    }
    assert!(report.to_json().find("zeta") < report.to_json().find("alpha"));
}

#[test]
fn names_stay_text_in_every_format() {
    let names = ["say \"hi\", twice", "two\nlines", "=1+1", "@cmd", " -2", "\u{1b}[2Jclear"];
    let report = report(names.map(|name| region(name, &[("cycles", 1)])));

    let regions = parsed(&report)["regions"].as_array().unwrap().clone();
    assert_eq!(regions.iter().map(|region| &region["name"]).collect::<Vec<_>>(), names);

    let csv = report.to_csv();
    let rows = csv::Reader::from_reader(csv.as_bytes()).into_records();
    let cells: Vec<String> = rows.map(|row| row.unwrap()[0].into()).collect();
    assert_eq!(cells, [names[0], names[1], "'=1+1", "'@cmd", "' -2", r"\u{1b}[2Jclear"]);

    let table = report.to_string();
    assert!(table.contains(r"two\nlines") && table.contains(r"\u{1b}[2Jclear") && !table.contains('\u{1b}'));
}

#[test]
fn no_format_passes_on_a_character_that_a_terminal_obeys() {
    let text = "a\u{1b}b\u{9b}c\rd\u{7f}e\u{202e}f";
    let energy =
        Energy { domain: text.into(), marks: vec![Code::Distorted.because(text)], ..Energy::default() };
    let report = report([Region { energy: vec![energy], ..region(text, &[(text, 1)]) }]);
    let error = text.parse::<Backend>().unwrap_err();
    for output in [report.to_string(), report.to_csv(), report.to_json(), error.to_string()] {
        assert!(!output.contains(['\u{1b}', '\u{9b}', '\r', '\u{7f}', '\u{202e}']), "{output:?}");
    }
    assert_eq!(parsed(&report)["regions"][0]["name"], text);
}

#[test]
fn csv_gives_an_absent_value_a_reason_and_no_number() {
    let lacking = Region { unavailable: vec![absent("cycles", "no PMU")], ..region("r", &[]) };
    let csv = report([lacking]).to_csv();
    let mut rows = csv::Reader::from_reader(csv.as_bytes()).into_deserialize();
    let row: std::collections::HashMap<String, String> = rows.next().unwrap().unwrap();
    assert_eq!(
        ["kind", "name", "value", "note"].map(|key| &row[key][..]),
        ["absent", "cycles", "", "no PMU"]
    );
}

#[test]
fn save_chooses_the_format_by_extension_and_expands_the_name() {
    let directory = tempfile::tempdir().unwrap();
    let report = report([region("r", &[("cycles", 1)])]);
    let saved = |name| fs::read_to_string(save(&report, &directory.path().join(name)).unwrap()).unwrap();
    assert!(saved("a.JSON").starts_with('{'));
    assert!(saved("a.csv").starts_with("region,"));
    assert_eq!(saved("a.txt"), format!("{report}\n"));

    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    let expected = directory.path().join(format!("{}-{}-%p.json", host.trim(), std::process::id()));
    assert_eq!(save(&report, &directory.path().join("%h-%p-%%p.json")).unwrap(), expected);
    assert!(
        save(&report, &directory.path().join("%q.json")).unwrap_err().to_string().contains("%r for the rank")
    );
    assert!(
        save(&report, &directory.path().join("no/such.json")).unwrap_err().to_string().contains("such.json")
    );
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 4, "a temporary file was left");
}

/// The environment cannot be changed safely, so the test starts itself again as rank 3.
#[test]
fn the_rank_is_that_of_mpi_even_inside_a_slurm_job() {
    if std::env::var_os("OMPI_COMM_WORLD_RANK").is_none() {
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        again.arg("the_rank_is_that_of_mpi").envs([("OMPI_COMM_WORLD_RANK", "3"), ("SLURM_PROCID", "0")]);
        let output = String::from_utf8(again.output().unwrap().stdout).unwrap();
        return assert!(output.contains("ok. 1 passed"), "{output}");
    }
    let directory = tempfile::tempdir().unwrap();
    assert!(save(&report([]), &directory.path().join("rank-%r.json")).unwrap().ends_with("rank-3.json"));
    assert_eq!(parsed(&report([]))["machine"]["rank"], 3);
}

#[test]
fn save_replaces_a_file_whole_through_a_link_and_keeps_its_permissions() {
    let directory = tempfile::tempdir().unwrap();
    let (file, link) = (directory.path().join("file"), directory.path().join("link.json"));
    fs::write(&file, "old").unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&file, &link).unwrap();
    let earlier_reader = fs::File::open(&file).unwrap();

    save(&report([]), &link).unwrap();

    assert_eq!(std::io::read_to_string(earlier_reader).unwrap(), "old");
    assert!(link.is_symlink() && fs::read_to_string(&file).unwrap().starts_with('{'));
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn save_writes_into_a_pipe_and_does_not_replace_it() {
    let directory = tempfile::tempdir().unwrap();
    let pipe = directory.path().join("pipe");
    nix::unistd::mkfifo(&pipe, nix::sys::stat::Mode::S_IRWXU).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| save(&report([]), &pipe).unwrap());
        assert!(fs::read_to_string(&pipe).unwrap().starts_with("No region was measured."));
    });
    assert!(fs::metadata(&pipe).unwrap().file_type().is_fifo());
}
