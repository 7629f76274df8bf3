//! `--simulate`, with programs whose instructions are known.

#![allow(unsafe_code)]

use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Command, Stdio};
use std::{env, fs, thread};

use serde_json::Value;
use tempfile::TempDir;

const PACKAGE: &str = env!("CARGO_MANIFEST_DIR");

struct Scratch(TempDir);

fn skip<T>(why: &str) -> Option<T> {
    let _ = write!(io::stdout(), "SKIPPED ({why}) ");
    None
}

impl Scratch {
    fn new() -> Option<Self> {
        let lacks = |tool: &&str| Command::new(tool).arg("--version").output().is_err();
        match ["valgrind", "cc", "c++"].into_iter().find(lacks) {
            Some(tool) => skip(&format!("{tool} is not installed")),
            None => Some(Self(tempfile::Builder::new().prefix("100% ").tempdir().unwrap())),
        }
    }

    fn compile(&self, compiler: &str, source: &str, flags: &str) {
        let mut command = Command::new(compiler);
        command.args([
            "-O2",
            &format!("-I{PACKAGE}/../capi/include"),
            &format!("{PACKAGE}/tests/simulate/{source}"),
        ]);
        assert!(command.args(flags.split(' ')).current_dir(&self.0).status().unwrap().success());
    }

    /// A static program starts several times sooner under Valgrind.
    fn compile_loop(&self, name: &str, rounds: u64) {
        self.compile("cc", "loop.c", &format!("-static -DROUNDS={rounds} -o {name}"));
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rawpmc"));
        command.args(arguments.split(' ')).current_dir(&self.0).stdin(Stdio::null());
        command.env("TMPDIR", self.0.path()).env_remove("SUDO_UID");
        command
    }

    #[track_caller]
    fn expect(&self, arguments: &str, status: i32, words: &str) {
        expect(&mut self.command(arguments), status, words);
    }

    fn read(&self, name: &str) -> Value {
        serde_json::from_slice(&fs::read(self.0.path().join(name)).unwrap()).unwrap()
    }

    #[track_caller]
    fn simulate(&self, arguments: &str) -> Value {
        self.expect(&format!("run --simulate -o out.json {arguments}"), 0, "");
        self.read("out.json")
    }
}

#[track_caller]
fn expect(command: &mut Command, status: i32, words: &str) {
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.code() == Some(status) && text.contains(words), "{}\n{text}", output.status);
}

/// The sum of all threads.
fn region<'a>(result: &'a Value, name: &str) -> &'a Value {
    let mut regions = result["regions"].as_array().unwrap().iter();
    regions.find(|region| region["name"] == name && region["thread"].is_null()).unwrap()
}

fn total(result: &Value, name: &str, event: &str) -> u64 {
    let region = region(result, name);
    region["values"][event]["total"].as_u64().unwrap_or_else(|| panic!("{region}"))
}

/// Three threads have each made five calls of `outer`, with a loop of its own and two calls of `inner`. The compiler
/// may have put up to `slack` jumps and moves beside each loop.
#[track_caller]
fn check_nested(result: &Value, slack: u64) {
    for (name, calls, loops) in [("inner", 30, 1), ("outer", 15, 3)] {
        let instructions = &region(result, name)["values"]["instructions"];
        let [min, max] = ["min", "max"].map(|key| instructions[key].as_u64().unwrap());
        assert!(2001 * loops <= min && max <= (2001 + slack) * loops, "{name}: {min} to {max}");
        assert_eq!(instructions["across_threads"]["max"], total(result, name, "instructions") / 3);
        assert_eq!(total(result, name, "branches"), 1000 * loops * calls);
        assert!(
            total(result, name, "l1d-loads") + total(result, name, "l1d-stores") <= slack * loops * calls
        );
    }
}

#[test]
fn regions_in_c_and_cpp_are_exact_on_several_threads_nested_and_with_many_calls() {
    let Some(scratch) = Scratch::new() else { return };
    let library = env::current_exe().unwrap().with_file_name("librawpmc_c.so");
    if !library.exists() {
        return skip("the C library is not built").unwrap_or(());
    }
    symlink(library, scratch.0.path().join("librawpmc.so.0")).unwrap();
    for compiler in ["cc", "c++"] {
        scratch.compile(compiler, "regions.c", "-pthread librawpmc.so.0 -Wl,-rpath,$ORIGIN -o regions");
        let result = scratch.simulate("-- ./regions 1500");
        check_nested(&result, 0);
        let hot = &region(&result, "hot")["values"]["instructions"];
        assert_eq!([&hot["total"], &hot["median"]], [4500, 3]);
        assert!(hot["max"].is_null() && result["executions"] == 1);
        assert!(!result["notes"].to_string().contains("signal handlers ran"));
    }
    assert!(scratch.simulate("-- ./regions 0 signal")["notes"].to_string().contains("signal handlers ran"));
}

#[inline(always)]
fn spin() {
    // SAFETY: it changes only the flags and the register that it declares.
    unsafe { std::arch::asm!("mov ecx, 1000", "2: dec ecx", "jnz 2b", out("ecx") _, options(nostack)) };
}

fn rust_regions() {
    let work = || {
        for _ in 0..5 {
            let _outer = rawpmc::region("outer");
            spin();
            {
                let _inner = rawpmc::region("inner");
                spin();
            }
            let _inner = rawpmc::region("inner");
            spin();
        }
    };
    thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(work)));
    {
        let _all = rawpmc::process_region("all threads");
        thread::spawn(|| (0..1000).for_each(|_| spin())).join().unwrap();
        rawpmc::work("loops", 1000);
    }
    for call in 0..1200 {
        let _growing = rawpmc::region("growing");
        (0..call / 1000).for_each(|_| spin());
    }
}

