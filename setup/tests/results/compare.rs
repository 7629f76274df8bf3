use serde_json::{Value, json};

use crate::{Scratch, once, repeated, result, with};

pub(crate) const GATE: &str = "compare old new --fail-above instructions=1";

pub(crate) fn pair(old: &[Value], new: &[Value]) -> Scratch {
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

/// As the library saves a region of one call on each thread: the sum, then each thread if there are several.
fn on_threads(threads: &[(&str, u64)]) -> Vec<Value> {
    let counts: Vec<u64> = threads.iter().map(|&(_, count)| count).collect();
    let each = threads.iter().map(|&(thread, count)| with(once("r", count), "thread", json!(thread)));
    [repeated("r", &counts)].into_iter().chain(each.filter(|_| threads.len() > 1)).collect()
}

#[test]
fn threads_of_the_same_names_are_compared_one_by_one() {
    let (old, new) = (on_threads(&[("1", 100), ("2", 20_000)]), on_threads(&[("2", 20_000), ("1", 110)]));
    pair(&old, &new)
        .run(GATE)
        .expect(3, "in `r [1]` changed by +10.00 %")
        .expect(3, "within 1 % in 2 regions");
}

#[test]
fn threads_that_share_out_the_same_calls_in_another_way_pass() {
    let shares = |first: usize| {
        let calls = [10, 20, 30, 40];
        let on = |thread: &str, calls: &[u64]| with(repeated("r", calls), "thread", json!(thread));
        [repeated("r", &calls), on("1", &calls[..first]), on("2", &calls[first..])]
    };
    pair(&shares(1), &shares(3)).run(GATE).expect(0, "within 1 % in 1 region");
}

#[test]
fn threads_of_other_names_are_compared_in_sum_with_each_call_once() {
    let old = on_threads(&[("1", 100), ("2", 200)]);
    let renamed = pair(&old, &on_threads(&[("7", 200), ("8", 100)])).run(GATE);
    renamed.expect(0, "r: 2 calls").expect(0, "instructions 150 150 0 %").expect(0, "their calls are pooled");

    let mut rows = old.clone();
    rows.remove(0);
    pair(&old, &rows).run(GATE).expect(0, "r: 2 calls");
}

#[test]
fn energy_per_call_is_right_with_one_thread_against_two() {
    let using =
        |region, joules: f64| with(region, "energy", json!({"package": {"joules": joules, "watts": 1}}));
    let two = on_threads(&[("1", 5), ("2", 5)]).into_iter().map(|region| using(region, 0.3));
    pair(&[using(repeated("r", &[5, 5]), 0.2)], &two.collect::<Vec<_>>())
        .run("compare old new --fail-above package=5")
        .expect(3, "0.1000 J 0.1500 J +50.00 %");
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
    assert!(markdown.contains(r"| =a\|b\\n\<img\> \*c\* |"), "{markdown}");
    assert!(markdown.contains("| instructions | 5 | 5 | 0 % | none | no clear change |"), "{markdown}");
    scratch.run("compare old new --format csv").expect(0, "\"'=a|b");
}

#[test]
fn markdown_mentions_nobody_and_links_to_nothing() {
    let name = "@team/all fixes #12 at https://example.com :tada: std::sort `@x`";
    let lacking = with(once(name, 5), "unavailable", json!({"1. a": "why"}));
    let markdown = pair(&[lacking], &[once(name, 5)]).run("compare old new --format markdown").out;
    let heading = r"| `@team/all` fixes `#12` at `https://example.com` `:tada:` std::sort \``@x`\` |";
    assert!(markdown.contains(heading) && markdown.contains(r"- 1\. a: absent"), "{markdown}");
}

#[test]
fn no_output_or_message_passes_on_a_control_character() {
    let text = "a\u{1b}[2Jb\u{9b}c\rd";
    let region = |count| with(once(text, count), "unavailable", json!({text: text}));
    let of_command = |count, command| with(result(&[region(count)]), "command", json!(command));
    let scratch = Scratch::with(&[("old", &of_command(5, text)), ("new", &of_command(9, "other"))]);
    let compare = ["table", "markdown", "csv", "json"].map(|format| format!("{GATE} --format {format}"));
    let report = ["--format csv", "--format json", "--html", "new"].map(|more| format!("report old {more}"));
    let mistakes = [format!("compare old new --region x{text}"), format!("report old -o {text}/none")];
    for arguments in compare.iter().chain(&report).chain(&mistakes) {
        let outcome = scratch.run(arguments);
        let all = outcome.out + &outcome.err;
        assert!(all.contains("[2Jb") && !all.contains(['\u{1b}', '\u{9b}', '\r']), "{arguments}: {all:?}");
    }
}

#[test]
fn no_listing_passes_on_a_control_character_from_a_table() {
    let table =
        "[events.mine]\nevent = 0x48\nlabel = \"<\\u001b\\u009b>\"\ndescription = \"<\\u001b\\u009b>\"";
    let scratch = Scratch::with(&[("t.toml", &table)]);
    for command in ["list mine", "setup --dry-run -c 0 -e mine"] {
        for format in ["table", "csv", "json"] {
            let outcome = scratch.run(&format!("{command} --model skylake --table t.toml --format {format}"));
            assert!(!outcome.expect(0, "mine").out.contains(['\u{1b}', '\u{9b}']), "{outcome:?}");
        }
    }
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
fn a_saved_failure_of_the_command_is_not_judged() {
    let reasons = json!(["the command did not succeed: it exited with status 1"]);
    let scratch = pair(&[once("r", 5)], &[with(once("r", 9), "reasons", reasons)]);
    scratch.run(GATE).expect(1, "Cannot judge").expect(1, "try: measure again");
}

#[test]
fn what_every_region_lacks_is_said_once() {
    let lacking = |name| with(once(name, 1), "unavailable", json!({"cycles": "no PMU"}));
    let both = result(&[lacking("a"), lacking("b")]);
    assert_eq!(crate::compare(&both, &both, "--format table").out.matches("no PMU").count(), 1);
}
