//! However a program lives and ends, it is unharmed and its regions are saved.

#[allow(dead_code, reason = "each test program uses a part")]
mod support;

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, chown};
use std::process::{Command, Stdio};

use serde_json::Value;
use support::{Program, library, succeed};

fn program() -> Option<Program> {
    Program::build("endings.c", &[])
}

/// A shell in the program's directory, as if its caller had typed `script`.
fn shell(program: &Program, script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]).current_dir(program.directory()).env("RAWPMC_BACKEND", "clock");
    command
}

fn result(program: &Program, file: &str) -> Value {
    serde_json::from_slice(&fs::read(program.directory().join(file)).expect(file)).unwrap()
}

/// The calls of each region, over all threads.
fn calls(result: &Value) -> BTreeMap<String, u64> {
    let sums = result["regions"].as_array().unwrap().iter().filter(|region| region["thread"].is_null());
    sums.map(|region| (region["name"].as_str().unwrap().into(), region["calls"].as_u64().unwrap())).collect()
}

/// Runs `script` with `out.json` as the output, and requires silence.
fn saved(program: &Program, script: &str) -> Value {
    let (_, stderr) = succeed(&mut shell(program, &format!("export RAWPMC_OUTPUT=out.json; {script}")));
    assert_eq!(stderr, "");
    result(program, "out.json")
}

fn once_each<const N: usize>(names: [&str; N]) -> BTreeMap<String, u64> {
    names.map(|name| (name.into(), 1)).into()
}

/// The JSON files in the directory, and the calls of `work` in all of them.
fn all_files(program: &Program) -> (usize, u64) {
    let names =
        fs::read_dir(program.directory()).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
    let each: Vec<_> = names
        .filter(|name| name.ends_with(".json"))
        .map(|name| calls(&result(program, &name))["work"])
        .collect();
    (each.len(), each.iter().sum())
}

#[test]
fn main_may_end_with_pthread_exit() {
    let Some(program) = program() else { return };
    assert_eq!(
        calls(&saved(&program, "./program pthread_exit")),
        once_each(["main", "worker", "key", "handler"])
    );
}

#[test]
fn regions_in_exit_handlers_and_destructors_are_saved_with_either_library() {
    let archive = library().with_extension("a");
    for flags in [&[][..], &[archive.to_str().unwrap(), "-ldl", "-lm"]] {
        let Some(program) = Program::build("endings.c", flags) else { return };
        assert_eq!(
            calls(&saved(&program, "./program handlers")),
            once_each(["whole", "handler", "destructor"])
        );
    }
}

#[test]
fn a_relative_output_is_where_the_program_started() {
    let Some(program) = program() else { return };
    assert_eq!(calls(&saved(&program, "mkdir elsewhere; ./program chdir")), once_each(["work"]));
}

#[test]
fn two_thousand_names_fit_a_limit_on_address_space() {
    let Some(program) = program() else { return };
    let calls = calls(&saved(&program, "ulimit -v 4000000; ./program names 2000 1"));
    assert_eq!(calls.into_values().collect::<Vec<_>>(), [1; 2000]);
}

#[test]
fn a_name_that_is_called_once_takes_less_than_a_kilobyte_to_record_and_to_save() {
    let Some(program) = program() else { return };
    let peak = |names: u64| {
        let (kibibytes, _) =
            succeed(&mut shell(&program, &format!("RAWPMC_OUTPUT=%p.json ./program peak {names}")));
        kibibytes.parse::<u64>().unwrap() * 1024
    };
    let (few, many) = (peak(500), peak(5500));
    assert!(many - few < 5000 * 1000, "{few} bytes, then {many}");
    let files =
        fs::read_dir(program.directory()).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
    let saved =
        files.filter(|name| name.ends_with(".json")).map(|name| calls(&result(&program, &name)).len());
    assert_eq!(saved.sum::<usize>(), 6000);
}

#[test]
fn names_with_more_calls_than_are_stored_fit_it_too() {
    let Some(program) = program() else { return };
    let calls = calls(&saved(&program, "ulimit -v 100000; ./program names 100 2100"));
    assert_eq!(calls.into_values().collect::<Vec<_>>(), [2100; 100]);
}

