//! What one instruction reads and writes, and giving it other registers.

use iced_x86::{
    Code, Encoder, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};
use rawpmc_model::Error;

use super::snippet::{decode, text};

/// The general registers in the order in which they are handed out. Those that hold 1 come first.
const GENERAL: [u32; 15] = [0, 1, 3, 8, 9, 10, 11, 12, 13, 15, 2, 6, 7, 5, 14];

/// The registers of `family` that may be handed out. A family is given by its first full register, such as `rax` or `zmm0`.
fn members(family: Register) -> Vec<Register> {
    let numbers = match family {
        Register::RAX => GENERAL.to_vec(),
        Register::ZMM0 => (0..16).collect(),
        Register::K0 => (1..8).collect(),
        Register::MM0 => (0..8).collect(),
        _ => Vec::new(),
    };
    numbers.into_iter().map(|number| family + number).collect()
}

pub(super) fn family(register: Register) -> Register {
    register.full_register().base()
}

/// The part of the register `full` that is as wide as `like`.
pub(super) fn sized(full: Register, like: Register) -> Register {
    let number = u32::try_from(full.number()).unwrap_or(0);
    // `ah` to `bh` come between `bl` and `spl`.
    like.base() + if like.is_gpr8() && number >= 4 { number + 4 } else { number }
}

fn reads(access: OpAccess) -> bool {
    // After a conditional write, the register may still hold its old value.
    !matches!(access, OpAccess::None | OpAccess::Write | OpAccess::NoMemAccess)
}

