//! `compare` with more than two results, and with the regions of one.

use serde_json::{Value, json};

use crate::{Scratch, calls_of, compare, once, result, runs_of, with};

fn percents(document: &Value) -> Vec<(&str, f64)> {
    let changes = document["changes"].as_array().unwrap().iter();
    changes
        .map(|it| (it["variant"].as_str().unwrap_or_default(), it["change_percent"].as_f64().unwrap()))
        .collect()
}

#[test]
fn each_variant_is_compared_with_the_first_and_a_gate_names_the_one_that_fails() {
    let [a, b, c] = [1000, 900, 1030].map(|count| runs_of(&[("instructions", &[count; 5])]));
    let scratch = Scratch::with(&[("a", &a), ("b", &b), ("c", &c)]);
    assert_eq!(percents(&scratch.json("compare a b c")), [("b", -10.0), ("c", 3.0)]);
    scratch
        .run("compare a b c --fail-above instructions=1")
        .expect(3, "instructions a 1000 b 900 -10.00 % -10.00 % to -10.00 % lower c 1030 +3.00 %")
        .expect(3, "Passed: b: instructions is within 1 %")
        .expect(3, "regression: c: instructions in `total` changed by +3.00 %");
    scratch.run("compare c b a --fail-above instructions=0").expect(0, "From c to each of 2 variants");
    scratch.run("compare a b c --format csv").expect(0, "note,variant total,instructions,1000.0,900.0,");
    scratch.run("compare a b c --format markdown").expect(0, "**+3.00 %**");
    scratch.run("compare a b c -o c").expect(1, "would replace the result c");
    scratch.run("compare a b c -o page.html").expect(0, "");
    assert!(scratch.read("page.html").contains("<td>c</td><td>1030</td>"));
}

#[test]
fn regions_of_one_result_are_compared_in_the_order_of_their_names() {
    let scratch =
        Scratch::with(&[("one", &result(&[once("naive", 400), once("blocked", 100), once("other", 1)]))]);
    scratch
        .run("compare one --region blocked --region naive --fail-above instructions=1")
        .expect(3, "From blocked to naive")
        .expect(3, "instructions 100 400 +300.00 %");
    scratch.run("compare one --region naive").expect(1, "nothing to compare one with");
    scratch.run("compare one").expect(1, "nothing to compare one with");
    scratch.run("compare one --region naive --region tiled").expect(1, "one has no region `tiled`");
}

#[test]
fn the_points_of_a_sweep_are_its_variants() {
    let inner = |point: &str, count| with(once("sort", count), "parents", json!([point]));
    let points = [("n=1", 100), ("n=2", 150), ("n=4", 300)];
    let regions = points.map(|(name, count)| [once(name, 1000 + count), inner(name, count)]).concat();
    let sweep = points.map(|(name, _)| json!({"name": name, "command": "./bench", "parameters": {}}));
    let scratch = Scratch::with(&[("sweep", &with(result(&regions), "sweep", json!(sweep)))]);
    scratch.run("compare sweep").expect(0, "total > sort: 1 call").expect(0, "n=1 1100 n=2 1150");
    let of_sort = scratch.json("compare sweep --region sort");
    assert_eq!(percents(&of_sort), [("n=2 > sort", 50.0), ("n=4 > sort", 200.0)]);
}

#[test]
fn a_metric_has_an_interval_from_the_calls_of_one_run() {
    let of = |cycles: &[u64]| {
        let region = calls_of("sort", &[("instructions", &[2000; 9]), ("cycles", cycles)]);
        let ipc = json!({"name": "ipc", "label": "IPC", "unit": "", "expression": "instructions / cycles"});
        with(result(&[region]), "formulas", json!([ipc]))
    };
    let ipc = |old: &[u64], new: &[u64]| {
        let document: Value =
            serde_json::from_str(&compare(&of(old), &of(new), "--format json").out).unwrap();
        let ipc = &document["changes"][2];
        (
            ipc["finding"].as_str().unwrap().to_owned(),
            ["low_percent", "high_percent"].map(|it| ipc[it].as_f64().unwrap()),
        )
    };
    let steady = [996, 997, 998, 999, 1000, 1001, 1002, 1003, 1004];
    let (finding, [low, high]) = ipc(&steady, &steady.map(|cycles| cycles * 2));
    assert!(
        finding == "lower" && (-51.0..-50.0).contains(&low) && (-50.0..-49.0).contains(&high),
        "{low} {high}"
    );
    // One slow call moves the mean, and is no evidence of a change.
    assert_eq!(ipc(&steady, &[996, 997, 998, 999, 1000, 1001, 1002, 1003, 2000]).0, "no clear change");
}
