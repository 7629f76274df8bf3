//! The table that `report` and `run` print unless they are given `-v`.

use std::process::Command;

use serde_json::{Value, json};

use crate::{Scratch, with};

/// A region of one call that ran 2 instructions a cycle, at 1.5 times the rate of a TSC of 2 GHz.
fn region(name: &str, milliseconds: u64) -> Value {
    let time = milliseconds * 1_000_000;
    let counts = [
        ("instructions", 6 * time),
        ("cycles", 3 * time),
        ("ref-cycles", 2 * time),
        ("llc-misses", 7),
        ("l2-misses", 8),
        ("l2-references", 9),
        ("branches", time),
        ("branch-misses", time / 80),
        ("time", time),
        ("tsc", 2 * time),
    ];
    let values = Value::from_iter(counts.map(|(name, total)| (name, json!({"total": total}))));
    json!({"name": name, "parents": if name == "total" { vec![] } else { vec!["total"] }, "calls": 1,
        "values": values, "verdicts": {"switched": 1},
        "reasons": ["the thread left its CPU for a while"], "reason_codes": ["switched"]})
}

/// Three sizes of two kernels under a whole command.
fn seven_regions() -> Value {
    let names = ["naive 256", "blocked 256", "naive 1024", "blocked 1024", "naive 4096", "blocked 4096"];
    let mut regions = vec![region("total", 80_000)];
    regions[0]["values"]["task-clock"] = json!({"total": 60_000_000_000_u64});
    regions.extend(
        names.into_iter().zip([4, 2, 800, 200, 60_000, 10_000]).map(|(name, time)| region(name, time)),
    );
    json!({"format": 1, "backend": "perf", "ring": "user", "command": "./matmul", "regions": regions})
}

fn printed(result: &Value, options: &str) -> String {
    let outcome = Scratch::with(&[("a", result)]).run(format!("report a {options}").trim_end());
    assert_eq!(outcome.status, 0, "{outcome:?}");
    outcome.out
}

fn words_of<'a>(text: &'a str, start: &str) -> Vec<&'a str> {
    let line = text.lines().find(|line| line.trim_start().starts_with(start));
    line.unwrap_or_else(|| panic!("no `{start}` in\n{text}")).split_whitespace().collect()
}

fn mark(region: &mut Value, verdict: &str, code: &str, reason: &str) {
    (region["verdicts"], region["reason_codes"]) = (json!({verdict: 1}), json!([code]));
    region["reasons"] = json!([reason]);
}

#[test]
fn seven_regions_fit_a_screen_and_a_switch_that_leaves_the_counts_exact_is_not_mentioned() {
    let text = printed(&seven_regions(), "");
    assert!(text.lines().count() <= 25 && text.lines().all(|line| line.chars().count() <= 100), "{text}");
    assert_eq!(
        words_of(&text, "Region").join(" "),
        "Region Calls Time Share CPUs GHz IPC Branch Misses instructions"
    );
    assert_eq!(
        words_of(&text, "total").join(" "),
        "total 1 80.00 s 100.0 % 0.75 3.00 2.00 1.25 % 480000000000"
    );
    assert!(!text.contains("switch") && !text.contains('*') && !text.contains('\x1b'), "{text}");
    assert!(printed(&seven_regions(), "-v").contains("switched"));
}

#[test]
fn a_verdict_that_affects_figures_is_told_once_with_its_regions() {
    let mut result = seven_regions();
    (1..=2).for_each(|at| mark(&mut result["regions"][at], "unchecked", "multiplexed", "they took turns"));
    let text = printed(&result, "");
    assert!(
        text.contains("* The figures of `naive 256` and `blocked 256` are unchecked: they took turns\n"),
        "{text}"
    );
    assert_eq!((text.matches("unchecked").count(), text.matches(" *").count()), (1, 2), "{text}");

    result = seven_regions();
    result["backend"] = "raw".into();
    mark(&mut result["regions"][3], "switched", "shared-cpu", "others had 1 %");
    let text = printed(&result, "");
    assert!(
        text.contains("The counts of `naive 1024` may include other tasks' work: others had 1 %"),
        "{text}"
    );
}

