//! The machine code around the copies of a snippet.

use std::ops::Range;

use iced_x86::{Code, Encoder, IcedError, Instruction, MemoryOperand, Register};
use rawpmc_model::Error;

use super::snippet::Snippet;

/// Each of these points at the middle of an area of scratch memory.
pub(super) const POINTERS: [Register; 5] =
    [Register::R14, Register::RDI, Register::RSI, Register::RBP, Register::RSP];
const CALLEE_SAVED: [Register; 6] =
    [Register::RBX, Register::RBP, Register::R12, Register::R13, Register::R14, Register::R15];
const MOST_CODE: usize = 64 << 20;
const CACHE_LINE: usize = 64;

/// A routine's mapping begins with a page of variables, and its code follows. All offsets count from that page.
pub(super) const ENTRY: usize = 4096;

/// The 64-bit variables of a routine. They are in memory so that the snippet may use every register.
#[derive(Clone, Copy)]
pub(super) enum Variable {
    /// The caller's `rsp`. It is 0 unless the routine is running.
    CallersStack,
    /// The address of the code that returns to the caller.
    Exit,
    LoopsLeft,
    /// `rsp` before the first copy, and after the last.
    StackBefore,
    StackAfter,
    CallersMxcsr,
}

impl Variable {
    /// They are far from the start of a page, so that they do not alias what the scratch registers point at.
    pub(super) const fn offset(self) -> usize {
        0x900 + 8 * self as usize
    }

    fn operand(self) -> MemoryOperand {
        MemoryOperand::with_base_displ(Register::RIP, (self.offset() as u64).cast_signed())
    }
}

/// Collects machine code.
#[derive(Default)]
pub(super) struct Emitter {
    pub(super) code: Vec<u8>,
}

impl Emitter {
    /// Appends an instruction that is known to have an encoding.
    pub(super) fn emit(&mut self, instruction: Result<Instruction, IcedError>) {
        let mut encoder = Encoder::new(64);
        let encoded = instruction.and_then(|instruction| encoder.encode(&instruction, self.here() as u64));
        encoded.unwrap_or_else(|cause| panic!("rawpmc's own instruction has no encoding: {cause}"));
        self.code.extend(encoder.take_buffer());
    }

    fn emit_plain(&mut self, code: Code) {
        self.emit(Ok(Instruction::with(code)));
    }

    fn here(&self) -> usize {
        ENTRY + self.code.len()
    }

    fn append(&mut self, code: &[u8]) -> Range<usize> {
        self.code.extend(code);
        self.here() - code.len()..self.here()
    }

    /// Gives the registers the values that the manual promises.
    fn set_registers(&mut self, scratch: [u64; POINTERS.len()]) {
        if is_x86_feature_detected!("avx") {
            self.emit_plain(Code::VEX_Vzeroall);
        } else {
            for xmm in (0..16).map(|number| Register::XMM0 + number) {
                self.emit(Instruction::with2(Code::Pxor_xmm_xmmm128, xmm, xmm));
            }
        }
        if is_x86_feature_detected!("avx512vl") && is_x86_feature_detected!("avx512bw") {
            for xmm in (0..16).map(|number| Register::XMM16 + number) {
                self.emit(Instruction::with3(Code::EVEX_Vpxord_xmm_k1z_xmm_xmmm128b32, xmm, xmm, xmm));
            }
            for mask in (0..8).map(|number| Register::K0 + number) {
                self.emit(Instruction::with3(Code::VEX_Kxnorq_kr_kr_kr, mask, mask, mask));
            }
        }
        for register in (0..16).map(|number| Register::RAX + number) {
            let pointer =
                POINTERS.iter().position(|&pointer| pointer == register).map(|index| scratch[index]);
            // With `rdx` at 0, a division does not overflow.
            let value = pointer.unwrap_or(u64::from(register != Register::RDX));
            self.emit(Instruction::with2(Code::Mov_r64_imm64, register, value));
        }
    }
}

/// A function that takes nothing, and runs the copies as often as [`Variable::LoopsLeft`] says.
pub(super) struct Routine {
    pub(super) code: Vec<u8>,
    pub(super) layout: Layout,
}

/// Where the parts of a routine are.
#[derive(Clone, Debug)]
pub(super) struct Layout {
    pub(super) init: Range<usize>,
    pub(super) copies: Range<usize>,
    pub(super) exit: usize,
}

impl Routine {
    pub(super) fn new(snippet: &Snippet, copies: u32, scratch: [u64; POINTERS.len()]) -> Result<Self, Error> {
        use Variable::{CallersMxcsr, CallersStack, LoopsLeft, StackAfter, StackBefore};
        if snippet.code.len() * copies as usize > MOST_CODE {
            let cause = format!("{copies} copies are more than {} MiB of code", MOST_CODE >> 20);
            return Err(Error::invalid(cause).with_cure("a smaller --unroll"));
        }
        let mut out = Emitter::default();
        CALLEE_SAVED.into_iter().for_each(|register| out.emit(Instruction::with1(Code::Push_r64, register)));
        out.emit_plain(Code::Pushfq);
        out.emit(Instruction::with1(Code::Stmxcsr_m32, CallersMxcsr.operand()));
        out.emit(Instruction::with2(Code::Mov_rm64_r64, CallersStack.operand(), Register::RSP));
        out.set_registers(scratch);
        let init = out.append(&snippet.init);
        out.emit(Instruction::with2(Code::Mov_rm64_r64, StackBefore.operand(), Register::RSP));
        while !(out.here() + 3).is_multiple_of(CACHE_LINE) {
            out.emit_plain(Code::Nopd);
        }
        // These three bytes keep the copies from overlapping with what comes before.
        out.emit_plain(Code::Lfence);

        let copies = out.append(&snippet.code.repeat(copies as usize));
        out.emit(Instruction::with1(Code::Dec_rm64, LoopsLeft.operand()));
        out.emit(Instruction::with_branch(Code::Jne_rel32_64, copies.start as u64));
        out.emit_plain(Code::Lfence);
        out.emit(Instruction::with2(Code::Mov_rm64_r64, StackAfter.operand(), Register::RSP));

        // A fault resumes here too, so this relies on no register.
        let exit = out.here();
        out.emit(Instruction::with2(Code::Mov_r64_rm64, Register::RSP, CallersStack.operand()));
        out.emit(Instruction::with2(Code::Mov_rm64_imm32, CallersStack.operand(), 0));
        out.emit_plain(Code::Popfq);
        out.emit_plain(Code::Fninit);
        out.emit(Instruction::with1(Code::Ldmxcsr_m32, CallersMxcsr.operand()));
        if is_x86_feature_detected!("avx") {
            out.emit_plain(Code::VEX_Vzeroupper);
        }
        CALLEE_SAVED
            .into_iter()
            .rev()
            .for_each(|register| out.emit(Instruction::with1(Code::Pop_r64, register)));
        out.emit_plain(Code::Retnq);
        Ok(Self { code: out.code, layout: Layout { init, copies, exit } })
    }
}
