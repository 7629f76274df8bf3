//! A gate passes only what it has shown to be within its limit.

use serde_json::{Value, json};

use crate::compare::{GATE, pair};
use crate::{Scratch, calls_of, compare, once, repeated, result, runs_of, with};

const INSTRUCTIONS: &str = "--fail-above instructions=1";
const NOISY: [u64; 5] = [900, 950, 1000, 1050, 1100];

/// The counts of ten inputs, each twice the size of the last.
fn inputs(work: u64) -> Vec<u64> {
    (0..10).map(|size| work << size).collect()
}

#[test]
fn the_spread_between_the_inputs_of_a_region_is_not_noise() {
    let old = [repeated("r", &inputs(1000))];
    let tripled = pair(&old, &[repeated("r", &inputs(3000))]).run(GATE);
    assert!(!tripled.expect(3, "changed by +200.00 %").out.contains("no clear change"));
    pair(&old, &[repeated("r", &inputs(1020))]).run(GATE).expect(3, "changed by +2.00 %");
    pair(&old, &[repeated("r", &inputs(1005))]).run(GATE).expect(0, "Passed: instructions");
    pair(&old, &old).run("compare old new --fail-above instructions=0").expect(0, "Passed: instructions");

    let cycles = |work| result(&[calls_of("r", &[("cycles", &inputs(work))])]);
    compare(&cycles(1000), &cycles(3000), "--fail-above cycles=5").expect(3, "+200.00 %");
}

#[test]
fn ten_times_the_calls_fail_unless_the_gate_is_per_call() {
    let scratch = pair(&[repeated("r", &inputs(1000))], &[repeated("r", &inputs(1000).repeat(10))]);
    scratch.run(GATE).expect(3, "+900.00 % in total, as the calls of a run went from 10 to 100");
    scratch.run(&format!("{GATE} --per-call")).expect(0, "Passed: instructions");
}

#[test]
fn more_runs_are_not_more_calls() {
    let run = |runs: usize, calls: usize| {
        let inner = with(repeated("r", &vec![7; runs * calls]), "parents", json!(["total"]));
        with(result(&[repeated("total", &vec![1_000_000; runs]), inner]), "command", json!("./bench"))
    };
    compare(&run(3, 5), &run(6, 5), INSTRUCTIONS)
        .expect(0, "r: 15 calls in 3 runs before, 30 in 6 runs after");
    compare(&run(6, 5), &run(3, 10), INSTRUCTIONS).expect(3, "+100.00 % in total");

    let by_library =
        |calls| with(result(&[repeated("total", &vec![7; calls])]), "machine", json!({"rawpmc": "0.1.0"}));
    compare(&by_library(3), &by_library(6), INSTRUCTIONS).expect(3, "+100.00 % in total");
}

#[test]
fn a_slower_tail_that_the_median_hides_does_not_pass() {
    let (old, new) = ([100; 5], [100, 100, 100, 100, 600]);
    pair(&[repeated("r", &old)], &[repeated("r", &new)])
        .run(GATE)
        .expect(3, "+100.00 % in the mean per call");
    compare(&runs_of(&[("time", &old)]), &runs_of(&[("time", &new)]), "--fail-above time=5")
        .expect(4, "+100.00 % in the mean per call");
}

#[test]
fn a_gate_cannot_tell_while_the_noise_of_the_runs_reaches_the_limit() {
    for event in ["instructions", "time"] {
        let runs = |more: u64| runs_of(&[(event, &NOISY.map(|count| count + more))]);
        let gate = |more, limit| compare(&runs(0), &runs(more), &format!("--fail-above {event}={limit}"));
        gate(20, 1).expect(4, "above the limit of 1 % but within the noise").expect(4, "cannot tell:");
        gate(20, 5).expect(4, "its noise reaches above the limit of 5 %");
        gate(20, 25).expect(0, "Passed");
        gate(500, 25).expect(3, "FAILED");
    }
    let noisy = runs_of(&[("time", &NOISY)]);
    let gates = &Scratch::with(&[("a", &noisy)]).json("compare a a --fail-above time=1")["gates"];
    assert_eq!(gates[0]["outcome"], "inconclusive");
}

#[test]
fn one_run_shows_no_small_change_of_a_noisy_figure() {
    let gate = |new: u64| {
        compare(&runs_of(&[("time", &[1000])]), &runs_of(&[("time", &[new])]), "--fail-above time=5")
    };
    gate(1010).expect(4, "it takes 3 runs a side to show its noise");
    gate(1060).expect(4, "it takes 3 runs a side to show its noise");
    gate(1250).expect(4, "+25.00 %");
    gate(1260).expect(3, "+26.00 %");
    gate(500).expect(0, "Passed");
    gate(2000).expect(3, "(more than the assumed noise)");
}