#[test]
fn regions_in_rust_are_exact_and_a_median_that_is_not_known_is_left_out() {
    if env::var_os("RAWPMC_RUN_SIMULATED").is_some() {
        return rust_regions();
    }
    let Some(scratch) = Scratch::new() else { return };
    symlink(env::current_exe().unwrap(), scratch.0.path().join("self")).unwrap();
    let result = scratch.simulate("-- ./self regions_in_rust");
    check_nested(&result, if cfg!(debug_assertions) { 10 } else { 0 });
    assert!((2_001_000..2_200_000).contains(&total(&result, "all threads", "instructions")));
    assert_eq!(total(&result, "all threads", "declared-loops"), 1000);
    assert!(region(&result, "growing")["values"]["instructions"]["median"].is_null());
    scratch.expect("compare out.json out.json --fail-above instructions=0", 0, "Instructions, mean");
}

#[test]
fn runs_repeat_exactly_so_half_a_per_cent_fails_a_gate_of_a_tenth() {
    let Some(scratch) = Scratch::new() else { return };
    scratch.compile_loop("old", 1_000_000);
    scratch.compile_loop("new", 1_005_000);
    let result = scratch.simulate("-r 3 -- ./old");
    let values = region(&result, "total")["values"].as_object().unwrap();
    assert_eq!((&result["backend"], values.len()), (&"simulated".into(), 8));
    for (name, value) in values {
        assert_eq!(value["min"], value["max"], "{name}");
        assert_eq!(value["modelled"] == true, name.ends_with("-misses"));
    }
    let gate = "compare --commands --simulate -r 1 --fail-above instructions=0.1";
    scratch.expect(&format!("{gate} ./old ./new"), 3, "+0.49 %");
    scratch.expect(&format!("{gate},llc-misses=0 ./old ./old"), 0, "Passed");

    for format in ["table", "markdown", "csv", "json"] {
        scratch.expect(&format!("compare out.json out.json --format {format}"), 0, "simulated");
        scratch.expect(&format!("compare out.json out.json --format {format}"), 0, "modelled");
    }
    scratch.expect("run -o measured.json -- ./old", 0, "");
    scratch.expect(
        "compare measured.json out.json",
        1,
        "out.json is simulated and measured.json is measured",
    );
}

#[test]
fn work_before_a_fork_or_an_exec_is_counted_once() {
    let Some(scratch) = Scratch::new() else { return };
    scratch.compile_loop("loop", 5_000_000);
    for action in ["fork", "exec"] {
        let result = scratch.simulate(&format!("-e branches -- ./loop {action}"));
        let instructions = total(&result, "total", "instructions");
        assert!((20_000_000..20_200_000).contains(&instructions), "{action}: {instructions}");
        assert_eq!(region(&result, "total")["values"].as_object().unwrap().len(), 2);
    }
}

#[test]
fn a_fork_or_an_exec_that_callgrind_misses_leaves_no_total() {
    let Some(scratch) = Scratch::new() else { return };
    scratch.compile("cc", "loop.c", "-static -s -DROUNDS=5000000 -o stripped");
    scratch.compile_loop("loop", 1);
    for command in ["./stripped fork", "./stripped exec", "./loop raw-exec"] {
        scratch.expect(&format!("run --simulate -o out.json -- {command}"), 0, "missed a fork or an exec");
        assert!(region(&scratch.read("out.json"), "total")["values"]["instructions"].is_null());
    }
    assert!(total(&scratch.simulate("-- ./stripped"), "total", "instructions") > 10_000_000);
}

#[test]
fn filling_memory_does_not_count_an_instruction_for_each_byte() {
    let Some(scratch) = Scratch::new() else { return };
    scratch.compile_loop("loop", 1);
    let result = scratch.simulate("-- ./loop fill");
    assert!(total(&result, "total", "instructions") < 1 << 18);
    assert!(result["notes"].to_string().contains("GLIBC_TUNABLES"));
}

#[test]
fn what_cannot_be_simulated_gives_its_cause_and_no_counts() {
    let Some(scratch) = Scratch::new() else { return };
    scratch.compile_loop("loop", 1);
    scratch.expect(
        "run --simulate -- ./loop avx512",
        1,
        "cannot run an AVX-512 instruction of `./loop avx512`",
    );
    scratch.expect("run --simulate -e cycles -- ./loop", 1, "`cycles` cannot be simulated");
    scratch.expect("run --simulate --energy -- ./loop", 2, "cannot be used with");
    scratch.expect("run --simulate -- ./missing", 127, "did not start");
    scratch.expect("run --simulate -o out.json -- ./loop orphan", 137, "was killed");
    assert!(region(&scratch.read("out.json"), "total")["values"]["instructions"].is_null());
    expect(scratch.command("run --simulate -- ./loop").env("PATH", "/none"), 1, "needs Valgrind");
}

#[test]
fn a_failed_assertion_of_callgrind_is_given_as_the_cause() {
    let Some(scratch) = Scratch::new() else { return };
    let script = "#!/bin/sh\nfor word; do case $word in --log-file=*) log=${word#*=};; esac; done\n\
        echo 'Callgrind: Assertion failed.' >\"$(echo \"${log%.*}\" | /bin/sed s/%%/%/).$$\"\nexit 1\n";
    let valgrind = scratch.0.path().join("valgrind");
    fs::write(&valgrind, script).unwrap();
    fs::set_permissions(valgrind, fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = scratch.command("run --simulate -- ./loop");
    expect(command.env("PATH", scratch.0.path()), 1, "Assertion failed.");
}
