use serde_json::{Value, json};

use crate::{Scratch, once, repeated, result, with};

const GATE: &str = "compare old new --fail-above instructions=1";

fn pair(old: &[Value], new: &[Value]) -> Scratch {
    Scratch::with(&[("old", &result(old)), ("new", &result(new))])
}

#[test]
fn three_per_cent_more_instructions_fail_a_gate_of_one_even_with_one_sample() {
    let scratch = pair(&[once("r", 1_000_000)], &[once("r", 1_030_000)]);
    scratch.run(GATE).expect(3, "instructions 1000000 1030000 +3.00 % none no interval").expect(3, "FAILED");
    scratch.run("compare old new").expect(0, "There is no interval");
    scratch.run("compare old new --fail-above INSTRUCTIONS=3%").expect(0, "within 3 % in 1 region");
    scratch.run("compare new old --fail-above instructions=0").expect(0, "-2.91 %");
}

#[test]
fn noise_is_no_clear_change_and_passes_with_a_doubt() {
    let scratch =
        pair(&[repeated("r", &[90, 95, 100, 105, 110])], &[repeated("r", &[92, 97, 102, 107, 112])]);
    scratch.run(GATE).expect(0, "no clear change").expect(0, "above the limit of 1 % but within the noise");
}

#[test]
fn a_clear_change_has_an_interval_that_excludes_zero() {
    let scratch =
        pair(&[repeated("r", &[998, 999, 1000, 1001, 1002])], &[repeated("r", &[1098, 1100, 1100, 1102])]);
    let change = &scratch.json("compare old new")["changes"][0];
    assert_eq!((&change["change_percent"], &change["finding"]), (&json!(10.0), &json!("higher")));
    let (low, high) = (change["low_percent"].as_f64().unwrap(), change["high_percent"].as_f64().unwrap());
    assert!(9.0 < low && low < 10.0 && 10.0 < high && high < 11.0, "{change}");
    assert_eq!(scratch.run(GATE).status, 3);
}

#[test]
fn a_slower_tail_that_the_median_hides_is_pointed_out() {
    let scratch = pair(&[repeated("r", &[100; 5])], &[repeated("r", &[100, 100, 100, 100, 600])]);
    scratch.run(GATE).expect(0, "but the mean per call changed by +100.00 %");
}

#[test]
fn a_rise_from_zero_fails_any_gate() {
    pair(&[once("r", 0)], &[once("r", 1)]).run(GATE).expect(3, "+∞");
}

#[test]
fn a_gate_on_an_absent_event_is_an_error() {
    let lacking =
        with(with(once("r", 0), "values", json!({})), "unavailable", json!({"instructions": "no PMU"}));
    let scratch = pair(&[once("r", 5)], &[lacking]);
    scratch.run(GATE).expect(1, "error: instructions in `r` is absent from new: no PMU");
    scratch
        .run("compare old old --fail-above instrs=1")
        .expect(1, "absent from both results, which have instructions");
}

#[test]
fn a_gate_passes_a_region_of_one_side_only_when_told_to() {
    let scratch = pair(&[once("kept", 5)], &[once("kept", 5), once("added", 9)]);
    scratch.run("compare old new").expect(0, "warning: `added` is only in new");
    scratch.run(GATE).expect(1, "error: instructions is not judged: `added` is only in new");
    scratch.run(&format!("{GATE} --ignore-unmatched")).expect(0, "Passed with a doubt");
    scratch.run(&format!("{GATE} --region kept")).expect(0, "Passed: instructions");
    scratch
        .run(&format!("{GATE} --region kept --region kpet"))
        .expect(1, "neither result has a region `kpet`");
    pair(&[once("a", 5)], &[once("b", 5)]).run(GATE).expect(1, "no region in common");
}

#[test]
fn threads_are_compared_one_by_one_unless_their_names_differ() {
    let on = |thread: &str, count| with(once("r", count), "thread", json!(thread));
    let old = [on("1", 100), on("2", 200)];
    pair(&old, &[on("2", 200), on("1", 110)]).run(GATE).expect(3, "in `r [1]` changed by +10.00 %");
    pair(&old, &[on("7", 200), on("8", 100)]).run(GATE).expect(0, "their calls are pooled");
}

