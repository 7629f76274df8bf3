use serde_json::{Value, json};

use crate::{FORMAT_1, Scratch, once, result, with};

fn report(text: &dyn ToString) -> crate::Outcome {
    Scratch::with(&[("a.json", text)]).run("report a.json -v")
}

/// Whether `later` has everything that `stored` has.
fn keeps(later: &Value, stored: &Value) -> bool {
    match stored {
        Value::Object(keys) => keys.iter().all(|(key, value)| keeps(&later[key], value)),
        Value::Array(items) => items.iter().enumerate().all(|(index, item)| keeps(&later[index], item)),
        Value::Number(number) if number.is_f64() => {
            later.as_f64().zip(number.as_f64()).is_some_and(|(a, b)| (a - b).abs() <= 1e-12 * b.abs())
        }
        _ => later == stored,
    }
}

#[test]
fn a_stored_result_of_format_1_is_read_without_loss() {
    let saved_again = Scratch::with(&[("a.json", &FORMAT_1)]).json("report a.json");
    assert!(keeps(&saved_again, &serde_json::from_str(FORMAT_1).unwrap()), "{saved_again:#}");
}

#[test]
fn the_fixed_keys_are_enough_and_unknown_ones_are_ignored() {
    let region = with(once("sort", 7_500_000), "from-the-future", json!([1]));
    let scratch = Scratch::with(&[("a.json", &with(result(&[region]), "extra", json!({})))]);
    scratch.run("report a.json").expect(0, "Performance Event Count instructions 7500000 Back end perf");
    assert_eq!(scratch.json("report a.json")["machine"]["host"], Value::Null, "it was not measured here");
}

#[test]
fn statistics_that_a_file_lacks_are_not_made_up() {
    let region = json!({"name": "r", "calls": 10, "values": {"cycles": {"total": 1000, "median": 90}}});
    let scratch = Scratch::with(&[("a.json", &result(&[region]))]);
    scratch
        .run("report a.json -v")
        .expect(0, "Total Median cycles 1000 90 Back end perf, ring user, 10 unchecked");
    assert_eq!(scratch.json("report a.json")["regions"][0]["values"]["cycles"]["max"], Value::Null);
}

#[test]
fn percentiles_that_contradict_the_median_are_dropped_aloud() {
    let value = json!({"total": 1000, "median": 103, "min": 99, "p99": 101, "max": 101});
    let region = json!({"name": "r", "calls": 10, "values": {"cycles": value}});
    report(&result(&[region]))
        .expect(0, "Total Median cycles 1000 103 Back")
        .expect(0, "contradict its median");
}

#[test]
fn a_file_as_an_editor_or_a_script_saves_it_reads_the_same() {
    let clean = format!("{:#}", result(&[once("sort", 1500)]));
    let edited = clean
        .replace('\n', "\r\n")
        .replace("perf", "Perf")
        .replace("clean", "CLEAN")
        .replace("1500", "1.5e3");
    assert_eq!(report(&format!("\u{feff}{edited}\r\n\r\n")).out, report(&clean).expect(0, "1500").out);
}

#[test]
fn a_file_that_is_cut_short_says_so() {
    for length in (1..FORMAT_1.trim_end().len()).step_by(397) {
        report(&&FORMAT_1[..length]).expect(1, "error: a.json is cut short").expect(1, "try:");
    }
}

#[test]
fn each_other_kind_of_file_is_named_for_what_it_is() {
    let region = |key, value| result(&[with(once("r", 1), key, value)]).to_string();
    for (text, words) in [
        (String::new(), "is empty"),
        ("region,parents\nsort,".into(), "tables and CSV cannot be read back"),
        (r#"{"format": 2, "regions": 7}"#.into(), "has format 2, which is newer than this rawpmc reads"),
        (r#"{"format": 1, "cpus": []}"#.into(), "is a plan of counters, not a result"),
        (r#"{"format": 1, "changes": [], "gates": []}"#.into(), "is a comparison, not a result"),
        (r#"{"sort": {"RAPL_ENERGY_PKG":null}}"#.into(), "try: rawpmc sensor --format json"),
        (r#"{"name": "package"}"#.into(), "it has no \"format\""),
        (result(&[]).to_string().repeat(2), "is not valid JSON: trailing characters"),
        (with(result(&[]), "backend", json!("ebs")).to_string(), "`ebs` is not a back end"),
        (region("verdicts", json!({"clean": 2})), "region `r` has more verdicts than calls"),
        (region("verdicts", json!({"fine": 1})), "unknown verdict `fine`"),
        (region("values", json!({"cycles": {"total": -1}})), "-1 is not a count"),
        (region("values", json!({"cycles": {"total": 1e20}})), "is not a count"),
        (region("values", json!({"a": {"total": 1}, "A": {"total": 2}})), "is given twice"),
    ] {
        let outcome = report(&text);
        assert!(outcome.expect(1, words).expect(1, "try:").out.is_empty());
    }
}

#[test]
fn the_output_file_gets_the_format_of_its_name_and_is_never_an_input() {
    let scratch = Scratch::with(&[("a.json", &FORMAT_1)]);
    assert_eq!(scratch.run("report a.json -o b.csv").status, 0);
    assert!(scratch.read("b.csv").starts_with("region,"));
    scratch.run("report a.json --format csv -o ./a.json").expect(1, "would replace the result a.json");
    scratch.run("compare a.json a.json -o a.json").expect(1, "would replace the result a.json");
    assert_eq!(scratch.read("a.json"), FORMAT_1);
}

#[test]
fn whole_numbers_may_have_a_point_wherever_they_stand() {
    fn with_points(json: &Value) -> Value {
        match json {
            Value::Array(items) => items.iter().map(with_points).collect(),
            Value::Object(keys) => keys.iter().map(|(key, value)| (key, with_points(value))).collect(),
            other => other.as_f64().map_or(other.clone(), Value::from),
        }
    }
    let of_pid = |pid| with(result(&[with(once("r", 5), "cpu", json!(1))]), "machine", json!({"pid": pid}));
    let merged = Scratch::with(&[("a", &of_pid(1)), ("b", &of_pid(2))]).json("report a b");
    let scratch = Scratch::with(&[("a", &with_points(&merged))]);
    assert!(scratch.read("a").contains(r#""format":1.0"#));
    assert_eq!(scratch.json("report a"), merged);
}

#[test]
fn a_total_that_a_script_changed_holds_for_its_pass_too() {
    let region = with(once("r", 0), "values", json!({"cycles": {"total": 400}, "idle": {"total": 800}}));
    let region = with(
        region,
        "passes",
        json!([{"totals": {"cycles": 400}}, {"totals": {"cycles": 1000, "idle": 100}}]),
    );
    let formula = json!({"name": "m", "label": "m", "unit": "", "expression": "idle / cycles"});
    let scratch = Scratch::with(&[("a", &with(result(&[region]), "formulas", json!([formula])))]);
    assert_eq!(scratch.json("report a")["regions"][0]["metrics"]["m"], 0.8);
}
