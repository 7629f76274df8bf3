//! `rawpmc asm`, as far as it needs no PMU. No test here judges a time.

use std::io::{self, Write};
use std::process::{Command, Output};
use std::{fs, str};

use nix::unistd::Uid;
use serde_json::Value;

fn asm(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rawpmc"));
    command.arg("asm").args(arguments).env("RAWPMC_BACKEND", "clock").env_remove("SUDO_UID");
    // A loaded machine must not be taken for an endless loop.
    if !arguments.contains(&"--timeout") {
        command.args(["--timeout", "100"]);
    }
    command
}

fn has_assembler() -> bool {
    let runs = Command::new("as").arg("--version").output().is_ok();
    if !runs {
        let _ = write!(io::stdout(), "SKIPPED (no assembler) ");
    }
    runs
}

#[track_caller]
fn json(command: &mut Command) -> Value {
    let Output { status, stdout, stderr } = command.args(["--format", "json"]).output().unwrap();
    assert!(status.success(), "{command:?}: {}", String::from_utf8_lossy(&stderr));
    serde_json::from_slice(&stdout).unwrap()
}

#[track_caller]
fn assert_refused(command: &mut Command, words: &[&str]) {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let stderr = str::from_utf8(&stderr).unwrap();
    assert!(status.code() == Some(1) && stdout.is_empty(), "{command:?}: {status}");
    assert!(words.iter().all(|words| stderr.contains(words)), "{command:?}: {stderr}");
}

#[test]
fn machine_code_needs_no_assembler_and_text_names_its_package() {
    let result = json(asm(&["--hex", "48 0f af c0"]).env("PATH", "/nonexistent"));
    assert_eq!((&result["snippet"][0], &result["cycles_from"]), (&"imul rax, rax".into(), &"clock".into()));
    assert!(result["per_copy"]["cycles"].is_number() && result["cycles_error"].as_f64().unwrap() > 0.0);
    assert!(
        result["per_copy"]["instructions"].is_null() && result["unavailable"]["instructions"].is_string()
    );
    assert_refused(asm(&["nop"]).env("PATH", "/nonexistent"), &["binutils"]);
}

#[test]
fn a_file_gives_the_same_code_however_it_was_saved() {
    if !has_assembler() {
        return;
    }
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("loop.S");
    fs::write(&path, "\u{feff}# A title\r\n\r\n\tIMUL RAX, RAX # a product\r\tnop").unwrap();
    assert_eq!(json(&mut asm(&[path.to_str().unwrap()]))["code"], "480fafc090");
    assert_eq!(json(&mut asm(&["--syntax", "att", "imulq %rax, %rax; nop"]))["code"], "480fafc090");
}

#[test]
fn text_that_the_assembler_would_take_for_other_instructions_is_refused() {
    if !has_assembler() {
        return;
    }
    for att in ["mov (%rsi), %rax", "nop\nvaddps %YMM1, %YMM2, %YMM3", "mov %r8b, %r9b"] {
        assert_refused(&mut asm(&[att]), &["AT&T", "--syntax att"]);
    }
    assert_refused(&mut asm(&["nop", "--init", "mov %rsi, %rax"]), &["--init:1", "--syntax att"]);
    for nasm in ["mov rax, qword [rsi]", "mov rax,QWORD[rsi]", "mov rax, qword ds:[rsi]"] {
        assert_refused(&mut asm(&[nasm]), &["`qword ptr`"]);
    }
    assert_refused(&mut asm(&["imul\u{a0}rax, rax"]), &["no-break spaces"]);
    // The bytes are those of Intel's manual for `mov rax, [rsi]`.
    for load in [
        "mov rax, qword ptr [rsi] # not (%rsi), nor qword [rsi]",
        ".att_syntax; mov (%rsi), %rax",
        "n = 4; mov rax, [rsi + 8 %n]",
    ] {
        assert_eq!(json(&mut asm(&[load]))["code"], "488b06", "{load}");
    }
}

#[test]
fn a_hex_file_needs_no_option_and_half_an_instruction_is_refused() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("code.HEX");
    fs::write(&path, "\u{feff}48 0F\r\n\r\nAF C0\r\n").unwrap();
    assert_eq!(json(&mut asm(&[path.to_str().unwrap()]))["code"], "480fafc0");
    for cut in ["48 83 c0", "90 b8 01 00", "f3"] {
        assert_refused(&mut asm(&["--hex", cut]), &["in the middle of an instruction"]);
    }
    // The last byte is data, which the jump skips.
    assert_eq!(json(&mut asm(&["--hex", "eb 01 b8"]))["code"], "eb01b8");
}

#[test]
fn a_comment_for_nasm_is_not_measured() {
    if !has_assembler() {
        return;
    }
    assert_refused(&mut asm(&["nop\n  ;imul rax, rax"]), &["snippet:2: ", "`#` before a comment"]);
    assert_refused(&mut asm(&["imul rax, rax ; the product"]), &["snippet:1: ", "`#` before a comment"]);
}

