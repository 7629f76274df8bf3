//! Machine code to be measured, and its instructions as text.

use iced_x86::{Decoder, DecoderError, DecoderOptions, FastFormatter, FlowControl, Instruction};
use rawpmc_model::Error;
use serde::{Deserialize, Serialize};

/// The most that a snippet's text or code may have.
pub(crate) const MOST_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Snippet {
    /// What is repeated.
    pub(super) code: Vec<u8>,
    /// What runs before the first copy.
    pub(super) init: Vec<u8>,
    /// In a snippet that was built from one instruction, how often `code` has it. Otherwise 1.
    pub(super) instances: u32,
    /// Whether it was built so that each instance waits for the one before.
    pub(super) is_chain: bool,
    /// What a reader should know of how it was built.
    pub(super) notes: Vec<String>,
}

impl Snippet {
    pub(crate) fn new(code: Vec<u8>, init: Vec<u8>) -> Result<Self, Error> {
        if code.is_empty() {
            return Err(
                Error::invalid("the snippet has no instruction").with_cure("rawpmc asm 'imul rax, rax'")
            );
        }
        if is_cut_short(&code) {
            return Err(Error::invalid("the snippet ends in the middle of an instruction")
                .with_cure("all of its bytes; objdump puts those after the seventh on another line"));
        }
        Ok(Self { code, init, instances: 1, is_chain: false, notes: Vec::new() })
    }
}

/// Whether the last instruction would take bytes from the next copy. What follows a jump may be data.
fn is_cut_short(code: &[u8]) -> bool {
    let mut decoder = Decoder::new(64, code, DecoderOptions::NONE);
    decoder.iter().any(|it| it.is_invalid() || it.flow_control() != FlowControl::Next)
        && decoder.last_error() == DecoderError::NoMoreBytes
}

/// The instructions of `code`, each with its offset as its address. One that the decoder does not know ends the
/// list, since the start of the next is then unknown.
pub(super) fn decode(code: &[u8]) -> Vec<Instruction> {
    let mut instructions = Vec::new();
    for instruction in Decoder::new(64, code, DecoderOptions::NONE) {
        instructions.push(instruction);
        if instruction.is_invalid() {
            break;
        }
    }
    instructions
}

/// `instruction` in Intel syntax.
pub(super) fn text(instruction: &Instruction) -> String {
    let (mut formatter, mut text) = (FastFormatter::new(), String::new());
    let options = formatter.options_mut();
    options.set_space_after_operand_separator(true);
    options.set_rip_relative_addresses(true);
    options.set_use_hex_prefix(true);
    options.set_uppercase_hex(false);
    formatter.format(instruction, &mut text);
    text
}

/// Bytes in hex, as a disassembler, a C array or a C string has them.
pub(crate) fn parse_hex(text: &str) -> Result<Vec<u8>, Error> {
    let text = text.to_ascii_lowercase().replace("\\x", " ");
    let mut code = Vec::new();
    for word in text.split(|c: char| c.is_whitespace() || c == ',') {
        let digits = word.strip_prefix("0x").unwrap_or(word);
        let byte = |pair: &[u8]| match pair {
            &[high, low] => {
                u8::try_from(char::from(high).to_digit(16)? << 4 | char::from(low).to_digit(16)?).ok()
            }
            _ => None,
        };
        let bytes: Option<Vec<_>> = digits.as_bytes().chunks(2).map(byte).collect();
        code.extend(bytes.ok_or_else(|| {
            Error::invalid(format!("`{word}` is not bytes in hex"))
                .with_cure("two digits for each: 48 0f af c0")
        })?);
    }
    Ok(code)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hex_is_read_in_the_usual_spellings_and_half_a_byte_is_refused() {
        for spelling in ["480fafc0", "48 0F AF C0\r\n", "0x48, 0x0f, 0xaf, 0xc0,", r"\x48\x0f\xaf\xc0"] {
            let code = parse_hex(spelling).unwrap();
            assert_eq!(Vec::from_iter(decode(&code).iter().map(text)), ["imul rax, rax"], "{spelling}");
        }
        for wrong in ["48 f", "imul", "+1", "é"] {
            assert!(parse_hex(wrong).is_err(), "{wrong}");
        }
    }
}
