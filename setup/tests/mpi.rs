//! The named regions of four MPI ranks, saved at exit and merged by `rawpmc report`.

use std::io::{self, Write};
use std::process::Command;
use std::{env, fs};

const THIS_TEST: &str = "four_ranks_write_four_results_which_report_merges";

#[test]
fn four_ranks_write_four_results_which_report_merges() {
    if let Ok(rank) = env::var("OMPI_COMM_WORLD_RANK") {
        return (0..=rank.parse().unwrap()).for_each(|_: u32| drop(rawpmc::region("solve")));
    }
    let version = Command::new("mpirun").arg("--version").output();
    if !version.is_ok_and(|version| String::from_utf8_lossy(&version.stdout).contains("Open MPI")) {
        return write!(io::stdout(), "SKIPPED (Open MPI's mpirun is not installed) ").unwrap();
    }
    let directory = tempfile::tempdir().unwrap();
    let succeeds = |command: &mut Command| {
        let output = command.current_dir(&directory).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        output.stdout
    };
    let job = |output| {
        succeeds(
            Command::new("mpirun")
                .args("--allow-run-as-root --oversubscribe --host localhost:4 -n 4".split(' '))
                .args(["--mca", "oob_tcp_if_include", "lo", "-x", &format!("RAWPMC_OUTPUT={output}")])
                .arg(env::current_exe().unwrap())
                .args(["--exact", THIS_TEST]),
        );
        fs::read_dir(&directory).unwrap().map(|entry| entry.unwrap().path()).collect::<Vec<_>>()
    };
    assert_eq!(job("rank-%r.json").len(), 4);
    (0..4).for_each(|rank| fs::remove_file(directory.path().join(format!("rank-{rank}.json"))).unwrap());

    // With one name for all, and twice, since the second job replaces the first.
    let [_, files] = ["out.json"; 2].map(job);
    let merged =
        succeeds(Command::new(env!("CARGO_BIN_EXE_rawpmc")).args(["report", "--format", "json"]).args(files));
    let merged: serde_json::Value = serde_json::from_slice(&merged).unwrap();
    let solve = &merged["regions"][0];
    assert_eq!((&solve["name"], &solve["calls"]), (&"solve".into(), &(1 + 2 + 3 + 4).into()));
    let across = &solve["values"]["time"]["across"];
    assert!(across["results"] == 4 && across["max_in"].as_str().unwrap().starts_with("rank "), "{across}");
}
