//! Importing metrics. The lists are made up, and have the oddities of the vendors' files.

use serde_json::{Value, json};

use crate::import::directory_with;
use crate::{json, rawpmc};

/// Imports `list` for Skylake, and gives the fields `keys` of each metric that has `mine` in its name.
fn imported(list: &Value, keys: &[&str]) -> Value {
    let directory = directory_with(&[("skylake_metrics.json", &list.to_string())]);
    rawpmc(directory.path(), "import skylake_metrics.json -o new.toml").unwrap();
    let listing = json(directory.path(), "list --metrics --model skylake --table new.toml mine");
    let fields = |metric: &Value| Value::from_iter(keys.iter().map(|key| metric[key].clone()));
    let metrics = listing["tables"][0]["metrics"].as_array().unwrap().iter();
    metrics.map(|metric| (metric["name"].as_str().unwrap(), fields(metric))).collect()
}

#[test]
fn perfs_notation_becomes_a_tables() {
    let list = json!([
        {"MetricName": "mine", "MetricExpr": "cpu@UOPS_ISSUED.ANY\\,cmask\\=0x2\\,inv@u/duration_time*1e-3",
         "MetricGroup": "TopdownL1", "ScaleUnit": "100%slots", "MetricThreshold": "mine > 0.2"},
        {"MetricName": "mine_below", "MetricExpr": "mine-msr@tsc@ if #SMT_on else 0",
         "MetricGroup": "TopdownL2;mine_group", "ScaleUnit": "1e3per_1k_instr"},
        {"MetricName": "mine_capped", "MetricExpr": "min(BACLEARS.ANY:R, 7) * BACLEARS.ANY"},
    ]);
    assert_eq!(
        imported(&list, &["formula", "level", "parent", "scale", "unit", "threshold"]),
        json!({
            "mine": ["{cpu/UOPS_ISSUED.ANY,cmask=0x2,inv/u} / (time / 1e9) * 1e-3", 1, null, 100.0, "%", "mine > 0.2"],
            "mine_below": ["mine - tsc", 2, "mine", 1000.0, "per_1k_instr", null],
            "mine_capped": ["(7) * BACLEARS.ANY", null, null, 1.0, "", null],
        })
    );
}

#[test]
fn intels_notation_becomes_a_tables() {
    let node = |name: &str, formula: &str, threshold: Value| {
        json!({"MetricName": name, "LegacyName": format!("metric_TMA_..{name}(%)"), "Level": 2, "ParentCategory": "Retiring",
               "UnitOfMeasure": "percent", "BaseFormula": formula, "Threshold": threshold, "ResolutionLevels": "CORE, SOCKET"})
    };
    let list = json!({"Metrics": [
        node("Mine_A", "uops_issued.any:c1:e1 / uops_issued.any:u0x2 if baclears.any > = 1 else 0",
             json!({"BaseFormula": "metric_TMA_..Mine_A(%) > 10"})),
        node("Mine_B", "baclears.any:USER / tma_mine_a", json!({"Formula": "metric_TMA_..Mine_B(%) >0.1 && metric_TMA_..Mine_A(%) >0.2"})),
        {"MetricName": "mine_c", "Formula": "100 * a / b", "UnitOfMeasure": "PERCENT",
         "Events": [{"Name": "BACLEARS.ANY", "Alias": "a"}], "Constants": [{"Name": "20", "Alias": "b"}]},
    ]});
    let first = "{cpu/UOPS_ISSUED.ANY,cmask=1,edge=1/} / {cpu/UOPS_ISSUED.ANY,umask=0x2/} if BACLEARS.ANY >= 1 else 0";
    assert_eq!(
        imported(&list, &["formula", "parent", "scale", "scope", "threshold"]),
        json!({
            "tma_mine_a": [first, "tma_retiring", 100.0, "core", "100 * tma_mine_a > 10"],
            "tma_mine_b": ["BACLEARS.ANY:u / tma_mine_a", "tma_retiring", 100.0, "core", "tma_mine_b > 0.1 & tma_mine_a > 0.2"],
            "mine_c": ["100 * BACLEARS.ANY / 20", null, 1.0, "thread", null],
        })
    );
    assert_eq!(imported(&list, &["unit"])["mine_c"], json!(["%"]));
}

#[test]
fn a_metric_that_cannot_be_had_is_kept_with_its_reason() {
    let cases = [
        ("UNC_M_CAS_COUNT.RD", "outside the core"),
        ("BACLEARS.ANY:R", "sampling"),
        ("power@energy\\-pkg@", "RAPL"),
        ("BACLEARS.ANY ^ 1", "notation"),
        ("NEWER.EVENT / 2", "`NEWER.EVENT`, which is no event"),
        ("mine0 + 1", "outside the core"),
    ];
    let entry = |(index, (formula, _))| json!({"MetricName": format!("mine{index}"), "MetricExpr": formula});
    let reasons = imported(&cases.into_iter().enumerate().map(entry).collect(), &["unavailable"]);
    for (index, (_, words)) in cases.into_iter().enumerate() {
        assert!(reasons[format!("mine{index}")][0].as_str().unwrap().contains(words), "{reasons:#}");
    }
}