#[test]
fn calls_that_agree_do_not_show_the_noise_between_runs() {
    let run = |time| result(&[calls_of("r", &[("time", &[time; 50])])]);
    compare(&run(1000), &run(1060), "--fail-above time=5").expect(4, "it takes 3 runs a side");
    compare(&run(1000), &run(900), "--fail-below time=5").expect(4, "it takes 3 runs a side");
    compare(&run(1000), &run(1300), "--fail-above time=5").expect(3, "+30.00 %");
}

#[test]
fn a_few_more_page_faults_in_one_run_may_be_noise() {
    for (old, new, status) in [(50, 52, 4), (0, 1, 4), (2, 4, 4), (50, 50, 0), (50, 100, 3)] {
        let [old, new] = [old, new].map(|faults| runs_of(&[("page-faults", &[faults])]));
        compare(&old, &new, "--fail-above page-faults=1").expect(status, "page-faults");
    }
}

#[test]
fn threads_that_are_numbered_as_they_come_are_judged_only_in_their_sum() {
    let pool = |names: [&str; 2], counts: [u64; 2], has_sum: bool| {
        let threads = [0, 1].map(|at| with(once("r", counts[at]), "thread", json!(names[at])));
        result(&has_sum.then(|| repeated("r", &counts)).into_iter().chain(threads).collect::<Vec<_>>())
    };
    let gate = |names, counts, has_sum| {
        compare(&pool(names, [100, 300], has_sum), &pool(names, counts, has_sum), INSTRUCTIONS)
    };
    for names in [["thread 1", "thread 2"], ["worker", "worker #2"], ["thread 1", "thread 2, perf"]] {
        for has_sum in [true, false] {
            gate(names, [300, 100], has_sum).expect(0, "Passed");
            gate(names, [330, 110], has_sum).expect(3, "in `r` changed by +10.00 %");
        }
    }
    gate(["reader", "writer"], [300, 100], true).expect(3, "`r [reader]` changed by +200.00 %");
}

#[test]
fn a_call_that_was_left_open_lets_a_gate_neither_pass_nor_fail() {
    let open =
        |region| with(with(region, "reasons", json!(["it was open"])), "reason_codes", json!(["left-open"]));
    let never_ended = json!({"name": "r", "calls": 0, "values": {}});
    for region in [once("r", 100), once("r", 900), never_ended] {
        let scratch = pair(&[once("r", 100)], &[open(region)]);
        for sides in ["old new", "new old"] {
            scratch.run(&format!("compare {sides} {INSTRUCTIONS}")).expect(4, "new: it was open");
        }
    }
}

#[test]
fn two_runs_that_disagree_show_that_instructions_do_not_repeat() {
    let runs = |counts: [u64; 2]| runs_of(&[("instructions", &counts)]);
    compare(&runs([1000, 2000]), &runs([1400, 1500]), INSTRUCTIONS).expect(4, "noise");
    compare(&runs([1000, 1001]), &runs([1001, 1001]), INSTRUCTIONS).expect(0, "Passed");
}

#[test]
fn a_marked_figure_on_either_side_never_passes_and_may_still_fail() {
    let energy = |mark: Value| json!({"package": {"joules": 1, "watts": 1, "mark": mark}});
    let plain = |count| with(once("r", count), "energy", energy(Value::Null));
    for (key, value, gate, words) in [
        ("verdicts", json!({"unchecked": 1}), "instructions", "has unchecked calls"),
        ("values", json!({"instructions": {"total": 5, "estimated": true}}), "instructions", ": estimated"),
        ("energy", energy(json!("below resolution")), "package", ": below resolution"),
    ] {
        let scratch = pair(&[plain(5)], &[with(plain(5), key, value)]);
        for sides in ["old new", "new old"] {
            scratch.run(&format!("compare {sides} --fail-above {gate}=1")).expect(4, words);
        }
    }
    let partly = with(repeated("r", &[5, 5]), "verdicts", json!({"clean": 2, "invalid": 1}));
    pair(&[repeated("r", &[5; 3])], &[with(partly, "calls", json!(3))]).run(GATE).expect(4, "invalid calls");
    pair(&[plain(5)], &[with(plain(15), "verdicts", json!({"unchecked": 1}))]).run(GATE).expect(3, "FAILED");
}

#[test]
fn counters_that_stood_still_are_no_improvement_and_an_empty_region_is() {
    pair(&[once("r", 5000)], &[once("r", 0)]).run(GATE).expect(4, "the counters did not count in new");
    pair(&[once("r", 0)], &[once("r", 0)]).run(GATE).expect(4, "the counters did not count");
    let empty = with(once("r", 0), "values", json!({"instructions": {"total": 0, "uncorrected": 31}}));
    pair(&[once("r", 5000)], &[empty]).run(GATE).expect(0, "-100.00 %");
}