#[test]
fn out_of_memory_recording_stops_with_a_note_and_the_program_runs_on() {
    let Some(program) = program() else { return };
    for way in ["names 100000 1", "all-memory"] {
        let result = saved(&program, &format!("ulimit -v 100000; ./program {way}"));
        assert!(result["notes"].to_string().contains("memory ran short"), "{}", result["notes"]);
        assert_eq!(result["regions"][0]["verdicts"], serde_json::json!({"unchecked": 1}));
    }
}

#[test]
fn a_thousand_live_threads_take_no_descriptor_and_little_address_space() {
    let Some(program) = program() else { return };
    let script = "ulimit -n 1024; ulimit -v 1000000; MALLOC_ARENA_MAX=2 ./program threads";
    assert_eq!(calls(&saved(&program, script))["work"], 1000);
}

#[test]
fn a_program_that_has_used_every_descriptor_still_saves() {
    let Some(program) = program() else { return };
    assert_eq!(calls(&saved(&program, "ulimit -n 64; ./program all-descriptors")), once_each(["work"]));
}

#[test]
fn standard_output_takes_the_table_in_its_place_among_other_output() {
    let Some(program) = program() else { return };
    for name in ["/dev/stdout", "-", "/dev/fd/1", "log"] {
        let script = format!("(RAWPMC_OUTPUT={name} ./program first; seq 30) > log; test ! -e ./-; cat log");
        let (log, _) = succeed(&mut shell(&program, &format!("set -e; {script}")));
        let numbers: String = (1..=30).map(|number| format!("{number}\n")).collect();
        assert!(log.starts_with("firstwork: 10 calls") && log.ends_with(&numbers), "{name}: {log}");
    }
}

#[test]
fn closed_standard_streams_neither_corrupt_a_file_nor_lose_a_result() {
    let Some(program) = program() else { return };
    for closed in ["fork >&-", "fork 2>&-", "fork <&- >&- 2>&-", "close-streams"] {
        let result = saved(&program, &format!("./program names 9 1; ./program {closed}"));
        assert_eq!(calls(&result), [("work".into(), 10)].into(), "{closed}");
    }
    let (out, _) = succeed(&mut shell(&program, "RAWPMC_OUTPUT=- ./program close-streams"));
    let (_, err) = succeed(&mut shell(&program, "RAWPMC_OUTPUT=/dev/stderr ./program close-streams"));
    assert!(out.starts_with("work: 10 calls") && err.starts_with("work: 10 calls"), "{out}{err}");
    let (_, err) = succeed(&mut shell(&program, "RAWPMC_OUTPUT=- ./program >&-"));
    assert!(err.contains("work: 10 calls") && err.contains("cannot write -"), "{err}");
    let (_, err) = succeed(&mut shell(&program, "RAWPMC_OUTPUT=- ./program close-streams >&-"));
    assert!(err.contains("cannot write -"), "{err}");
}

