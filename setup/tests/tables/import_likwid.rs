//! Importing a LIKWID group file.

use serde_json::{Value, json};

use crate::import::directory_with;
use crate::{json, rawpmc};

const SAMPLE: &str = include_str!("../samples/likwid-group.txt");

/// The group that `text` becomes on Skylake, or the error.
fn imported(text: &str) -> Result<Value, String> {
    let directory = directory_with(&[("FILLS.txt", text)]);
    rawpmc(directory.path(), "import FILLS.txt -o fills.toml")?;
    let mut listing = json(directory.path(), "list --model skylake --table fills.toml fills.");
    Ok(listing["tables"][0]["groups"][0].take())
}

#[test]
fn a_group_keeps_its_events_and_gets_formulas_in_seconds() {
    let group = imported(SAMPLE).unwrap();
    let stalls = "UOPS_ISSUED_STALL_CYCLES:PMC1:EDGEDETECT";
    let events = ["INSTR_RETIRED_ANY:FIXC0", "CPU_CLK_UNHALTED_CORE:FIXC1", "L1D_REPLACEMENT:PMC0", stalls];
    assert_eq!((&group["name"], &group["events"]), (&json!("FILLS"), &json!(events)));
    let metrics = group["metrics"].as_array().unwrap();
    let counts = [2000.0, 5000.0, 1000.0, 40.0];
    // Half a second, at 2.5 GHz.
    let value_of = |name: &str| match name {
        "time" => Some(5e8),
        "tsc" => Some(1.25e9),
        _ => Some(counts[events.iter().position(|event| *event == name)?]),
    };
    let expected = [
        ("Busy time", "s", 2e-6),
        ("Fill rate", "GB/s", 1.28e-4),
        ("Instructions between stalls", "", 50.0),
        ("Spare cycles", "", 3000.0),
    ];
    assert_eq!(metrics.len(), expected.len());
    for (metric, (label, unit, value)) in metrics.iter().zip(expected) {
        let formula: rawpmc_model::Formula = serde_json::from_value(metric.clone()).unwrap();
        assert_eq!((&formula.label[..], &formula.unit[..]), (label, unit));
        assert!((formula.expression.eval(value_of).unwrap() / value - 1.0).abs() < 1e-12, "{metric}");
    }
}

#[test]
fn line_ends_spacing_and_comments_change_nothing() {
    let saved = format!("\u{feff}# mine\n{SAMPLE}").replace(' ', " \t").replace('\n', " \r\n\r\n");
    assert_eq!(imported(&saved).unwrap()["metrics"], imported(SAMPLE).unwrap()["metrics"]);
}

#[test]
fn a_faulty_line_is_named_with_its_cause() {
    for (right, wrong, words) in [
        ("FIXC1-FIXC0", "FIXC1 - FIXC0", "FILLS.txt:14: this is not a title and then a formula"),
        ("FIXC1-FIXC0", "(FIXC1-FIXC0", "FILLS.txt:14: the formula `(FIXC1-FIXC0` lacks `)`"),
        (
            "PMC0  L1D_REPLACEMENT",
            "L1D_REPLACEMENT PMC0",
            "FILLS.txt:6: this is not a counter and then an event",
        ),
        ("PMC1:EDGEDETECT U", "PMC0 U", "FILLS.txt:7: PMC0 is given two events"),
        ("EVENTSET", "", "no event follows"),
    ] {
        let error = imported(&SAMPLE.replace(right, wrong)).unwrap_err();
        assert!(error.contains(words), "{error}");
    }
}