#[test]
fn results_that_were_measured_differently_do_not_pass() {
    let old = result(&[calls_of("r", &[("instructions", &[9; 3]), ("time", &[9; 3])])]);
    let gate = |old: &Value, key, value, event| {
        compare(old, &with(old.clone(), key, value), &format!("--fail-above {event}=1"))
    };
    gate(&old, "ring", json!("all"), "instructions").expect(4, "the rings are user and all");
    gate(&old, "ring", json!("all"), "time").expect(0, "Passed");
    gate(&old, "backend", json!("raw"), "instructions").expect(4, "the back ends are perf and raw");

    let on = |model| json!({"model": model});
    let old = with(old, "machine", on("GenuineIntel-6-5E-3"));
    gate(&old, "machine", on("AuthenticAMD-25-11-1"), "time").expect(4, "it depends on the processor");
    gate(&old, "machine", on("AuthenticAMD-25-11-1"), "instructions").expect(0, "Passed");
}

#[test]
fn a_baseline_that_may_hold_other_tasks_work_passes_only_a_count_that_repeats_it() {
    let raw = |region| with(result(&[region]), "backend", json!("raw"));
    let old = raw(with(once("r", 2_000_000), "verdicts", json!({"switched": 1})));
    compare(&old, &raw(once("r", 1_500_000)), INSTRUCTIONS).expect(4, "may include other tasks' work");
    compare(&old, &raw(once("r", 2_000_003)), INSTRUCTIONS).expect(0, "Passed");
    for (code, status) in [("switched", 0), ("shared-cpu", 4)] {
        let region =
            with(with(old["regions"][0].clone(), "reasons", json!(["why"])), "reason_codes", json!([code]));
        compare(&raw(region), &raw(once("r", 1_500_000)), INSTRUCTIONS).expect(status, "-25.00 %");
    }
}

#[test]
fn a_regression_outweighs_what_cannot_be_told() {
    let both = |count| runs_of(&[("instructions", &[count; 5]), ("time", &NOISY)]);
    compare(&both(100), &both(200), "--fail-above time=1,instructions=1").expect(3, "Cannot tell: time");
}

#[test]
fn an_event_is_gated_by_its_given_name_or_its_label() {
    let values = |count: u64| {
        json!({"cpu/task-clock,name=busy/": {"total": count, "label": "busy"},
            "cycles": {"total": count, "label": "Core Cycles"}})
    };
    let region = |count| {
        with(
            with(once("r", 0), "values", values(count)),
            "unavailable",
            json!({"cpu/r1,name=gone/": "no PMU"}),
        )
    };
    let scratch = pair(&[region(10)], &[region(20)]);
    scratch.run("compare old new --fail-above BUSY=1").expect(3, "BUSY in `r` changed by +100.00 %");
    scratch.run("compare old new --fail-above gone=1").expect(1, "absent from both: no PMU");
    let by_label = scratch.command("compare old new --fail-above").arg("core cycles=1").output().unwrap();
    assert_eq!(by_label.status.code(), Some(3));
}

#[test]
fn merged_ranks_are_one_run_and_merged_repeats_are_several() {
    let process = |pid: u32, rank: Option<u32>, count| {
        let machine = json!({"rawpmc": "0.1.0", "pid": pid, "unix_time": 1, "rank": rank});
        with(
            result(&[calls_of("r", &[("instructions", &[count]), ("time", &[1000 + u64::from(pid)])])]),
            "machine",
            machine,
        )
    };
    let merge = |processes: Vec<Value>| {
        let names: Vec<String> = (0..processes.len()).map(|number| number.to_string()).collect();
        let files: Vec<_> =
            names.iter().zip(&processes).map(|(name, it)| (&name[..], it as &dyn ToString)).collect();
        Scratch::with(&files).json(&format!("report {}", names.join(" ")))
    };
    let ranks = |ranks, work: u64| merge((0..ranks).map(|n| process(n, Some(n), work << (n % 4))).collect());
    compare(&ranks(4, 1000), &ranks(4, 1000), INSTRUCTIONS).expect(0, "Passed");
    compare(&ranks(4, 1000), &ranks(4, 1030), INSTRUCTIONS).expect(3, "+3.00 %");
    compare(&ranks(4, 1000), &ranks(8, 1000), INSTRUCTIONS).expect(3, "+100.00 % in total");

    let repeats = |runs| merge((0..runs).map(|pid| process(pid, None, 1000)).collect());
    compare(&repeats(3), &repeats(6), "--fail-above instructions=0,time=2").expect(0, "Passed: time");
}