#[test]
fn the_columns_are_the_metrics_and_the_named_events_and_none_is_lost_for_lack_of_room() {
    let mut result = seven_regions();
    let formula = |at| json!({"name": format!("share-of-misses-{at}"), "label": "", "unit": "", "expression": "l2-misses / l2-references"});
    (result["formulas"], result["named_events"]) = ((0..12).map(formula).collect(), json!(["l2-misses"]));
    let text = printed(&result, "");
    assert_eq!(text.matches("0.89").count(), 12 * 7, "{text}");
    assert!(text.contains("l2-") && !text.contains("references") && !text.contains("cycles"), "{text}");
    assert!(text.lines().all(|line| line.chars().count() <= 100), "{text}");
}

#[test]
fn columns_and_regions_can_be_chosen_and_a_wrong_name_gets_the_right_ones() {
    let scratch = Scratch::with(&[("a", &seven_regions())]);
    let text = printed(&seven_regions(), "--columns L2-Misses,ipc --columns cycles");
    assert_eq!(words_of(&text, "naive 256"), ["naive", "256", "8", "2.00", "12000000"]);
    assert_eq!(scratch.json("report a --region total")["regions"].as_array().unwrap().len(), 1);
    assert_eq!(words_of(&printed(&seven_regions(), "--region total"), "cycles"), ["cycles", "240000000000"]);
    scratch.run("report a --columns icp").expect(1, "no figure `icp`").expect(1, "ipc");
    scratch.run("report a --region naive").expect(1, "no region `naive`").expect(1, "naive 256");
    scratch.run("report a --columns ipc --format csv").expect(1, "--columns is for the table");
    scratch.run("run --columns icp -- true").expect(1, "no figure `icp`").expect(1, "Page Faults");
}

#[test]
fn without_reference_cycles_the_clock_rate_is_a_lower_bound_unless_all_of_its_time_was_counted() {
    let mut result = seven_regions();
    for region in result["regions"].as_array_mut().unwrap() {
        region["values"].as_object_mut().unwrap().remove("ref-cycles");
    }
    result["regions"][1]["verdicts"] = json!({"clean": 1});
    for (ring, expected) in [("all", ["4.00", "3.00", "≥3.00"]), ("user", ["≥4.00", "≥3.00", "≥3.00"])]
    {
        result["ring"] = ring.into();
        let text = printed(&result, "--columns ghz");
        let rates = ["total", "naive 256", "blocked 256"].map(|name| *words_of(&text, name).last().unwrap());
        assert!(rates == expected && text.contains("≥ marks"), "{text}");
    }
}

#[test]
fn a_heading_has_the_ring_where_a_reader_would_assume_another() {
    let mut result = seven_regions();
    result["regions"][0]["values"]["page-faults"] = json!({"total": 5, "label": "Page Faults (user)"});
    let headings =
        |result: &Value| words_of(&printed(result, "--columns ipc,page-faults"), "Region").join(" ");
    assert_eq!(headings(&result), "Region IPC page-faults (user)");
    result["regions"][0]["values"]["cycles:k"] = json!({"total": 5, "ring": "kernel"});
    assert_eq!(headings(&result), "Region IPC (user) page-faults (user)");
}

#[test]
fn a_note_that_several_events_have_is_told_once() {
    let mut result = seven_regions();
    result["notes"] = json!(["instructions: it varies", "beware: it varies", "branches: it varies"]);
    let text = printed(&result, "");
    assert!(text.contains("Note: instructions, branches: it varies\nNote: beware: it varies\n"), "{text}");
}

#[test]
fn a_chosen_ratio_whose_events_were_not_counted_names_them() {
    let mut result = seven_regions();
    result["regions"][0]["values"].as_object_mut().unwrap().remove("task-clock");
    assert!(printed(&result, "--columns cpus").contains("Absent: cpus: it needs -e task-clock\n"));
}

