//! `rawpmc explain --counts`, its output forms, and `compare` on two of its results.

use std::io::{self, Write};

use super::*;

const MODEL: &str = "--model sapphirerapids --smt off";

/// What perf prints for a program that retires in 600 of its cycles and waits for L2 in `waiting` more, for each
/// 1,000 of its `instructions`. A cycle has six slots.
fn counts(instructions: u64, waiting: u64) -> String {
    let cycles = 600 + waiting;
    let rates = [
        ("instructions", 1000),
        ("cycles", cycles),
        ("slots", 6 * cycles),
        ("uops_retired.slots", 6 * 600),
        ("uops_retired.heavy", 0),
        ("idq_uops_not_delivered.core", 0),
        ("int_misc.uop_dropping", 0),
        ("topdown.backend_bound_slots", 6 * waiting),
        ("topdown.memory_bound_slots", 6 * waiting),
        ("exe_activity.bound_on_loads", waiting),
        ("memory_activity.stalls_l1d_miss", waiting),
        ("memory_activity.stalls_l2_miss", 0),
    ];
    rates.map(|(event, rate)| format!("{},,{event}:u,1000,100.00,,\n", rate * instructions / 1000)).concat()
}

fn explained(old: &str, new: &str) -> Scratch {
    let scratch = Scratch::with(&[("old.txt", &old), ("new.txt", &new)]);
    for side in ["old", "new"] {
        scratch.run(&format!("explain --counts {side}.txt {MODEL} -o {side}.json")).expect(0, "");
    }
    scratch
}

#[test]
fn a_group_whose_turns_had_more_work_takes_the_cycles_of_another_in_proportion() {
    let first = counts(3_000_000, 400).replace("3000000,,cycles:u,1000,100.00,,\n", "");
    let second = "1000000,,instructions:u,1000,100.00,,\n1000000,,cycles:u,1000,100.00,,\n6000000,,slots:u,1000,100.00,,\n";
    let scratch = Scratch::with(&[("counts.txt", &(first + second).replace("100.00", "50.00"))]);
    let metrics =
        scratch.json(&format!("explain --counts counts.txt {MODEL}"))["regions"][0]["metrics"].take();
    assert_eq!(metrics["tma_l2_bound"], 40.0);
}

#[test]
fn the_tree_is_in_every_form_and_survives_saving() {
    let scratch = explained(&counts(1_000_000, 400), &counts(1_000_000, 90));
    let printed = scratch.run(&format!("explain --counts old.txt {MODEL}"));
    printed
        .expect(0, "> tma_l2_bound 40.0 %")
        .expect(0, "The bottleneck is tma_l2_bound (40.0 %). Loads miss L1");
    assert_eq!(scratch.run("report old.json").out, printed.out);
    scratch.run("report old.json --columns bottleneck").expect(0, "Bottleneck tma_l2_bound");

    let region = &scratch.json("report old.json")["regions"][0];
    assert_eq!(region["path"], json!(["tma_backend_bound", "tma_memory_bound", "tma_l2_bound"]));
    assert_eq!(region["metrics"]["tma_l2_bound"], 40.0);
    scratch.run("report old.json --format csv").expect(0, ",path,tma_l2_bound,40.0,%,");
    scratch.run("report old.json --html").expect(0, "&gt; tma_l2_bound</td><td>40.0 %");
}

#[test]
fn compare_says_which_node_a_change_of_cycles_is_in() {
    // The cycles go from 1,000,000 to 0.9 × 690,000. At the new number of instructions, 0.9 × 310,000 fewer wait for L2.
    let scratch = explained(&counts(1_000_000, 400), &counts(900_000, 90));
    let sentence = "Cycles fell 37.9 %, 27.9 points of it in tma_l2_bound, and 10.0 points of it from fewer instructions.";
    scratch.run("compare old.json new.json").expect(0, sentence).expect(0, "are not in both results");
    scratch.run("compare old.json new.json --format markdown").expect(0, "Cycles fell 37.9 %");
    scratch.run("report new.json --html --baseline old.json").expect(0, sentence);
    let explanation = &scratch.json("compare old.json new.json")["explanations"][0];
    let level_1 = explanation["nodes"].as_array().unwrap().iter().filter(|node| node["level"] == 1);
    let sum: f64 = level_1.map(|node| node["points"].as_f64().unwrap()).sum();
    assert!((sum + 27.9).abs() < 1e-6, "{explanation}");
    scratch
        .run("compare new.json old.json")
        .expect(0, "Cycles rose 61.0 %, 49.9 points of it in tma_l2_bound");
    assert!(!scratch.run("compare old.json old.json").out.contains("Cycles fell"));
}

#[test]
fn the_instructions_per_cycle_are_from_one_execution() {
    let text = format!(
        "# started on Monday\n990000,,cycles:u,9,100.00,,\n# started on Monday\n{}",
        counts(1_000_000, 200)
    );
    Scratch::with(&[("a", &text)]).run(&format!("explain --counts a {MODEL}")).expect(0, " 990000 1.25");
}

#[test]
fn a_change_between_rings_is_not_explained() {
    let scratch = explained(&counts(1_000_000, 400).replace(":u", ""), &counts(900_000, 90));
    assert!(!scratch.run("compare old.json new.json").out.contains("Cycles fell"));
}

#[test]
fn a_node_that_the_new_result_did_not_measure_gives_a_bound() {
    let scratch = explained(&counts(1_000_000, 400), &counts(1_000_000, 90));
    scratch.run(&format!("explain --counts new.txt {MODEL} --level 1 -o new.json")).expect(0, "");
    scratch.run("compare old.json new.json").expect(0, "at least about 31.0 points of it in tma_l2_bound");
}

#[test]
fn what_cannot_be_explained_is_refused_with_the_cure() {
    let scratch = Scratch::with(&[("few", &"5,,cycles,1,100.00,,\n"), ("empty", &"")]);
    scratch
        .run(&format!("explain --counts few {MODEL}"))
        .expect(1, "level 1 cannot be computed: the file has no count of");
    scratch.run(&format!("explain --counts empty {MODEL}")).expect(1, "empty: it has no counts");
    scratch
        .run("explain --counts few --model amdzen3")
        .expect(1, "no top-down tree is known for amdzen3 try:");
    scratch.run(&format!("explain --counts few {MODEL} -o few")).expect(1, "would replace");
    scratch.run("explain -e cycles true").expect(2, "chooses its own events");
    scratch.run("explain --level 7 true").expect(2, "--level");
    scratch.run("explain --model skylake true").expect(2, "cannot be used with");
}

#[test]
fn with_no_pmu_the_command_is_not_run() {
    if ["cpu", "cpu_core"]
        .iter()
        .any(|pmu| fs::exists(format!("/sys/bus/event_source/devices/{pmu}")).unwrap())
    {
        // libtest hides what `println!` prints.
        return writeln!(io::stdout(), "SKIPPED (this machine has a PMU)").unwrap();
    }
    let scratch = Scratch::with(&[]);
    scratch.run("explain touch ran").expect(1, "no PMU").expect(1, "try:");
    assert!(!scratch.0.path().join("ran").exists());
}
