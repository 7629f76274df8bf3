//! The code that gives the operands of built copies their first values.

use iced_x86::{Code, EncodingKind, Instruction, MemoryOperand, MemorySize, OpKind, Register};

use super::operands::{Form, sized};
use super::routine::Emitter;

/// MXCSR with denormal numbers taken as 0, since each would cost a microcode assist.
const NO_DENORMALS: u32 = 0x9fc0;
const WIDEST_VECTOR: i64 = 64;

pub(super) fn set_address(instruction: &Instruction, init: &mut Emitter) {
    init.emit(Instruction::with2(Code::Mov_r64_rm64, instruction.memory_base(), Register::R14));
    if instruction.memory_index() != Register::None {
        init.emit(Instruction::with2(Code::Mov_r64_imm64, instruction.memory_index(), 0_u64));
    }
}

/// Points the address at scratch memory, and makes each operand 1. Products and quotients then stay 1.
pub(super) fn set_up(form: &Form, copies: &[Instruction]) -> Emitter {
    let mut init = Emitter::default();
    let registers = |it: &'_ Instruction| {
        let indices = (0..it.op_count()).filter(|&index| it.op_kind(index) == OpKind::Register);
        Vec::from_iter(indices.map(|index| it.op_register(index)).filter(|it| it.is_vector_register()))
    };
    let vectors = Vec::from_iter(copies.iter().flat_map(registers));
    let ones: u64 = match form.instruction.memory_size().element_type() {
        MemorySize::Float64 => 0x3ff0_0000_0000_0000,
        MemorySize::Float16 => 0x3c00_3c00_3c00_3c00,
        _ if vectors.is_empty() => 1,
        _ => 0x3f80_0000_3f80_0000,
    };
    let mut fill = |base, start: i64, bytes: i64| {
        for offset in (0..bytes).step_by(4) {
            let half = (ones >> (offset % 8 * 8) & 0xffff_ffff).try_into().unwrap_or(0_u32);
            let place = MemoryOperand::with_base_displ(base, start + offset);
            init.emit(Instruction::with2(Code::Mov_rm32_imm32, place, half));
        }
    };
    for copy in copies.iter().filter(|_| form.reads_memory()) {
        let bytes = i64::try_from(copy.memory_size().size()).unwrap_or(0).min(WIDEST_VECTOR);
        // A displacement that is this large faults in the snippet itself.
        if let Ok(start) = i16::try_from(copy.memory_displacement64().cast_signed()) {
            fill(Register::R14, start.into(), bytes);
        }
    }
    if let Some(&widest) = vectors.iter().max_by_key(|register| register.size()) {
        fill(Register::RSP, 0, WIDEST_VECTOR);
        let (top, below) =
            (MemoryOperand::with_base(Register::RSP), MemoryOperand::with_base_displ(Register::RSP, -4));
        for register in vectors.iter().map(|it| sized(it.full_register(), widest)) {
            init.emit(Instruction::with2(vector_load(form.instruction.encoding(), widest), register, top));
        }
        init.emit(Instruction::with2(Code::Mov_rm32_imm32, below, NO_DENORMALS));
        init.emit(Instruction::with1(Code::Ldmxcsr_m32, below));
    }
    if form.has_address() {
        set_address(&copies[0], &mut init);
    }
    for register in form.operands.iter().map(|&operand| form.register(operand)).filter(|it| it.is_gpr()) {
        init.emit(Instruction::with2(Code::Mov_r64_imm64, register, 1_u64));
    }
    init
}

/// A load in the instruction's own encoding, since mixing SSE with AVX is slow.
fn vector_load(encoding: EncodingKind, register: Register) -> Code {
    match (encoding, register.size()) {
        (EncodingKind::Legacy, _) => Code::Movups_xmm_xmmm128,
        (EncodingKind::VEX, 16) => Code::VEX_Vmovups_xmm_xmmm128,
        (EncodingKind::VEX, _) => Code::VEX_Vmovups_ymm_ymmm256,
        (_, 16) => Code::EVEX_Vmovups_xmm_k1z_xmmm128,
        (_, 32) => Code::EVEX_Vmovups_ymm_k1z_ymmm256,
        _ => Code::EVEX_Vmovups_zmm_k1z_zmmm512,
    }
}
