use std::fs;
use std::path::Path;

use serde_json::json;

use crate::{json, rawpmc};

#[test]
fn an_event_is_shown_with_its_encoding_and_constraints() {
    let listing = json(Path::new("."), "list --model skylake frontend_retired*dsb_miss");
    let events = listing["tables"][0]["events"].as_array().unwrap();
    let event = events.iter().find(|event| event["name"] == "FRONTEND_RETIRED.DSB_MISS").unwrap();
    let shown = ["config", "msr", "msr_value", "counters", "constraints"].map(|key| &event[key]);
    assert_eq!(json!(shown), json!(["0x1c6", ["0x3f7"], "0x11", "gp0-3", ["alone"]]));
}

#[test]
fn a_pattern_finds_descriptions_aliases_and_groups() {
    for (pattern, expected) in
        [("nominal FREQUENCY", "ref-cycles"), ("cpu-cycles", "0x76"), ("smt-contention", "topdown")]
    {
        let text = rawpmc(Path::new("."), &format!("list --model AuthenticAMD-25-11 {pattern}")).unwrap();
        assert!(text.contains(expected) && !text.contains("l2-misses"), "{text}");
    }
    assert!(rawpmc(Path::new("."), "list --model skylake zzz").unwrap_err().contains("matches `zzz`"));
}

#[test]
fn an_event_that_cannot_be_counted_says_why() {
    assert!(rawpmc(Path::new("."), "list --model skylake load_latency_gt_4").unwrap().contains("PEBS"));
}

#[test]
fn the_models_are_listed_by_table() {
    let expected = json!([{"table": "sapphirerapids", "models": ["GenuineIntel-6-8F"]}]);
    assert_eq!(json(Path::new("."), "list --models 6-8f")["tables"], expected);
}

#[test]
fn a_users_description_stays_text() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(
        directory.path().join("t.toml"),
        r#"events.mine = { event = 1, description = "=a,\u001b[2J" }"#,
    )
    .unwrap();
    let list = |format| {
        rawpmc(directory.path(), &format!("list mine --model skylake --table t.toml --format {format}"))
            .unwrap()
    };
    assert!(list("csv").contains("\"'=a,"), "{}", list("csv"));
    assert!(!list("table").contains('\u{1b}'));
}

#[test]
fn perfs_names_are_listed_with_their_codes_apart_from_the_portable_ones() {
    let listing = json(Path::new("."), "list --model haswell dtlb-load-misses");
    let rows = listing["tables"][0]["events"].as_array().unwrap().iter();
    let rows: Vec<_> =
        rows.map(|row| ["name", "kind", "config"].map(|key| row[key].as_str().unwrap())).collect();
    assert_eq!(rows, [["dtlb-load-misses", "portable", "0xe08"], ["dTLB-load-misses", "perf", "0x108"]]);
}

#[test]
fn amd_before_bulldozer_is_planned_on_its_legacy_registers() {
    let plan = rawpmc(Path::new("."), "setup --dry-run --model AuthenticAMD-16-4").unwrap();
    assert!(plan.contains("0xc0010001") && !plan.contains("0xc00102"), "{plan}");
}

#[test]
fn metrics_are_listed_as_a_tree_and_found_by_name_or_group() {
    let list = |arguments| rawpmc(Path::new("."), &format!("list --metrics --model {arguments}"));
    let text = list("amdzen4 pipelinel backend").unwrap();
    let names = Vec::from_iter(text.lines().skip(3).map(|line| line.split('%').next().unwrap().trim_end()));
    assert_eq!(names, ["backend_bound", "  backend_bound_cpu", "  backend_bound_memory"]);
    assert!(list("skylake dram_bw_use").unwrap().contains("absent: it needs counters outside the core"));
    assert!(
        list("skylake tma_l2_bound --format csv")
            .unwrap()
            .contains("skylake,tma_l2_bound,3,tma_memory_bound,%,")
    );
    assert!(list("skylake nonsense").unwrap_err().contains("no metric matches `nonsense`"));
    assert!(list("bonnell").unwrap_err().contains("try: `rawpmc import`"));
}