#[test]
fn a_metric_of_the_uncore_has_its_scope_and_not_the_default_events_beside_it() {
    let mut result = seven_regions();
    result["formulas"] =
        json!([{"name": "rate", "label": "", "unit": "GB/s", "expression": "reads / uncore-time"}]);
    for name in ["reads", "uncore-time"] {
        result["regions"][0]["values"][name] = json!({"total": 5, "scope": "whole machine"});
    }
    let text = printed(&result, "");
    assert!(
        words_of(&text, "Region").ends_with(&["rate"]) && text.contains("Scope: whole machine for rate"),
        "{text}"
    );
}

#[test]
fn the_threads_are_those_of_one_run() {
    let threads = json!({"results": 8, "min": 1, "min_in": "a", "max": 1, "max_in": "b"});
    let team =
        json!({"name": "team", "calls": 8, "values": {"time": {"total": 8, "across_threads": threads}}});
    let result = json!({"format": 1, "backend": "perf", "ring": "user", "runs": 2, "regions": [team]});
    assert_eq!(words_of(&printed(&result, ""), "Threads"), ["Threads", "4"]);
}

#[test]
fn repeats_show_the_median_run() {
    let total = json!({"name": "total", "calls": 3, "verdicts": {"clean": 3},
        "values": {"cycles": {"total": 1230, "samples": [100, 1000, 130]}}});
    let text =
        printed(&json!({"format": 1, "backend": "perf", "ring": "user", "runs": 3, "regions": [total]}), "");
    assert!(words_of(&text, "cycles").ends_with(&["130"]) && text.contains("medians of 3 runs"), "{text}");
}

#[test]
fn a_terminal_gets_short_numbers_and_its_width_and_colour_unless_that_is_refused() {
    let scratch = Scratch::with(&[("a", &seven_regions())]);
    let screen = |no_color: &str| {
        let line = format!("stty cols 60; '{}' report a", env!("CARGO_BIN_EXE_rawpmc"));
        let mut script = Command::new("script");
        script.args(["-qec", &line, "/dev/null"]).current_dir(&scratch.0).env("TERM", "xterm");
        String::from_utf8(script.env("NO_COLOR", no_color).output().unwrap().stdout).unwrap()
    };
    let plain = screen("1");
    assert!(screen("").contains("\x1b[") && !plain.contains('\x1b') && plain.contains("480.0 G"), "{plain}");
    assert!(plain.lines().all(|line| line.chars().count() <= 60), "{plain}");
}

#[test]
fn csv_tells_a_sum_from_its_parts() {
    let part = |thread: Value, total| json!({"name": "r", "thread": thread, "calls": 1, "values": {"e": {"total": total}}});
    let regions = [part(Value::Null, 3), part("a".into(), 1), part("b".into(), 2)];
    let text =
        printed(&json!({"format": 1, "backend": "perf", "ring": "user", "regions": regions}), "--format csv");
    let rows = text.lines().filter(|line| !line.contains(",note,,"));
    assert_eq!(
        Vec::from_iter(rows.map(|line| line.rsplit(',').next().unwrap())),
        ["scope", "sum", "part", "part"]
    );
}

#[test]
fn the_clock_rate_is_never_the_cycles_of_a_sleeping_command_over_its_wall_time() {
    let mut result = seven_regions();
    result["formulas"] =
        json!([{"name": "ghz", "label": "Cycles per Time", "unit": "GHz", "expression": "cycles / time"}]);
    // It ran for a hundredth of the time.
    let values = &mut result["regions"][0]["values"];
    (values["cycles"]["total"], values["ref-cycles"]["total"]) =
        (2_400_000_000_u64.into(), 1_600_000_000.into());
    assert_eq!(words_of(&printed(&result, "--columns ghz"), "total"), ["total", "3.00"]);
    let text = printed(&result, "");
    assert!(words_of(&text, "total").contains(&"3.00") && !text.contains("0.03"), "{text}");
}

