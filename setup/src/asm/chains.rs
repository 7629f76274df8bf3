//! Building a dependent chain, or independent copies, from one instruction.

use iced_x86::{Code, Instruction, MemoryOperand, Mnemonic, OpKind, Register};
use rawpmc_model::Error;

use super::first_values::{set_address, set_up};
use super::operands::{Form, Operand, by_hand, displaced, encode, family, sized, with};
use super::routine::Emitter;
use super::snippet::{Snippet, text};

/// This many independent copies cover a latency of six cycles on two ports.
const INDEPENDENT_COPIES: usize = 12;
/// A result in memory takes about ten cycles to reach the next load, and there is no lack of addresses.
const INDEPENDENT_ADDRESSES: usize = 48;
/// With one register for both sources, a core may know the result of these without waiting for it.
const IDIOMS: [&str; 6] = ["xor", "sub", "sbb", "andn", "cmpeq", "cmpgt"];

/// Copies of the instruction in `given`, each of which needs the result of the one before.
pub(crate) fn latency(given: &Snippet) -> Result<Snippet, Error> {
    let form = Form::new(&given.code, false)?;
    Ok(Snippet { is_chain: true, ..chain(&form, given)? })
}

fn chain(form: &Form, given: &Snippet) -> Result<Snippet, Error> {
    let Some(&result) = form.operands.iter().find(|operand| operand.is_written) else {
        return through_itself(form, given);
    };
    let is_source =
        |it: &Operand| !it.is_written && family(form.register(*it)) == family(form.register(result));
    let mut sources = Vec::from_iter(form.operands.iter().copied().filter(is_source));
    if mnemonic_has_any(form, &IDIOMS) {
        sources.truncate(1);
    }
    let mut snippet = if !sources.is_empty() {
        through_sources(form, result, &sources, given)?
    } else if form.instruction.mnemonic() == Mnemonic::Lea {
        return through_lea(form, result, given);
    } else if !result.is_read && form.reads_memory() && form.register(result).is_gpr() {
        return through_address(form, result, given);
    } else {
        through_itself(form, given)?
    };
    let foreign = form.operands.iter().find(|it| !it.is_written && !is_source(it)).map(|it| it.index);
    let loaded =
        form.instruction.op_kinds().zip(0..).find(|it| it.0 == OpKind::Memory && form.reads_memory());
    snippet.notes.extend(foreign.or(loaded.map(|it| it.1)).map(|index| {
        format!("operand {} is not in the chain, and the latency from it may be longer", index + 1)
    }));
    Ok(snippet)
}

fn mnemonic_has_any(form: &Form, parts: &[&str]) -> bool {
    let text = text(&form.instruction);
    text.split(' ').next().is_some_and(|mnemonic| parts.iter().any(|part| mnemonic.contains(part)))
}

/// Two registers take turns as the result and the source. With only one, a move could not be eliminated.
fn through_sources(
    form: &Form,
    result: Operand,
    sources: &[Operand],
    given: &Snippet,
) -> Result<Snippet, Error> {
    let link = |to, from| {
        sources
            .iter()
            .fold(with(form.instruction, result.index, to), |it, source| with(it, source.index, from))
    };
    let (first, second) = (form.register(result), form.register(sources[0]));
    let links = [link(first, second), link(second, first)];
    let numbers = Vec::from_iter(sources.iter().map(|source| (source.index + 1).to_string())).join(" and ");
    let note = format!("the chain runs from operand {numbers} to operand {}", result.index + 1);
    build(form, &links, set_up(form, &links), given, &note)
}

fn through_lea(form: &Form, result: Operand, given: &Snippet) -> Result<Snippet, Error> {
    let mut link = form.instruction;
    let part = if link.memory_base().is_gpr() {
        link.set_memory_base(form.register(result));
        "base"
    } else if link.memory_index().is_gpr() {
        link.set_memory_index(form.register(result));
        "index"
    } else {
        return through_itself(form, given);
    };
    build(form, &[link], set_up(form, &[link]), given, &format!("the chain runs through the {part}"))
}

/// What was loaded is part of the next address.
fn through_address(form: &Form, result: Operand, given: &Snippet) -> Result<Snippet, Error> {
    let (mut link, mut init, register) = (form.instruction, Emitter::default(), form.register(result));
    if link.code() == Code::Mov_r64_rm64 && link.memory_index() == Register::None {
        link.set_memory_base(register);
        let pointer = MemoryOperand::with_base_displ(register, link.memory_displacement64().cast_signed());
        init.emit(Instruction::with2(Code::Mov_r64_rm64, register, Register::R14));
        init.emit(Instruction::with2(Code::Mov_rm64_r64, pointer, register));
        return build(form, &[link], init, given, "the chain runs through the address: a pointer to itself");
    }
    // The scratch memory holds zeros, so the index stays small.
    link.set_memory_index(register);
    set_address(&link, &mut init);
    build(form, &[link], init, given, "the chain runs through the index of the address")
}

