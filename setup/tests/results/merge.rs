use serde_json::{Value, json};

use crate::{Scratch, calls_of, once, repeated, result, with};

fn on_host(host: &str, rank: u32, region: Value) -> Value {
    with(result(&[region]), "machine", json!({"host": host, "rank": rank}))
}

fn merged(a: &Value, b: &Value) -> Value {
    Scratch::with(&[("a", a), ("b", b)]).json("report a b")["regions"][0].take()
}

fn four_ranks() -> Scratch {
    let [a, b, c, d] =
        [(0, 100), (1, 400), (2, 200), (3, 100)].map(|(rank, n)| on_host("n", rank, once("solve", n)));
    Scratch::with(&[("a", &a), ("b", &b), ("c", &c), ("d", &d)])
}

#[test]
fn ranks_add_up_and_show_their_spread() {
    four_ranks()
        .run("report a b c d -v")
        .expect(0, "solve: 4 calls")
        .expect(0, "instructions 800 150")
        .expect(0, "Results Mean Min In Max In Max/Mean instructions 4 200 100 rank 0 400 rank 1 2.00");
}

#[test]
fn merging_in_steps_gives_what_merging_at_once_does() {
    let scratch = four_ranks();
    assert_eq!(scratch.run("report a b -o ab.json").status + scratch.run("report c d -o cd.json").status, 0);
    assert_eq!(scratch.json("report ab.json cd.json")["regions"], scratch.json("report a b c d")["regions"]);
}

#[test]
fn samples_give_an_exact_median() {
    let region = merged(&result(&[repeated("r", &[1, 2, 90])]), &result(&[repeated("r", &[7, 50])]));
    let value = &region["values"]["instructions"];
    assert_eq!((&value["median"], &value["percentiles"]), (&json!(7), &json!("exact")));
}

#[test]
fn a_median_merged_without_samples_is_marked_as_an_estimate() {
    let uniform = |from: u64| {
        let value = json!({"total": 0, "min": from, "quartiles": [from + 250, from + 750], "median": from + 500,
            "p99": from + 990, "max": from + 1000});
        result(&[json!({"name": "r", "calls": 1000, "values": {"cycles": value}})])
    };
    let value = &merged(&uniform(0), &uniform(500))["values"]["cycles"];
    assert_eq!([&value["min"], &value["median"], &value["max"]], [0, 750, 1500]);
    assert_eq!((&value["percentiles"], &value["median_bounds"]), (&json!("merged"), &Value::Null));
    let scratch = Scratch::with(&[("a", &uniform(0)), ("b", &uniform(500))]);
    scratch
        .run("report a b -v")
        .expect(0, "~750")
        .expect(0, "~ estimated from each result's own percentiles");
}

#[test]
fn an_event_that_one_rank_lacks_is_absent_and_not_a_partial_sum() {
    let lacking =
        with(with(once("r", 0), "values", json!({})), "unavailable", json!({"instructions": "no PMU"}));
    let region = merged(&on_host("n", 0, once("r", 5)), &on_host("n", 1, lacking));
    assert_eq!(region["values"], json!({}));
    assert_eq!(region["unavailable"], json!({"instructions": "rank 1 lacks it: no PMU"}));
}

#[test]
fn energy_adds_up_across_hosts_and_never_within_one() {
    let using =
        |joules: f64| with(once("r", 1), "energy", json!({"package": {"joules": joules, "watts": 1}}));
    let package = |host| {
        merged(&on_host("n1", 0, using(10.0)), &on_host(host, 1, using(12.0)))["energy"]["package"].take()
    };
    assert_eq!((&package("n2")["joules"], &package("n2")["mark"]), (&json!(22.0), &Value::Null));
    assert_eq!(package("n1")["joules"], 12.0);
    assert!(package("n1")["mark"].as_str().unwrap().starts_with("a lower bound"));
}

#[test]
fn results_that_cannot_be_added_are_refused() {
    let user = result(&[once("r", u64::MAX)]);
    let scratch =
        Scratch::with(&[("a", &user), ("b", &user), ("all", &with(user.clone(), "ring", json!("all")))]);
    scratch.run("report a all").expect(1, "a (back end perf, ring user) and all (back end perf, ring all)");
    scratch.run("report a b").expect(1, "more than 64 bits");
}

#[test]
fn different_commands_are_added_only_when_asked_for_and_then_named() {
    let of = |command: &str| with(result(&[once("total", 5)]), "command", json!(command));
    let by = |program: &str| with(result(&[once("r", 5)]), "machine", json!({"program": program}));
    for (a, b) in [(of("sort"), of("grep")), (by("sort"), by("grep"))] {
        let scratch = Scratch::with(&[("a", &a), ("b", &b)]);
        assert!(
            scratch
                .run("report a b")
                .expect(1, "different commands: `sort` (a) and `grep` (b)")
                .out
                .is_empty()
        );
        scratch
            .run("report a b --mix-commands")
            .expect(0, "instructions 10")
            .expect(0, "sums over different commands");
    }
}