#[test]
fn a_call_that_is_open_at_exit_marks_its_region_and_no_other() {
    let Some(program) = program() else { return };
    let marked = |way| {
        let result = saved(&program, &format!("./program {way}"));
        let regions =
            result["regions"].as_array().unwrap().iter().filter(|region| region["thread"].is_null());
        let open = regions.filter(|region| region["reason_codes"].to_string().contains("left-open"));
        open.map(|region| format!("{} {}", region["name"], region["verdicts"])).collect::<Vec<_>>()
    };
    assert_eq!(marked("exit-inside"), [r#""work" {"unchecked":10}"#, r#""never ended" {}"#]);
    assert_eq!(marked("stuck"), [r#""work" {"unchecked":11}"#, r#""never ended" {}"#]);
    assert_eq!(marked("idle"), [""; 0]);
}

#[test]
fn what_cannot_be_saved_goes_to_standard_error_and_no_signal_ends_the_program() {
    let Some(program) = program() else { return };
    for (script, words) in [
        ("RAWPMC_OUTPUT=x.html ./program && test ! -e x.html", "rawpmc report FILE.json"),
        ("echo old > x; ulimit -f 0; RAWPMC_OUTPUT=x ./program && test $(cat x) = old", "too large"),
        ("ulimit -f 0; RAWPMC_OUTPUT=new ./program && test ! -e new", "too large"),
    ] {
        let (_, stderr) = succeed(&mut shell(&program, script));
        assert!(stderr.contains("work: 10 calls") && stderr.contains(words), "{stderr}");
    }
    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    let mut command = program.command();
    let status = command.env("RAWPMC_OUTPUT", "-").stdout(writer).stderr(Stdio::null()).status().unwrap();
    assert_eq!(status.code(), Some(0));
}

#[test]
fn the_processes_of_a_job_keep_each_others_results_and_the_next_job_replaces_them() {
    let Some(program) = program() else { return };
    let job = |script| {
        succeed(shell(&program, script).env("RAWPMC_OUTPUT", "out.json"));
        all_files(&program)
    };
    assert_eq!(job("./program; ./program; ./program & ./program & ./program & ./program & wait"), (6, 60));
    assert!(result(&program, "out.json")["notes"].to_string().contains("out.*.json"));
    assert_eq!(job("./program fork; ./program"), (3, 30));
    assert_eq!(job("./program fork; true"), (2, 20));
    let other_parts = &result(&program, "out.json")["machine"]["job"]["other_parts"];
    assert_eq!(other_parts.as_array().unwrap().len(), 1, "the parent names its child's file");
    assert_eq!(job("./program; true"), (1, 10));
    // Each is a job of its own, since the shell was not started with the variable.
    saved(&program, "./program; ./program; cp out.json out.1.json; ./program; ./program");
    assert_eq!(all_files(&program), (2, 20));
}

#[test]
fn ranks_keep_each_others_results_whatever_the_name_and_a_smaller_job_replaces_them() {
    let Some(program) = program() else { return };
    let job = |ranks: &str, size, name| {
        let variables = format!("PMI_RANK=$rank PMI_SIZE={size} RAWPMC_OUTPUT={name}");
        succeed(&mut shell(&program, &format!("for rank in {ranks}; do {variables} ./program; done")));
        all_files(&program)
    };
    for name in ["out.json", "run2.json", "%h.json"] {
        assert_eq!([job("3 1 0 2", 4, name), job("0 1 2 3", 4, name)], [(4, 40); 2], "{name}");
        assert_eq!(job("1 0", 2, name), (2, 20), "{name}");
        succeed(&mut shell(&program, "rm *.json"));
    }
    job("0 1", 2, "own-$rank.json");
    assert_eq!(calls(&result(&program, "own-1.json"))["work"], 10);
}

#[test]
fn a_set_user_id_program_obeys_no_variable() {
    let archive = library().with_extension("a");
    let Some(program) = Program::build("endings.c", &[archive.to_str().unwrap(), "-ldl", "-lm"]) else {
        return;
    };
    let is_honoured = nix::sys::statvfs::statvfs(program.directory())
        .is_ok_and(|it| !it.flags().contains(nix::sys::statvfs::FsFlags::ST_NOSUID))
        && nix::sys::prctl::get_no_new_privs() == Ok(false);
    if !is_honoured || chown(program.path(), Some(65534), None).is_err() {
        return write!(io::stdout(), "SKIPPED (needs root, and set-user-ID bits that work) ").unwrap();
    }
    fs::set_permissions(program.path(), Permissions::from_mode(0o4755)).unwrap();
    fs::set_permissions(program.directory(), Permissions::from_mode(0o777)).unwrap();
    let variables =
        [("RAWPMC_OUTPUT", "out.json"), ("RAWPMC_RUN_OUTPUT", "%p.json"), ("RAWPMC_RING", "wrong")];
    assert_eq!(succeed(program.command().envs(variables)), (String::new(), String::new()));
    assert_eq!(fs::read_dir(program.directory()).unwrap().count(), 2, "only the program and the library");
}