/// The instruction reads something that it also writes.
fn through_itself(form: &Form, given: &Snippet) -> Result<Snippet, Error> {
    let carrier = if let Some(operand) = form.operands.iter().find(|it| it.is_read && it.is_written) {
        format!("operand {}", operand.index + 1)
    } else if !form.implicit_chains.is_empty() {
        "its implicit registers".into()
    } else if form.reads_memory() && form.writes_memory() {
        "memory".into()
    } else if form.chains_flags() {
        "the flags".into()
    } else {
        return Err(by_hand(&form.instruction, "has no result that it could take as an input"));
    };
    let links = [form.instruction];
    build(form, &links, set_up(form, &links), given, &format!("the chain runs through {carrier}"))
}

/// Copies of the instruction in `given` that write different registers and addresses.
pub(crate) fn throughput(given: &Snippet) -> Result<Snippet, Error> {
    let mut form = Form::new(&given.code, true)?;
    let (breakers, saving) = dependency_breakers(&mut form);
    let mut written =
        Vec::from_iter(form.operands.iter().filter(|it| it.is_written).map(|&it| form.register(it)));
    written.dedup();
    let mut copies = vec![form.instruction];
    let updates_only_memory = form.reads_memory() && form.writes_memory() && written.is_empty();
    let wanted = if updates_only_memory { INDEPENDENT_ADDRESSES } else { INDEPENDENT_COPIES };
    while copies.len() < wanted && written.iter().all(|&it| form.spare(it).len() >= written.len()) {
        let mut copy = form.instruction;
        for &register in &written {
            let spare = form.take_spare(register);
            let tied = form.operands.iter().filter(|&&operand| form.register(operand) == register);
            copy = tied.fold(copy, |copy, operand| with(copy, operand.index, spare));
        }
        if form.reads_memory() || form.writes_memory() {
            let step = copy.memory_size().size().max(8) * copies.len();
            copy = displaced(copy, copy.memory_displacement64().wrapping_add(step as u64));
        }
        copies.push(copy);
    }
    let mut snippet = build(&form, &copies, set_up(&form, &copies), given, "the copies are independent")?;
    snippet.init.extend(saving.code);
    if !breakers.is_empty() {
        let mut code = Emitter::default();
        for copy in &copies {
            breakers.iter().chain([copy]).for_each(|&instruction| code.emit(Ok(instruction)));
        }
        snippet.code = code.code;
        let breakers = Vec::from_iter(breakers.iter().map(text)).join("; ");
        snippet.notes[0] = format!("each copy includes `{breakers}`, which makes it independent");
    }
    Ok(snippet)
}

/// The instructions that give implicit inputs their first values again, and the code that saves those values.
fn dependency_breakers(form: &mut Form) -> (Vec<Instruction>, Emitter) {
    let (mut breakers, mut saving) = (Vec::new(), Emitter::default());
    for register in form.implicit_chains.clone().into_iter().filter(|register| register.is_gpr()) {
        let saved = form.take_spare(register);
        saving.emit(Instruction::with2(Code::Mov_r64_rm64, saved, register));
        breakers.extend(Instruction::with2(Code::Mov_r64_rm64, register, saved));
    }
    if form.chains_flags() {
        let spare = sized(form.take_spare(Register::RAX), Register::EAX);
        breakers.extend(Instruction::with2(Code::Xor_r32_rm32, spare, spare));
    }
    (breakers, saving)
}