#[test]
fn a_gate_judges_all_processes_of_a_job_as_one_run() {
    let process = |pid: u32, count| {
        let job = json!({"output": "out.json", "began": 1, "saved": pid, "forked": pid >= 5});
        with(
            result(&[once("r", count)]),
            "machine",
            json!({"program": "p", "pid": pid, "unix_time": 1, "job": job}),
        )
    };
    let (old, new) =
        ([process(1, 100), process(2, 900)], [process(3, 100), process(4, 900), process(5, 500)]);
    let scratch = Scratch::with(&[
        ("old.json", &old[0]),
        ("old.earlier-1.json", &old[1]),
        ("old.7.json", &process(6, 1)),
        ("new.json", &new[0]),
        ("new.earlier-1.json", &new[1]),
        ("new.5.json", &new[2]),
    ]);
    scratch.run(&format!("compare old.json new.json {INSTRUCTIONS}")).expect(3, "+50.00 % in total");
    for files in ["new.json", "new.5.json new.earlier-1.json new.json"] {
        assert_eq!(
            scratch.json(&format!("report {files}"))["regions"][0]["values"]["instructions"]["total"],
            1500
        );
    }

    let copied =
        Scratch::with(&[("base.json", &old[0]), ("out.earlier-1.json", &old[0]), ("out.json", &new[0])]);
    copied.run(&format!("compare base.json out.json {INSTRUCTIONS}")).expect(0, "r: 1 call Per");
}

#[test]
fn more_calls_that_count_nothing_are_no_change() {
    let faults = |calls| result(&[calls_of("r", &[("page-faults", &vec![0; calls])])]);
    compare(&faults(3), &faults(30), "--fail-above page-faults=0").expect(0, "Passed");
}

#[test]
fn a_median_that_a_merge_estimated_fails_no_program_that_is_unchanged() {
    let process = |pid: u32| {
        let value = json!({"total": 1023 * u64::from(1 + pid % 2), "min": 1, "quartiles": [4, 128], "p99": 512, "max": 512,
            "median": 24 + pid % 2});
        let region =
            json!({"name": "r", "calls": 10, "verdicts": {"clean": 10}, "values": {"instructions": value}});
        with(result(&[region]), "machine", json!({"pid": pid, "unix_time": 1}))
    };
    let scratch =
        Scratch::with(&[("a", &process(0)), ("b", &process(1)), ("c", &process(2)), ("d", &process(3))]);
    compare(&scratch.json("report a b c d"), &scratch.json("report a b"), INSTRUCTIONS).expect(0, "Passed");
    assert_eq!(scratch.json("report a c")["regions"][0]["values"]["instructions"]["median"], 24);
}

/// A saved benchmark, whose iterations each have `instructions` and whose sample has `misses`.
fn benchmark(iterations: u64, instructions: u64, misses: u64) -> Value {
    let value = |total: u64| json!({"total": total, "count": 0, "median": null});
    let values = json!({"instructions": value(iterations * instructions), "llc-misses": value(misses)});
    let region =
        json!({"name": "r", "calls": iterations, "verdicts": {"clean": iterations}, "values": values});
    with(result(&[region]), "benchmark", json!(true))
}

#[test]
fn benchmarks_are_gated_on_one_iteration_however_many_make_a_sample() {
    let old = benchmark(32, 1000, 0);
    compare(&old, &benchmark(64, 1000, 0), INSTRUCTIONS).expect(0, "Passed: instructions");
    compare(&old, &benchmark(16, 1030, 0), INSTRUCTIONS).expect(3, "changed by +3.00 %");
    compare(&old, &benchmark(32, 1000, 2), "--fail-above llc-misses=5").expect(4, "Cannot tell");
    compare(&benchmark(32, 1000, 128), &benchmark(16, 1000, 128), "--fail-above llc-misses=5")
        .expect(3, "+100.00 %");
}

#[test]
fn a_region_of_all_threads_is_not_gated_against_one_of_a_single_thread() {
    let (all, one) = (with(once("r", 4000), "process_wide", json!(true)), once("r", 1000));
    let of_main = with(one.clone(), "thread", json!("main"));
    for other in [&[one.clone()][..], &[one, of_main]] {
        let scratch = pair(std::slice::from_ref(&all), other);
        scratch.run(GATE).expect(4, "cannot be compared: it counts all threads of the process in old");
        scratch.run("compare new old").expect(0, "only those that enter it in new");
    }
}

#[test]
fn a_comparison_warns_that_other_threads_did_work_which_a_region_lacks() {
    let lacking = with(once("r", 1000), "reasons", json!(["other threads worked meanwhile"]));
    let lacking = with(lacking, "reason_codes", json!(["other-threads"]));
    pair(&[once("r", 4000)], &[lacking])
        .run(GATE)
        .expect(0, "`r` in new: clean (other threads worked meanwhile)");
}
