//! Saying what a snippet did wrong, and with which instruction.

use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, OpAccess, Register};
use nix::libc::{SI_KERNEL, SIGALRM, SIGBUS, SIGFPE, SIGILL, SIGTRAP};
use rawpmc_model::Error;

use super::snippet::{Snippet, decode, text};
use super::sys::{AREA, Caught, Executable};

/// The `si_code` of an integer division that faults.
const FPE_INTDIV: i32 = 1;

/// Explains the signal that ended `executable`, which was built from `snippet` with this `scratch` memory.
pub(super) fn explain(caught: Caught, executable: &Executable, snippet: &Snippet, scratch: &[u64]) -> Error {
    // A trap is taken after its instruction.
    let rip = caught.rip.wrapping_sub((caught.signal == SIGTRAP).into());
    let (offset, layout) =
        (usize::try_from(rip.wrapping_sub(executable.address())).unwrap_or(0), &executable.layout);
    let place = if layout.init.contains(&offset) {
        Some(format!("{} of --init", instruction_at(&snippet.init, offset - layout.init.start)))
    } else if layout.copies.contains(&offset) {
        let offset = (offset - layout.copies.start) % snippet.code.len();
        Some(format!("{} of the snippet", instruction_at(&snippet.code, offset)))
    } else {
        None
    };
    if caught.signal == SIGALRM {
        return too_slow(place);
    }
    let Some(place) = place else {
        let culprit = only(snippet, leaves).unwrap_or("the snippet".into());
        return Error::invalid(format!("{culprit} jumped out of the snippet, to {:#x}", caught.rip))
            .with_cure("whole instructions, and jumps only to the snippet's own labels");
    };
    let (what, cure) = describe(caught, scratch);
    Error::invalid(format!("{place} {what}")).with_cure(cure)
}

/// The error for a pass that has run out of time, perhaps at this `place` in the user's code.
pub(super) fn too_slow(place: Option<String>) -> Error {
    let place = place.map(|place| format!("; it had reached {place}")).unwrap_or_default();
    Error::invalid(format!("the snippet did not end in time{place}"))
        .with_cure("a snippet with no endless loop, or a longer --timeout")
}

/// What the instruction did, and the cure.
fn describe(Caught { signal, code, address, .. }: Caught, scratch: &[u64]) -> (String, &'static str) {
    let is_near_scratch = scratch.iter().any(|middle| middle.abs_diff(address) < AREA as u64);
    let (what, cure) = match (signal, code) {
        (SIGILL, _) => {
            ("is illegal on this processor (SIGILL)", "the flags in /proc/cpuinfo show what it has")
        }
        (SIGFPE, FPE_INTDIV) => (
            "divided by 0, or its quotient is too large (SIGFPE)",
            "--init to set the divisor, and `xor edx, edx` before the division",
        ),
        (SIGFPE, _) => ("raised a floating-point exception (SIGFPE)", "leaving the exceptions masked"),
        (SIGTRAP, _) => ("raised a trap (SIGTRAP)", "a snippet with no breakpoint"),
        (SIGBUS, _) => {
            ("used a misaligned or impossible address (SIGBUS)", "an address in the scratch memory")
        }
        (_, SI_KERNEL) => (
            "is privileged, or used a misaligned or impossible address (SIGSEGV)",
            "an instruction of user mode, with an aligned address in the scratch memory",
        ),
        _ if is_near_scratch => (
            "ran off its scratch memory, which reaches 512 KiB either way (SIGSEGV)",
            "a smaller --loop or --unroll, or a snippet that puts its pointer back",
        ),
        _ => {
            let cure = "an address from r14, rdi, rsi, rbp or rsp, which point at scratch memory";
            return (format!("may not access the address {address:#x} (SIGSEGV)"), cure);
        }
    };
    (what.into(), cure)
}

/// The error for a snippet whose copies have moved `rsp` by this many bytes.
pub(super) fn moved_stack(bytes: i64, snippet: &Snippet) -> Error {
    let culprit = only(snippet, writes_rsp).unwrap_or("the snippet".into());
    let how = match bytes.unsigned_abs() < AREA as u64 {
        true => format!("left rsp {} bytes {}", bytes.abs(), if bytes < 0 { "lower" } else { "higher" }),
        false => "overwrote rsp".into(),
    };
    Error::invalid(format!("{culprit} clobbered the stack: it {how}"))
        .with_cure("a snippet that puts rsp back, such as `push rax; pop rax`")
}

fn instruction_at(code: &[u8], offset: usize) -> String {
    let holds_it = |it: &Instruction| !it.is_invalid() && (it.ip()..it.next_ip()).contains(&(offset as u64));
    match decode(code).into_iter().find(holds_it) {
        Some(instruction) => format!("`{}` at byte {}", text(&instruction), instruction.ip()),
        None => format!("the instruction at byte {offset}"),
    }
}

/// The instruction of which `is_suspect` holds, if there is just one. That also gets the length of the code.
fn only(snippet: &Snippet, is_suspect: fn(&Instruction, u64) -> bool) -> Option<String> {
    let suspects = decode(&snippet.code).into_iter().filter(|it| is_suspect(it, snippet.code.len() as u64));
    match Vec::from_iter(suspects)[..] {
        [only] => Some(format!("`{}`", text(&only))),
        _ => None,
    }
}

fn leaves(instruction: &Instruction, length: u64) -> bool {
    use FlowControl::{IndirectBranch, IndirectCall, Return};
    matches!(instruction.flow_control(), Return | IndirectBranch | IndirectCall)
        || instruction.near_branch_target() > length
}

fn writes_rsp(instruction: &Instruction, _: u64) -> bool {
    InstructionInfoFactory::new().info(instruction).used_registers().iter().any(|used| {
        used.register().full_register() == Register::RSP
            && !matches!(used.access(), OpAccess::Read | OpAccess::CondRead)
    })
}
