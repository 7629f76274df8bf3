//! Turning text into machine code with the system's assembler.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use elf::ElfBytes;
use elf::abi::{SHF_ALLOC, SHT_NOTE, SHT_RELA};
use elf::endian::LittleEndian;
use iced_x86::Register;
use rawpmc_model::Error;

use super::job::SharedFile;
use super::snippet::MOST_BYTES;
use crate::user::User;

/// An assembler may complain of each of many lines.
const MOST_MESSAGES: usize = 10;
const COMMENT_CURE: &str = "`#` before a comment, since `;` separates instructions";
/// Without `ptr`, GNU as takes each of these for its number of bytes, and adds that to the address.
const SIZES: [&str; 11] =
    ["byte", "word", "dword", "fword", "qword", "mmword", "tbyte", "oword", "xmmword", "ymmword", "zmmword"];

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub(crate) enum Syntax {
    #[default]
    Intel,
    Att,
}

pub(crate) struct Assembler<'a> {
    pub(crate) syntax: Syntax,
    /// Who runs it, since its input can name files to include.
    pub(crate) user: Option<&'a User>,
}

impl Assembler<'_> {
    /// The code of `text`. Messages call it `origin`.
    pub(crate) fn assemble(&self, text: &str, origin: &str) -> Result<Vec<u8>, Error> {
        let source = Source { origin, lines: text.lines().collect() };
        source.refuse_nasm_comment()?;
        if matches!(self.syntax, Syntax::Intel) {
            source.refuse_other_syntax()?;
        }
        // The directive shares the first line, so that the assembler's line numbers are the user's.
        let directive = match self.syntax {
            Syntax::Intel => ".intel_syntax noprefix; ",
            Syntax::Att => "",
        };
        let failed = |cause| Error::io("pass the snippet to the assembler", cause);
        let input = format!("{directive}{}\n", source.lines.join("\n"));
        let input = SharedFile::holding(input.as_bytes()).map_err(failed)?;
        let mut object = SharedFile::holding(&[]).map_err(failed)?;

        let mut command = Command::new("as");
        // A warning means that the code is not what was written, as when a value is cut short.
        command.args(["--64", "--fatal-warnings", "-o", &object.path(), &input.path()]);
        if let Some(user) = self.user {
            command.uid(user.uid().as_raw()).gid(user.gid().as_raw());
        }
        let output = command.env("LC_ALL", "C").stdin(Stdio::null()).output().map_err(cannot_start)?;
        if !output.status.success() {
            return Err(source.refusal(&String::from_utf8_lossy(&output.stderr), &input.path()));
        }
        let object = object.read(2 * MOST_BYTES).map_err(failed)?;
        let too_long = || Error::invalid(format!("{origin}: there are more than {MOST_BYTES} bytes of code"));
        if object.len() == 2 * MOST_BYTES {
            return Err(too_long());
        }
        let code =
            source.code_in(&object).map_err(|cause| Error::io("read the assembler's output", cause))??;
        if code.len() > MOST_BYTES { Err(too_long()) } else { Ok(code) }
    }
}

fn cannot_start(cause: io::Error) -> Error {
    // A user who cannot search some directory of root's PATH is refused where root would find nothing.
    match cause.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied => {
            Error::unavailable("the assembler `as` is not on the PATH")
                .with_cure("install the package binutils, or give machine code with --hex")
        }
        _ => Error::io("start the assembler without privilege", cause).with_cure("--user NAME"),
    }
}

/// The size in `code` that an address follows with no `ptr`, as in `qword [rsi]` or `qword fs:[0]`.
fn bare_size(code: &str) -> Option<&'static str> {
    let is_in_word = |c: char| c.is_alphanumeric() || "_.".contains(c);
    let is_address = |rest: &str| rest.starts_with('[') || rest.get(1..3) == Some("s:");
    SIZES.into_iter().find(|size| {
        let mut places = code.match_indices(size).map(|(at, _)| (&code[..at], &code[at + size.len()..]));
        places.any(|(before, after)| !before.ends_with(is_in_word) && is_address(after.trim_start()))
    })
}

/// Whether `%` stands before the name of a register. Elsewhere it is a remainder.
fn has_att_register(code: &str) -> bool {
    let is_register = |name: &str| Register::values().any(|it| format!("{it:?}").eq_ignore_ascii_case(name));
    let mut names =
        code.split('%').skip(1).filter_map(|rest| rest.split(|c: char| !c.is_alphanumeric()).next());
    names.any(|name| name == "st" || is_register(name) || name.strip_suffix('b').is_some_and(is_register))
}

struct Source<'a> {
    origin: &'a str,
    lines: Vec<&'a str>,
}