#[test]
fn a_sentence_tells_regions_of_one_name_apart_unless_it_means_them_all() {
    let at = |point: &str, name: &str| {
        with(region(name, 1), "parents", if name == point { json!([]) } else { json!([point]) })
    };
    let mut result = seven_regions();
    result["regions"] =
        ["n=1", "n=2"].iter().flat_map(|point| [at(point, point), at(point, "sort")]).collect();
    mark(&mut result["regions"][3], "unchecked", "multiplexed", "they took turns");
    assert!(printed(&result, "").contains("The figures of `n=2 > sort` are"));
    mark(&mut result["regions"][1], "unchecked", "multiplexed", "they took turns");
    assert!(printed(&result, "").contains("The figures of `sort` are"));
}

#[test]
fn the_page_too_mentions_a_verdict_only_if_it_affects_a_figure() {
    let mut result = seven_regions();
    (result["regions"][1]["calls"], result["regions"][1]["verdicts"]) = (2.into(), json!({"switched": 2}));
    let page = printed(&result, "--html");
    assert!(["switch", "disturbed", "Verdicts"].iter().all(|word| !page.contains(word)), "{page}");
    result["backend"] = "raw".into();
    mark(&mut result["regions"][3], "switched", "shared-cpu", "others had 1 %");
    let page = printed(&result, "--html");
    assert!(page.contains("switched (others had 1 %)") && page.matches(">switched<").count() == 1, "{page}");
}

#[test]
fn a_total_that_was_counted_for_a_part_of_the_time_gives_no_shares_and_a_warning_in_a_comparison() {
    let gated = with(seven_regions(), "gated", true.into());
    assert!(!printed(&gated, "").contains("Share"));
    crate::compare(&seven_regions(), &gated, "--region total")
        .expect(0, "throughout against a part of the time");
}

#[test]
fn a_history_has_the_ratios_of_the_table_and_refuses_a_figure_that_it_cannot_show() {
    let scratch = Scratch::with(&[("a.json", &seven_regions())]);
    scratch
        .run("report --history . --region total --columns ipc,ghz")
        .expect(0, "IPC Change GHz Change a 2 3");
    scratch.run("report --history . --columns share").expect(1, "no figure `share`").expect(1, "ipc");
}

#[test]
fn one_slow_run_changes_neither_the_share_nor_the_imbalance_of_the_median_run() {
    // Two threads take equally long, and in the last run the machine is busy.
    let run = |total: u64, each: u64| {
        let threads = json!({"results": 2, "min": each, "min_in": "a", "max": each, "max_in": "b"});
        let team = json!({"name": "team", "parents": ["total"], "calls": 2,
            "values": {"time": {"total": 2 * each, "across_threads": threads}}});
        crate::result(&[json!({"name": "total", "calls": 1, "values": {"time": {"total": total}}}), team])
    };
    let scratch = Scratch::with(&[("a", &run(100, 10)), ("b", &run(100, 10)), ("c", &run(1000, 400))]);
    scratch.run("report a b c -o all.json").expect(0, "");
    scratch.run("report all.json --columns time,share,imbalance").expect(0, "20 ns 20.0 % 1.00");
}

#[test]
fn chosen_regions_never_pass_for_the_whole() {
    let scratch = Scratch::with(&[("a", &seven_regions())]);
    let chosen = |options: &str| {
        let mut command = scratch.command(&format!("report a {options}"));
        String::from_utf8(
            command.args(["--region", "naive 4096", "--region", "naive 256"]).output().unwrap().stdout,
        )
        .unwrap()
    };
    assert!(chosen("--columns share").contains("75.0 %"));
    chosen("-o b.json");
    for text in [chosen("-v"), chosen("--html"), scratch.run("report b.json").out] {
        assert!(text.contains("naive 4096") && !text.contains("Share"), "{text}");
    }
}

#[test]
fn a_gate_takes_a_ratio_of_the_table_that_no_group_has_counted() {
    let mut slower = seven_regions();
    slower["regions"][0]["values"]["cycles"]["total"] = 480_000_000_000_u64.into();
    crate::compare(&seven_regions(), &slower, "--region total --fail-above ipc=5").expect(3, "-50.00 %");
}