#[test]
fn a_result_counts_once_however_often_and_under_whatever_name_it_is_given() {
    let saved = with(result(&[once("r", 5)]), "machine", json!({"host": "n", "pid": 7, "unix_time": 9}));
    let scratch = Scratch::with(&[("a", &saved), ("copy", &saved), ("script", &result(&[once("r", 3)]))]);
    for (files, total) in [("a a", 5), ("a copy", 5), ("script ./script", 3), ("a script copy script", 8)] {
        assert_eq!(
            scratch.json(&format!("report {files}"))["regions"][0]["values"]["instructions"]["total"],
            total
        );
    }
    scratch.run("report a copy").expect(0, "copy is left out, since a already holds it");
}

#[test]
fn ranks_beside_their_earlier_merge_count_once_and_merges_that_overlap_are_refused() {
    let scratch = four_ranks();
    assert_eq!(
        scratch.run("report a b c -o abc.json").status + scratch.run("report c d -o cd.json").status,
        0
    );
    let region = &scratch.json("report a abc.json b c d")["regions"][0];
    assert_eq!((&region["calls"], &region["values"]["instructions"]["total"]), (&json!(4), &json!(800)));
    scratch.run("report abc.json cd.json").expect(1, "have a measurement in common");
}

#[test]
fn a_merge_of_the_first_release_is_recognised_by_its_times() {
    let rank = |rank, time: u64| on_host("n", rank, calls_of("r", &[("time", &[time])]));
    let across = json!({"results": 3, "min": 1001, "min_in": "rank 0", "max": 3003, "max_in": "rank 2"});
    let mut merge = result(&[calls_of("r", &[("time", &[1001, 2002, 3003])])]);
    merge["regions"][0]["values"]["time"]["across"] = across;
    let scratch = Scratch::with(&[("merge", &merge), ("1", &rank(1, 2002)), ("3", &rank(3, 4004))]);
    scratch.run("report merge 1").expect(1, "1 and merge have a measurement in common");
    scratch.run("report merge 3").expect(0, "r: 4 calls").expect(0, "does not list its results");
}

#[test]
fn values_of_one_name_that_count_different_things_have_no_sum() {
    let faults =
        |label| result(&[with(once("r", 0), "values", json!({"faults": {"total": 5, "label": label}}))]);
    let region = merged(&faults("Page Faults"), &faults("Page Faults (user)"));
    assert_eq!(region["values"], json!({}));
    assert!(region["unavailable"]["faults"].as_str().unwrap().contains("(user)"));
}

#[test]
fn values_with_other_labels_or_rings_have_no_sum_wherever_they_stand() {
    let file =
        |value: Value| result(&[with(once("r", 0), "values", json!({"x": with(value, "total", json!(5))}))]);
    for [second, third] in [
        [json!({"label": "L2 Misses"}), json!({"label": "L3 Misses"})],
        [json!({"ring": "all"}), json!({"ring": "user"})],
    ] {
        let scratch = Scratch::with(&[("a", &file(json!({}))), ("b", &file(second)), ("c", &file(third))]);
        assert_eq!(scratch.json("report a b c")["regions"][0]["values"], json!({}));
    }
}

#[test]
fn a_switch_in_a_file_with_no_codes_may_hold_other_tasks_work() {
    let switched =
        with(with(once("r", 1), "verdicts", json!({"switched": 1})), "reasons", json!(["it slept"]));
    let raw = |region| with(result(&[region]), "backend", json!("raw"));
    let new = raw(with(switched.clone(), "reason_codes", json!(["switched"])));
    Scratch::with(&[("new", &new), ("old", &raw(switched))])
        .run("report new old")
        .expect(0, "include other tasks' work");
}

/// One run on the host `n`, in which the whole machine drew `amount` joules and read that many lines.
fn metered(amount: u64) -> Value {
    let shared = json!({"total": amount, "scope": "whole machine"});
    let region = with(once("total", 0), "values", json!({"reads": shared, "uncore-time": shared}));
    let region = with(region, "energy", json!({"package": {"joules": amount, "watts": 1}}));
    let bytes = json!([{"name": "bytes", "label": "Bytes", "unit": "", "expression": "64 * reads"}]);
    with(with(result(&[region]), "machine", json!({"host": "n"})), "formulas", bytes)
}

#[test]
fn merged_runs_of_one_host_keep_the_energy_and_the_traffic_of_one_run() {
    let scratch = Scratch::with(&[("a", &metered(100)), ("b", &metered(300))]);
    scratch.run("report a b -o both.json").expect(0, "");
    for files in ["a b", "both.json"] {
        let table = scratch.run(&format!("report {files} --columns bytes,package"));
        table.expect(0, "Bytes 12800 ").expect(0, "200.00 J");
    }
    let changes = scratch.json("compare a both.json")["changes"].take();
    for name in ["bytes", "package"] {
        let change = changes.as_array().unwrap().iter().find(|it| it["name"] == name).unwrap();
        assert_eq!(change["change_percent"], 100.0, "{change}");
    }
}

#[test]
fn a_gate_does_not_pass_a_marked_count_of_the_uncore_or_a_metric_of_it() {
    let mut marked = metered(100);
    marked["regions"][0]["values"]["reads"]["marks"] = json!(["a channel has counted nothing"]);
    for gate in ["--fail-above reads=5", "--fail-above bytes=5"] {
        crate::compare(&metered(100), &metered(100), gate).expect(0, "Passed");
        crate::compare(&metered(100), &marked, gate).expect(4, "~ a channel has counted nothing");
    }
}