#[test]
fn scratch_memory_has_pages_of_its_own_before_a_snippet_writes_to_it() {
    if !has_assembler() {
        return;
    }
    // mincore(r14, 4096, rbp) gives 1 for a page that is present, and the snippet faults at that address.
    let present =
        "mov eax, 27; mov rdi, r14; mov esi, 4096; mov rdx, rbp; syscall; mov al, [rbp]; mov al, [rax]";
    assert_refused(&mut asm(&[present]), &["address 0x1 "]);
}

#[test]
fn a_syntax_error_is_shown_against_the_users_line() {
    if !has_assembler() {
        return;
    }
    assert_refused(&mut asm(&["nop\nimull2 rax"]), &["snippet:2: no such instruction", "\n    imull2 rax\n"]);
    assert_refused(&mut asm(&["nop", "--init", "mov rax"]), &["--init:1: ", "\n    mov rax\n"]);
    assert_refused(&mut asm(&["nop\nimul rax, rxa"]), &["snippet:2: `rxa` is neither"]);
    assert_refused(&mut asm(&["add eax, 0x1ffffffff"]), &["snippet:1: "]);
    assert_refused(&mut asm(&[".data; .quad 1"]), &["needs a linker"]);
    assert_refused(&mut asm(&["# nothing"]), &["no instruction"]);
}

#[test]
fn a_fault_a_clobbered_stack_and_an_endless_loop_name_their_instruction() {
    if !has_assembler() {
        return;
    }
    for (snippet, words) in [
        ("nop; mov rax, [rbx]", "`mov rax, [rbx]` at byte 1 of the snippet may not access the address 0x1"),
        ("nop; ud2", "`ud2` at byte 1 of the snippet is illegal"),
        ("div rdx", "`div rdx` at byte 0 of the snippet divided by 0"),
        ("int3; nop", "`int3` at byte 0 of the snippet raised a trap"),
        ("hlt", "`hlt` at byte 0 of the snippet is privileged"),
        ("add rsi, 300000; mov al, [rsi]", "ran off its scratch memory"),
        ("push rax", "`push rax` clobbered the stack: it left rsp 8 bytes lower"),
        ("xor esp, esp; push rax", "`push rax` at byte 2"),
        ("ret", "`ret` jumped out of the snippet"),
        ("mov eax, 60; xor edi, edi; syscall", "exited with status 0"),
    ] {
        assert_refused(&mut asm(&[snippet]), &[words]);
    }
    assert_refused(&mut asm(&["nop", "--init", "ud2"]), &["`ud2` at byte 0 of --init"]);
    assert_refused(&mut asm(&["nop; 1: jmp 1b", "--timeout", "1"]), &["did not end", "`jmp 0x1` at byte 1"]);
}

#[test]
fn an_event_is_counted_for_one_copy_and_init_is_left_out() {
    if !has_assembler() {
        return;
    }
    // madvise(r14, 4096, MADV_DONTNEED) makes the store fault.
    let fault = "mov eax, 28; mov rdi, r14; mov esi, 4096; mov edx, 4; syscall; mov [r14], eax";
    let result =
        json(&mut asm(&[fault, "--init", fault, "-e", "page-faults", "--unroll", "3", "--loop", "2"]));
    assert_eq!(result["per_copy"]["page-faults"], 1.0);
    assert_eq!((&result["unroll"], &result["loop"]), (&3.into(), &2.into()));
}

#[test]
fn a_snippet_may_clobber_every_register_and_flag() {
    if !has_assembler() {
        return;
    }
    let registers = "rax rbx rcx rdx rsi rdi rbp r8 r9 r10 r11 r12 r13 r14 r15".split(' ');
    let snippet = String::from_iter(registers.map(|register| format!("mov {register}, -1; "))) + "std; fld1";
    assert!(json(&mut asm(&[&snippet]))["per_copy"]["cycles"].is_number());
}

#[test]
fn built_copies_run_with_any_operands() {
    if !has_assembler() {
        return;
    }
    for instruction in
        ["div qword ptr [rax + rbx * 8 + 16]", "idiv r14d", "mov rbx, [rsp - 8]", "divsd xmm3, [rip + 4]"]
    {
        for mode in ["--latency", "--throughput"] {
            assert!(json(&mut asm(&[mode, instruction]))["per_copy"]["cycles"].is_number());
        }
    }
}

#[test]
fn neither_the_snippet_nor_the_assembler_has_roots_rights() {
    if !Uid::effective().is_root() {
        let _ = write!(io::stdout(), "SKIPPED (not root) ");
        return;
    }
    if !has_assembler() {
        return;
    }
    // It faults at the address that is its effective user id.
    let show_user = "mov eax, 107; syscall; mov al, [rax]";
    assert_refused(&mut asm(&[show_user]), &["address 0xfffe "]);
    assert_refused(
        asm(&[show_user]).envs([("SUDO_UID", "4660"), ("SUDO_GID", "4660")]),
        &["address 0x1234 "],
    );
    let mut private = tempfile::NamedTempFile::new().unwrap();
    private.write_all(&[0x90]).unwrap();
    assert_refused(&mut asm(&[&format!(".incbin {:?}", private.path())]), &["snippet:1: "]);
}
