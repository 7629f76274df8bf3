//! `setup --dry-run` and `doctor`, through the real binary. Nothing here changes the machine.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

struct Outcome {
    status: i32,
    stdout: String,
    stderr: String,
}

fn run(command: &mut Command, arguments: &str) -> Outcome {
    let output = command.args(arguments.split_whitespace()).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Outcome {
        status: output.status.code().unwrap(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

fn rawpmc(arguments: &str) -> Outcome {
    run(&mut Command::new(env!("CARGO_BIN_EXE_rawpmc")), arguments)
}

fn dry_run(arguments: &str) -> Outcome {
    rawpmc(&format!("setup --dry-run {arguments}"))
}

fn plan(arguments: &str) -> Value {
    let outcome = dry_run(&format!("--format json {arguments}"));
    assert_eq!(outcome.status, 0, "{}", outcome.stderr);
    serde_json::from_str(&outcome.stdout).unwrap()
}

/// The values of `keys` in each object of `list`.
fn project(list: &Value, keys: &[&str]) -> Value {
    let row = |object: &Value| keys.iter().map(|key| object.get(key).unwrap().clone()).collect::<Value>();
    list.as_array().unwrap().iter().map(row).collect()
}

#[test]
fn a_plan_names_each_counter_and_each_write() {
    let plan = plan("--model GenuineIntel-6-5E -e r3f24");
    assert_eq!(plan["format"], 1);
    assert_eq!(project(&plan["cpus"], &["cpu", "table"]), json!([[1, "skylake"]]));
    let cpu = &plan["cpus"][0];
    let counters = json!([
        ["instructions", "fixed0", null, null, null],
        ["cycles", "fixed1", null, null, null],
        ["ref-cycles", "fixed2", null, null, null],
        ["r3f24", "gp0", "0x3f24", null, null],
    ]);
    assert_eq!(project(&cpu["counters"], &["event", "counter", "config", "msr", "msr_value"]), counters);
    let writes = json!([["0x186", "0x413f24"], ["0x38d", "0x222"], ["0x38f", "0x700000001"]]);
    assert_eq!(project(&cpu["writes"], &["msr", "value"]), writes);
}

#[test]
fn amd_has_a_global_control_from_zen_4() {
    let writes = |model| {
        project(
            &plan(&format!("--model {model} --no-fixed -e r76:k"))["cpus"][0]["writes"],
            &["msr", "value"],
        )
    };
    assert_eq!(writes("AuthenticAMD-25-1"), json!([["0xc0010200", "0x420076"]]));
    assert_eq!(writes("AuthenticAMD-25-11"), json!([["0xc0010200", "0x420076"], ["0xc0000301", "0x1"]]));
}

#[test]
fn a_software_event_takes_no_counter() {
    let plan = plan("--model skylake --no-fixed -e page-faults,branches");
    assert_eq!(project(&plan["cpus"][0]["counters"], &["event"]), json!([["branches"]]));
    assert_eq!(plan["cpus"][0]["software"], json!(["page-faults"]));
}

#[test]
fn the_table_lists_like_cpus_once() {
    let expected = "\
CPU 2-3: planned (table skylake, ring all)
  Counter  Event  Ring  Encoding
  gp0      r412e  all   0x412e

  Register          MSR    Value
  PERFEVTSEL0       0x186  0x43412e
  PERF_GLOBAL_CTRL  0x38f  0x1
";
    assert_eq!(dry_run("--model skylake -c 2,3 --ring all --no-fixed -e r412e").stdout, expected);
}

#[test]
fn csv_keeps_an_event_with_commas_in_one_cell() {
    let outcome =
        dry_run("--model skylake --no-fixed --format csv -e cpu/event=0xb7,umask=1,offcore_rsp=0x10001/");
    let expected = "cpu,state,table,counter,event,ring,config,msr,msr_value\n\
        1,planned,skylake,gp0,\"cpu/event=0xb7,umask=1,offcore_rsp=0x10001/\",user,0x1b7,0x1a6,0x10001\n";
    assert_eq!(outcome.stdout, expected);
}

#[test]
fn options_add_to_the_lists_of_a_configuration_and_override_the_rest() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("pmu.toml");
    fs::write(&path, "cpus = 5\nevents = 'r412e'\nring = 'kernel'\nfixed = false\nenergy = true\n").unwrap();
    let plan = plan(&format!("--model skylake --config {} -e branches --ring all", path.display()));
    assert_eq!(project(&plan["cpus"], &["cpu", "ring", "energy"]), json!([[5, "all", true]]));
    assert_eq!(project(&plan["cpus"][0]["counters"], &["event"]), json!([["r412e"], ["branches"]]));
}

#[test]
fn the_script_counts_both_rings_unless_told_otherwise() {
    let directory = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_rawpmc"), directory.path().join("rawpmc")).unwrap();
    let script = |arguments| {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/setup.sh"));
        command.env("CARGO_TARGET_DIR", directory.path());
        command.env("PATH", format!("{}:/usr/bin:/bin", directory.path().display()));
        run(&mut command, &format!("-c 2 --dry-run --model skylake {arguments}")).stdout
    };
    assert!(script("").contains("CPU 2: planned (table skylake, ring all)") && script("").contains("0x333"));
    assert!(script("--ring user").contains("0x222"));
}

#[test]
fn a_mistake_gets_its_cause_and_status_and_no_plan() {
    let mistakes = [
        ("--model skylake -e llc-mises", 1, "llc-misses"),
        ("--model skylake -e r1,r2,r3,r4,r5", 1, "too many events"),
        ("--model skylake --config /nonexistent.toml", 1, "cannot read /nonexistent.toml"),
        ("--model skylake --config /dev/zero", 1, "larger than 1 MiB"),
        ("-c 8000", 1, "there is no CPU 8000"),
        ("-c 3-1", 2, "runs backwards"),
        ("-c ,", 2, "is empty"),
        ("--ring root", 2, "not a ring"),
        ("--energy-group no-such-group", 2, "no such group"),
    ];
    for (arguments, status, words) in mistakes {
        let outcome = dry_run(arguments);
        assert_eq!((outcome.status, outcome.stdout.as_str()), (status, ""), "{arguments}");
        assert!(outcome.stderr.contains(words), "{arguments}: {}", outcome.stderr);
    }
}

#[test]
fn doctor_gives_a_cure_for_whatever_is_wrong_here() {
    let outcome = rawpmc("doctor --format json");
    let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!(
        (outcome.status, &report["format"], &report["checks"][0]["check"]),
        (0, &json!(1), &json!("pmu"))
    );
    for check in report["checks"].as_array().unwrap() {
        assert!(check["level"] == "ok" || check["cure"].is_string(), "{check}");
    }
}