impl Source<'_> {
    /// `message` with the place and the text of the line with this number.
    fn about_line(&self, number: usize, message: &str) -> Option<String> {
        Some(format!(
            "{}:{number}: {message}\n    {}",
            self.origin,
            self.lines.get(number.checked_sub(1)?)?.trim()
        ))
    }

    /// An instruction that was commented out as for NASM would be assembled, and measured.
    fn refuse_nasm_comment(&self) -> Result<(), Error> {
        let at = self.lines.iter().position(|line| line.trim_start().starts_with(';'));
        at.and_then(|at| self.about_line(at + 1, "this line is no comment to GNU as"))
            .map_or(Ok(()), |message| Err(Error::invalid(message).with_cure(COMMENT_CURE)))
    }

    /// In Intel's mode, GNU as makes other instructions of AT&T's and NASM's text, and says nothing. It takes
    /// `mov (%rsi), %rax` for `mov rsi, rax`, and `qword [rsi]` for `[rsi + 8]`.
    fn refuse_other_syntax(&self) -> Result<(), Error> {
        let mut is_chosen = false;
        for (at, line) in self.lines.iter().enumerate() {
            let code = line.split(['#', '"']).next().unwrap_or_default().to_ascii_lowercase();
            is_chosen |= code.contains(".att_syntax") || code.contains(".intel_syntax");
            let (message, cure) = match bare_size(&code) {
                Some(size) => (format!("GNU as would add `{size}` to the address"), format!("`{size} ptr`")),
                None if !is_chosen && has_att_register(&code) => {
                    ("this is AT&T's syntax, and the default is Intel's".into(), "--syntax att".into())
                }
                None => continue,
            };
            return Err(Error::invalid(self.about_line(at + 1, &message).unwrap_or(message)).with_cure(cure));
        }
        Ok(())
    }

    /// The assembler's `messages` about the file `path`, each against the user's line.
    fn refusal(&self, messages: &str, path: &str) -> Error {
        let rewrite = |line: &str| {
            let (number, message) = line.strip_prefix(path)?.strip_prefix(':')?.split_once(": ")?;
            self.about_line(number.parse().ok()?, message.trim_start_matches("Error: "))
        };
        let is_framing = |line: &str| line.ends_with("Assembler messages:") || line.ends_with("as errors");
        let lines = messages.lines().filter(|line| !is_framing(line)).take(MOST_MESSAGES);
        let lines = lines.map(|line| rewrite(line).unwrap_or_else(|| line.replace(path, self.origin)));
        let error = match Vec::from_iter(lines).join("\n") {
            nothing if nothing.is_empty() => Error::unavailable("the assembler failed, and gave no reason"),
            messages => Error::invalid(messages),
        };
        let has = |text| self.lines.iter().any(|line| line.contains(text));
        if has("\u{a0}") {
            error.with_cure("plain spaces, since the text has no-break spaces, as one from a web page may")
        } else if has("//") {
            error.with_cure("`#` before a comment")
        } else if has(" ;") || has("\t;") {
            error.with_cure(COMMENT_CURE)
        } else {
            error
        }
    }

    /// The code in an object file. It is refused if it needs anything that only a linker could give it.
    fn code_in(&self, object: &[u8]) -> Result<Result<Vec<u8>, Error>, elf::ParseError> {
        let file = ElfBytes::<LittleEndian>::minimal_parse(object)?;
        if let Some((symbols, names)) = file.symbol_table()?
            && let Some(symbol) = symbols.iter().find(|symbol| symbol.is_undefined() && symbol.st_name != 0)
        {
            return Ok(Err(self.undefined(names.get(symbol.st_name as usize)?)));
        }
        let text = file.section_header_by_name(".text")?;
        for section in file.section_headers().into_iter().flatten().filter(|section| Some(*section) != text) {
            let is_loaded = section.sh_flags & u64::from(SHF_ALLOC) != 0 && section.sh_type != SHT_NOTE;
            if section.sh_type == SHT_RELA || is_loaded && section.sh_size > 0 {
                let cause = format!("{}: another section, or a label's address, needs a linker", self.origin);
                return Ok(Err(
                    Error::invalid(cause).with_cure("data in the scratch memory, or [rip + label]")
                ));
            }
        }
        Ok(Ok(text
            .map(|text| file.section_data(&text))
            .transpose()?
            .map_or(Vec::new(), |(code, _)| code.into())))
    }

    /// In Intel's syntax, a misspelt register is taken for a symbol.
    fn undefined(&self, name: &str) -> Error {
        let message = format!("`{name}` is neither a register nor a label");
        let has_name =
            |line: &&str| line.split(|c: char| !c.is_alphanumeric() && c != '_').any(|it| it == name);
        let located = self.lines.iter().position(has_name).and_then(|at| self.about_line(at + 1, &message));
        Error::invalid(located.unwrap_or_else(|| format!("{}: {message}", self.origin)))
    }
}