/// The user's `--init` comes after `init`, so that it can choose other values.
fn build(
    form: &Form,
    copies: &[Instruction],
    init: Emitter,
    given: &Snippet,
    note: &str,
) -> Result<Snippet, Error> {
    let code = copies.iter().map(encode).collect::<Option<Vec<_>>>();
    let mut notes = vec![note.into()];
    if given.init.is_empty() && mnemonic_has_any(form, &["div", "sqrt"]) {
        notes.push("each operand is 1, and other values may take longer; --init sets them".into());
    }
    Ok(Snippet {
        code: code.ok_or_else(|| by_hand(&form.instruction, "cannot take other registers"))?.concat(),
        init: [&init.code[..], &given.init].concat(),
        instances: u32::try_from(copies.len()).unwrap_or(1),
        is_chain: false,
        notes,
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::super::snippet::{decode, parse_hex};
    use super::*;

    /// The first three instructions that `build` makes of the one in `hex`.
    fn built(build: fn(&Snippet) -> Result<Snippet, Error>, hex: &str) -> String {
        match build(&Snippet::new(parse_hex(hex).unwrap(), Vec::new()).unwrap()) {
            Ok(snippet) => Vec::from_iter(decode(&snippet.code).iter().take(3).map(text)).join("; "),
            Err(error) => error.reason().cause.clone(),
        }
    }

    #[test]
    fn each_link_of_a_chain_reads_the_result_of_the_last() {
        for (hex, chain) in [
            ("48 0f af c0", "imul rax, rcx; imul rcx, rax"),
            ("31 c0", "xor eax, ecx; xor ecx, eax"),
            ("c5 f4 58 c2", "vaddps ymm0, ymm1, ymm1; vaddps ymm1, ymm0, ymm0"),
            ("c5 fd ef c0", "vpxor ymm0, ymm1, ymm2; vpxor ymm1, ymm0, ymm2"),
            ("48 d3 e0", "shl rax, cl"),
            ("48 f7 f2", "div rcx"),
            ("48 8b 46 08", "mov rax, [rax+0x8]"),
            ("0f b6 06", "movzx eax, byte ptr [rsi+rax]"),
            ("48 03 00", "add rax, [rcx]"),
            ("48 8d 04 0b", "lea rax, [rax+rcx]"),
            ("48 8d 04 9d 08 00 00 00", "lea rax, [rax*4+0x8]"),
            ("48 01 06", "add [rsi], rax"),
        ] {
            assert_eq!(built(latency, hex), chain);
        }
    }

    #[test]
    fn independent_copies_share_nothing_that_they_write() {
        for (hex, copies) in [
            ("48 0f af c3", "imul rax, rbx; imul rcx, rbx; imul r8, rbx"),
            ("31 c0", "xor eax, eax; xor ecx, ecx; xor ebx, ebx"),
            ("48 05 e8 03 00 00", "add rax, 0x3e8; add rcx, 0x3e8; add rbx, 0x3e8"),
            ("48 d3 e0", "shl rax, cl; shl rbx, cl; shl r8, cl"),
            ("48 8b 00", "mov rax, [rcx]; mov rbx, [rcx+0x8]; mov r8, [rcx+0x10]"),
            ("48 01 06", "add [rsi], rax; add [rsi+0x8], rax; add [rsi+0x10], rax"),
            ("48 f7 f3", "mov rax, rcx; mov rdx, r8; div rbx"),
            ("48 11 d8", "xor ecx, ecx; adc rax, rbx; xor ecx, ecx"),
        ] {
            assert_eq!(built(throughput, hex), copies);
        }
    }

    #[test]
    fn updates_of_memory_have_enough_addresses_to_hide_store_forwarding() {
        // `add byte ptr [rsi], 1` takes up to ten cycles, and a core may do two in each.
        let given = Snippet::new(parse_hex("80 06 01").unwrap(), Vec::new()).unwrap();
        let copies = decode(&throughput(&given).unwrap().code);
        assert!(BTreeSet::from_iter(copies.iter().map(Instruction::memory_displacement64)).len() > 20);
    }

    #[test]
    fn a_note_says_what_a_chain_leaves_out() {
        for (hex, note) in [
            ("66 48 0f 3a 22 c0 01", "operand 2 is not in the chain"),
            ("c5 f4 58 06", "operand 3 is not in the chain"),
            ("48 f7 f3", "each operand is 1"),
            ("48 0f af c3", "the chain runs from operand 2"),
            ("48 8b 06", "the chain runs through the address"),
        ] {
            let chain = latency(&Snippet::new(parse_hex(hex).unwrap(), Vec::new()).unwrap()).unwrap();
            assert!(chain.is_chain && chain.notes.last().unwrap().starts_with(note), "{hex}: {chain:?}");
        }
    }

    #[test]
    fn what_has_no_chain_is_refused() {
        for (hex, cause) in [
            ("90 90", "one instruction"),
            ("50", "a stack"),
            ("d8 c1", "stack"),
            ("d9 e8", "x87"),
            ("eb 00", "does not go on"),
            ("48 39 d8", "no result"),
            ("48 89 06", "no result"),
            ("66 48 0f 7e c0", "no result"),
        ] {
            assert!(built(latency, hex).contains(cause), "{hex}: {}", built(latency, hex));
        }
    }
}
