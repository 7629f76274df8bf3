//! `likwid.h` and `likwid-marker.h`, through programs that need no PMU.

mod support;

use std::fs;

use rawpmc_linux::perf::RunSettings;
use serde_json::Value;
use support::{Program, succeed};

const EXAMPLE: &str = "../../../examples/c/likwid.c";

fn saved_regions(program: &Program) -> Vec<Value> {
    let text = fs::read_to_string(program.directory().join("out.json")).unwrap();
    serde_json::from_str::<Value>(&text).unwrap()["regions"].as_array().unwrap().clone()
}

#[test]
fn markers_overlap_and_are_known_by_their_tags_alone() {
    let Some(program) = Program::build("markers.c", &["-DLIKWID_PERFMON"]) else { return };
    let variables = [("RAWPMC_EVENTS", "page-faults"), ("RAWPMC_OUTPUT", "out.json")];
    let (_, stderr) = succeed(program.command().envs(variables));
    for words in ["`early` cannot stop", "`all` cannot be reset", "in order: page-faults", "started again"] {
        assert!(stderr.contains(words), "{words}: {stderr}");
    }
    let regions = saved_regions(&program);
    let of = |name: &str| regions.iter().find(|region| region["name"] == name).unwrap();
    assert_eq!(regions.len(), 5);
    assert_eq!([&of("twice")["verdicts"]["invalid"], &of("twice")["calls"]], [1, 2]);
    let items = ["a", "b", "all"].map(|name| &of(name)["values"]["declared-items"]["total"]);
    assert_eq!(items, [3, 6, 7]);
    assert!(fs::read_to_string(program.directory().join("so-far.json")).unwrap().contains("\"twice\""));

    let (_, stderr) = succeed(program.command().env("RAWPMC_BACKEND", "clock"));
    assert!(stderr.contains("gives no events, since `instructions` is absent"), "{stderr}");
}

#[test]
fn the_threads_of_a_team_are_added_up() {
    let Some(program) = Program::build(EXAMPLE, &["-DLIKWID_PERFMON", "-fopenmp"]) else { return };
    succeed(program.command().envs([("OMP_NUM_THREADS", "3"), ("RAWPMC_OUTPUT", "out.json")]));
    let calls = Vec::from_iter(saved_regions(&program).iter().map(|region| region["calls"].clone()));
    assert_eq!(calls, [30, 10, 10, 10]);
}

#[test]
fn run_is_told_that_a_job_has_ranks_on_other_machines() {
    let Some(program) = Program::build(EXAMPLE, &["-DLIKWID_PERFMON", "-fopenmp"]) else { return };
    for (here, is_told) in [("2", true), ("4", false)] {
        let sizes = [("OMPI_COMM_WORLD_SIZE", "4"), ("OMPI_COMM_WORLD_LOCAL_SIZE", here)];
        let file = program.directory().join(format!("{here}.json"));
        succeed(program.command().envs(sizes).env(RunSettings::OUTPUT_VARIABLE, &file));
        assert_eq!(fs::read_to_string(file).unwrap().contains("2 of the job's 4 ranks"), is_told);
    }
}

#[test]
fn markers_that_are_switched_off_need_no_library() {
    for flags in [&["-fopenmp"][..], &["-fopenmp", "-DLIKWID_PERFMON", "-DRAWPMC_DISABLE"]] {
        let Some(program) = Program::build(EXAMPLE, flags) else { return };
        fs::remove_file(program.directory().join("librawpmc.so.0")).unwrap();
        assert_eq!(succeed(&mut program.command()), ("10\n".into(), String::new()));
    }
}