#[test]
fn another_machine_back_end_or_ring_is_warned_of_in_every_format() {
    let old = with(result(&[once("r", 5)]), "machine", json!({"model": "GenuineIntel-6-5E-3"}));
    let switched = with(once("r", 5), "verdicts", json!({"switched": 1}));
    let new = json!({"format": 1, "backend": "raw", "ring": "all", "machine": {"model": "AuthenticAMD-25-11-1"},
        "regions": [switched]});
    let scratch = Scratch::with(&[("old", &old), ("new", &new)]);
    for format in ["table", "markdown", "csv", "json"] {
        scratch
            .run(&format!("compare old new --format {format}"))
            .expect(0, "differ in back end: perf against raw")
            .expect(0, "differ in ring: user against all")
            .expect(0, "differ in machine (model)")
            .expect(0, "the counts include other tasks' work");
    }
}

#[test]
fn an_event_whose_name_holds_commas_and_equals_signs_can_be_gated() {
    let raw =
        |count: u64| with(once("r", 0), "values", json!({"cpu/event=0x24,umask=0x3f/": {"total": count}}));
    let outcome =
        pair(&[raw(10)], &[raw(20)]).run("compare old new --fail-above cpu/event=0x24,umask=0x3f/=50");
    outcome.expect(3, "+100.00 %");
}

#[test]
fn a_malformed_gate_is_bad_usage() {
    for gate in
        ["instructions", "=1", "instructions=", "instructions=nan", "instructions=-1", "instructions=1,5"]
    {
        Scratch::with(&[]).run(&format!("compare old new --fail-above {gate}")).expect(2, "EVENT=PERCENT");
    }
}

#[test]
fn names_stay_text_in_markdown_and_csv() {
    let regions = [once("=a|b\n<img> *c*", 5)];
    let scratch = pair(&regions, &regions);
    assert_eq!(scratch.run("compare old new -o out.md").status, 0);
    let markdown = scratch.read("out.md");
    assert!(markdown.contains(r"#### =a\|b\\n\<img\> \*c\*: 1 call"), "{markdown}");
    assert!(markdown.contains("| instructions | 5 | 5 | 0 % | none | no clear change |"), "{markdown}");
    scratch.run("compare old new --format csv").expect(0, "\"'=a|b");
}

#[test]
fn a_closed_pipe_does_not_hide_a_failed_gate() {
    let scratch = pair(&[once("r", 100)], &[once("r", 200)]);
    for (arguments, status) in [(GATE, 3), ("compare old new", 0), ("report old", 0)] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(scratch.command(arguments).stdout(writer).output().unwrap().status.code(), Some(status));
    }
}

#[test]
fn gates_may_be_a_list() {
    let both = |count: u64| {
        with(once("r", 0), "values", json!({"a": {"total": 5}, "cpu/event=1,umask=2/": {"total": count}}))
    };
    pair(&[both(10)], &[both(20)])
        .run("compare old new --fail-above a=1,cpu/event=1,umask=2/=50,A=2")
        .expect(3, "Passed: a is within 1 %")
        .expect(3, "FAILED: cpu/event=1,umask=2/ in")
        .expect(3, "Passed: A is within 2 %");
}

#[test]
fn an_unchecked_region_on_either_side_passes_only_with_a_doubt() {
    let scratch = pair(&[once("r", 5)], &[with(once("r", 5), "verdicts", json!({"unchecked": 1}))]);
    for sides in ["old new", "new old"] {
        let outcome = scratch.run(&format!("compare {sides} --fail-above instructions=1"));
        outcome.expect(0, "Passed with a doubt").expect(0, "but new has unchecked calls");
    }
}

#[test]
fn a_saved_failure_of_the_command_is_not_judged() {
    let reasons = json!(["the command did not succeed: it exited with status 1"]);
    let scratch = pair(&[once("r", 5)], &[with(once("r", 9), "reasons", reasons)]);
    scratch.run(GATE).expect(1, "Cannot judge").expect(1, "try: measure again");
}