fn writes(access: OpAccess) -> bool {
    matches!(access, OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

/// The code of `instruction`. Where its own encoding is tied to a register, as that of `add rax, 1000` is, it takes
/// another of the same mnemonic.
pub(super) fn encode(instruction: &Instruction) -> Option<Vec<u8>> {
    let own = instruction.code();
    let has_memory = instruction.op_kinds().any(|kind| kind == OpKind::Memory);
    let alike =
        Code::values().filter(|code| code.mnemonic() == own.mnemonic() && code.encoding() == own.encoding());
    [own].into_iter().chain(alike).find_map(|code| {
        let (mut other, mut encoder) = (*instruction, Encoder::new(64));
        other.set_code(code);
        // The encoder checks the width of registers, but not that of memory.
        let fits = other.op_count() == instruction.op_count()
            && (other.memory_size() == instruction.memory_size() || !has_memory);
        (fits && encoder.encode(&other, 0).is_ok()).then(|| encoder.take_buffer())
    })
}

/// An operand that may be any register of its family.
#[derive(Clone, Copy, Debug)]
pub(super) struct Operand {
    pub(super) index: u32,
    pub(super) is_read: bool,
    pub(super) is_written: bool,
}

/// One instruction, and the registers that are still free beside it. All registers here are full ones.
#[derive(Debug)]
pub(super) struct Form {
    pub(super) instruction: Instruction,
    pub(super) operands: Vec<Operand>,
    /// How it uses its memory operand, if it has one.
    memory: Option<OpAccess>,
    /// The registers that it both reads and writes, and that cannot be chosen.
    pub(super) implicit_chains: Vec<Register>,
    taken: Vec<Register>,
}

impl Form {
    /// The one instruction in `code`, with registers that do not collide with its implicit ones or its address.
    /// Operands that name the same register go on doing so only if it `keeps_ties`.
    pub(super) fn new(code: &[u8], keeps_ties: bool) -> Result<Self, Error> {
        let instruction = only_instruction(code)?;
        let registers =
            (0..instruction.op_count()).filter(|&index| instruction.op_kind(index) == OpKind::Register);
        let can_be_chosen = |&index: &u32| {
            let choices = members(family(instruction.op_register(index)));
            choices.len() > 1
                && choices[..2].iter().all(|&it| encode(&with(instruction, index, it)).is_some())
        };
        let indices = Vec::from_iter(registers.filter(can_be_chosen));

        // With registers that are distinct and never implicit, the instruction is no idiom and shows its implicit ones.
        let mut distinct = instruction;
        for &index in &indices {
            distinct = with(
                distinct,
                index,
                members(family(instruction.op_register(index)))[3 + index as usize % 4],
            );
        }
        let memory_index =
            instruction.op_kinds().zip(0..).find(|&(kind, _)| kind == OpKind::Memory).map(|it| it.1);
        if memory_index.is_some() {
            distinct.set_memory_base(Register::R13);
            distinct.set_memory_index(Register::None);
        }
        let mut factory = InstructionInfoFactory::new();
        let info = factory.info(&distinct);
        let explicit =
            Vec::from_iter(indices.iter().map(|&index| distinct.op_register(index).full_register()));
        let implicit =
            info.used_registers().iter().map(|used| (used.register().full_register(), used.access()));
        let implicit =
            Vec::from_iter(implicit.filter(|(it, _)| !explicit.contains(it) && *it != Register::R13));
        if info.used_memory().len() > memory_index.iter().len() || implicit.iter().any(|(it, _)| it.is_st()) {
            return Err(by_hand(&instruction, "works on a stack or a string"));
        }
        let is =
            |register, kind: fn(OpAccess) -> bool| implicit.iter().any(|it| it.0 == register && kind(it.1));
        let mut implicit_chains = Vec::from_iter(implicit.iter().map(|it| it.0));
        implicit_chains.sort();
        implicit_chains.dedup();
        implicit_chains.retain(|&register| is(register, reads) && is(register, writes));
        let operand = |&index: &u32| Operand {
            index,
            is_read: reads(info.op_access(index)),
            is_written: writes(info.op_access(index)),
        };
        let mut form = Self {
            instruction,
            operands: indices.iter().map(operand).collect(),
            memory: memory_index.map(|index| info.op_access(index)),
            implicit_chains,
            taken: implicit.iter().map(|it| it.0).chain([Register::RSP]).collect(),
        };
        form.settle_registers(keeps_ties);
        Ok(form)
    }

    fn settle_registers(&mut self, keeps_ties: bool) {
        let (reserved, given) = (self.taken.clone(), self.instruction);
        let named = Vec::from_iter(self.operands.iter().map(|&operand| self.register(operand)));
        let (base, index) = (given.memory_base(), given.memory_index());
        self.taken.extend(named.iter().chain(&[base.full_register(), index.full_register()]));
        for (at, operand) in self.operands.clone().into_iter().enumerate() {
            if reserved.contains(&named[at]) || !keeps_ties && named[..at].contains(&named[at]) {
                let spare = self.take_spare(named[at]);
                self.instruction = with(self.instruction, operand.index, spare);
            }
        }
        if self.memory.is_none() {
            return;
        }
        let is_free = |it: Register| it.is_gpr64() && !reserved.contains(&it) && !named.contains(&it);
        // `lea` touches no memory, and its cost depends on which parts its address has.
        let keeps_shape = given.mnemonic() == Mnemonic::Lea;
        if !is_free(base) && (base.is_gpr() || !keeps_shape) {
            let spare = self.take_spare(Register::RAX);
            self.instruction.set_memory_base(spare);
        }
        if index != Register::None && (!is_free(index) || index == base) {
            let spare = self.take_spare(Register::RAX);
            self.instruction.set_memory_index(spare);
        }
        self.instruction.set_segment_prefix(Register::None);
        // An absolute address, or one relative to the code, is not in the scratch memory.
        let displacement = if base.is_gpr() || keeps_shape { given.memory_displacement32() } else { 0 };
        self.instruction = displaced(self.instruction, i64::from(displacement.cast_signed()).cast_unsigned());
    }

    pub(super) fn register(&self, operand: Operand) -> Register {
        self.instruction.op_register(operand.index).full_register()
    }

    /// Whether it has an address that should be valid.
    pub(super) fn has_address(&self) -> bool {
        self.memory.is_some() && self.instruction.mnemonic() != Mnemonic::Lea
    }

    pub(super) fn reads_memory(&self) -> bool {
        self.memory.is_some_and(reads)
    }

    pub(super) fn writes_memory(&self) -> bool {
        self.memory.is_some_and(writes)
    }

    pub(super) fn chains_flags(&self) -> bool {
        self.instruction.rflags_read() & self.instruction.rflags_modified() != 0
    }

    /// The registers of the family of `like` that nothing uses.
    pub(super) fn spare(&self, like: Register) -> Vec<Register> {
        members(family(like)).into_iter().filter(|register| !self.taken.contains(register)).collect()
    }

    /// No instruction uses so many registers that none is left.
    pub(super) fn take_spare(&mut self, like: Register) -> Register {
        let spare = self.spare(like)[0];
        self.taken.push(spare);
        spare
    }
}

/// `instruction` with the register `full`, or its part, as the operand at `index`.
pub(super) fn with(mut instruction: Instruction, index: u32, full: Register) -> Instruction {
    instruction.set_op_register(index, sized(full, instruction.op_register(index)));
    instruction
}

/// `instruction` with this displacement, in as few bytes as it takes.
pub(super) fn displaced(mut instruction: Instruction, displacement: u64) -> Instruction {
    instruction.set_memory_displacement64(displacement);
    instruction.set_memory_displ_size((displacement != 0).into());
    instruction
}

fn only_instruction(code: &[u8]) -> Result<Instruction, Error> {
    let cure = "one instruction, or neither option to measure the snippet as it is";
    let instruction = match decode(code)[..] {
        [.., last] if last.is_invalid() => {
            return Err(Error::invalid("rawpmc does not know this instruction's operands").with_cure(cure));
        }
        [only] => only,
        _ => return Err(Error::invalid("--latency and --throughput take one instruction").with_cure(cure)),
    };
    let is_high_byte = |index| (Register::AH..=Register::BH).contains(&instruction.op_register(index));
    let obstacle = match instruction {
        it if it.flow_control() != FlowControl::Next => "does not go on to the next instruction",
        it if it.is_stack_instruction() || it.is_string_instruction() => "works on a stack or a string",
        it if it.fpu_stack_increment_info().writes_top() => "works on the stack of the x87",
        it if it.is_vsib() => "needs a vector of addresses",
        it if (0..it.op_count()).any(is_high_byte) => "uses a high byte, which only four registers have",
        _ => return Ok(instruction),
    };
    Err(by_hand(&instruction, obstacle))
}

/// The refusal of an instruction whose copies cannot be built. `obstacle` follows its name.
pub(super) fn by_hand(instruction: &Instruction, obstacle: &str) -> Error {
    Error::invalid(format!("`{}` {obstacle}, so rawpmc cannot build its copies", text(instruction)))
        .with_cure("write them yourself, with neither --latency nor --throughput")
}
