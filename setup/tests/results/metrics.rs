//! Metrics in a comparison: what they are per call, and which way they are better.

use serde_json::{Value, json};

use crate::{Scratch, calls_of, compare, result, runs_of, with};

fn formula(name: &str, expression: &str) -> Value {
    json!({"name": name, "label": name, "unit": "", "expression": expression})
}

/// `run -g flops` as the first release saved it.
fn flops(runs: usize, time: u64) -> Value {
    let formulas = json!([
        formula("flop", "fp-1-wide + 2 * fp-2-wide"),
        formula("gflops", "(fp-1-wide + 2 * fp-2-wide) / time")
    ]);
    let (ones, twos, times) = (vec![1000; runs], vec![2500; runs], vec![time; runs]);
    with(runs_of(&[("fp-1-wide", &ones), ("fp-2-wide", &twos), ("time", &times)]), "formulas", formulas)
}

#[test]
fn a_metric_that_is_a_sum_is_per_call_and_a_ratio_stays_as_it_is() {
    compare(&flops(3, 600), &flops(7, 600), "--fail-above flop=0")
        .expect(0, "flop 6000 6000 0 %")
        .expect(0, "gflops 10.00 10.00 0 %");
}

#[test]
fn more_calls_raise_a_sum_and_leave_a_ratio() {
    let of = |calls| {
        let region = calls_of("r", &[("fp-ops", &vec![7; calls]), ("time", &vec![3; calls])]);
        with(
            result(&[region]),
            "formulas",
            json!([formula("flop", "fp-ops"), formula("gflops", "fp-ops / time")]),
        )
    };
    compare(&of(3), &of(30), "--fail-above flop=1").expect(3, "+900.00 % in total");
    compare(&of(3), &of(30), "--fail-above gflops=1").expect(0, "Passed");
}

#[test]
fn a_fall_of_a_rate_is_the_regression_under_either_option() {
    for runs in [1, 5] {
        for gate in ["--fail-above gflops=5", "--fail-below gflops=5"] {
            let (fast, slow) = (flops(runs, 600), flops(runs, 1000));
            compare(&fast, &slow, gate).expect(3, "changed by -40.00 %, below the limit of -5 %");
            compare(&slow, &fast, gate).expect(0, "gflops fell by no more than 5 %");
        }
    }
}

#[test]
fn fail_below_limits_the_fall_of_a_count_too() {
    let of = |count| runs_of(&[("instructions", &[count])]);
    compare(&of(100), &of(90), "--fail-below instructions=5").expect(3, "-10.00 %");
    compare(&of(100), &of(200), "--fail-below instructions=5").expect(0, "Passed");
}

#[test]
fn a_users_metric_goes_the_way_that_it_declares_and_else_a_fall_does_not_pass() {
    for (better, on_a_fall, on_a_rise) in
        [(json!("higher"), 3, 0), (json!("lower"), 0, 3), (Value::Null, 4, 3)]
    {
        let of = |mine| {
            let formulas = json!([with(formula("share", "mine / cycles"), "better", better.clone())]);
            let saved = with(runs_of(&[("mine", &[mine; 3]), ("cycles", &[100; 3])]), "formulas", formulas);
            Scratch::with(&[("a", &saved)]).json("report a")
        };
        compare(&of(50), &of(25), "--fail-above share=5").expect(on_a_fall, "-50.00 %");
        compare(&of(25), &of(50), "--fail-above share=5").expect(on_a_rise, "+100.00 %");
    }
}

#[test]
fn a_metric_has_the_noise_of_its_runs() {
    let of = |cycles: [u64; 5]| {
        let runs = runs_of(&[("instructions", &[1000; 5]), ("cycles", &cycles)]);
        with(runs, "formulas", json!([formula("ipc", "instructions / cycles")]))
    };
    let gate = |old, new| compare(&of(old), &of(new), "--fail-below ipc=2");
    gate([900, 950, 1000, 1050, 1100], [930, 980, 1030, 1080, 1130]).expect(4, "within the noise");
    gate([998, 999, 1000, 1001, 1002], [1028, 1029, 1030, 1031, 1032]).expect(3, "-2.91 %");
    gate([998, 999, 1000, 1001, 1002], [1008, 1009, 1010, 1011, 1012]).expect(0, "Passed");
}

#[test]
fn a_metric_whose_formula_changed_or_has_no_value_does_not_pass() {
    let of = |expression| {
        with(runs_of(&[("a", &[4]), ("zero", &[0])]), "formulas", json!([formula("m", expression)]))
    };
    compare(&of("a"), &of("a / 2"), "--fail-above m=1").expect(4, "its formulas are `a` and `a / 2`");
    compare(&of("zero / zero"), &of("zero / zero"), "--fail-above m=1").expect(1, "divides by zero");
}

#[test]
fn a_metric_of_zero_has_no_sign() {
    let saved = with(runs_of(&[("time", &[5])]), "formulas", json!([formula("none", "0 * -time")]));
    let report = Scratch::with(&[("a", &saved)]).run("report a --format csv");
    assert!(!report.expect(0, "none").out.contains("-0"), "{}", report.out);
}
