//! The messages of the protocol. This file needs nothing but `std`, so that a fuzz target can include it.

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The most bytes of a message, up to the first NUL.
pub(crate) const LONGEST_MESSAGE: usize = 2000;
/// The most bytes of a region's name.
pub(crate) const LONGEST_NAME: usize = 1024;
const DEFAULT_PATH: &[u8] = b"./report.json";

/// What a client asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Message<'a> {
    Start { pid: i32, name: &'a str },
    Stop { name: &'a str },
    Report { path: &'a Path },
    Read { name: &'a str, path: &'a Path },
}

/// Why a datagram is no message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Malformed {
    Empty,
    TooLong,
    UnknownCommand,
    /// It holds the form that the message should have.
    MissingField(&'static str),
    BadPid,
    NameTooLong,
    NameNotText,
}

/// A message ends at the first NUL, less any line ending. Spaces part its fields, and spare ones are ignored.
pub(crate) fn parse(datagram: &[u8]) -> Result<Message<'_>, Malformed> {
    let text = datagram.split(|&byte| byte == 0).next().unwrap_or_default();
    if text.len() > LONGEST_MESSAGE {
        return Err(Malformed::TooLong);
    }
    let mut fields = text.trim_ascii_end().split(|&byte| byte == b' ').filter(|field| !field.is_empty());
    let command = fields.next().ok_or(Malformed::Empty)?;
    let (first, second) = (fields.next(), fields.next());
    match command {
        b"start" => {
            let (id, text) = first.zip(second).ok_or(Malformed::MissingField("start PID NAME"))?;
            Ok(Message::Start { pid: pid(id)?, name: name(text)? })
        }
        b"stop" => Ok(Message::Stop { name: name(first.ok_or(Malformed::MissingField("stop NAME"))?)? }),
        b"report" => Ok(Message::Report { path: path(first) }),
        b"read" => {
            let text = first.ok_or(Malformed::MissingField("read NAME [PATH]"))?;
            Ok(Message::Read { name: name(text)?, path: path(second) })
        }
        _ => Err(Malformed::UnknownCommand),
    }
}

/// To the kernel, 0 and negative numbers mean the caller, or every process.
fn pid(field: &[u8]) -> Result<i32, Malformed> {
    let number = str::from_utf8(field).ok().and_then(|digits| digits.parse().ok());
    number.filter(|&pid| pid > 0).ok_or(Malformed::BadPid)
}

fn name(field: &[u8]) -> Result<&str, Malformed> {
    if field.len() > LONGEST_NAME {
        return Err(Malformed::NameTooLong);
    }
    str::from_utf8(field).map_err(|_| Malformed::NameNotText)
}

fn path(field: Option<&[u8]>) -> &Path {
    Path::new(OsStr::from_bytes(field.unwrap_or(DEFAULT_PATH)))
}

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const COMMANDS: &str = "start, stop, report or read, in lower case";
        match self {
            Self::Empty => write!(f, "the message is empty; try: {COMMANDS}"),
            Self::TooLong => write!(f, "a message may have at most {LONGEST_MESSAGE} bytes"),
            Self::UnknownCommand => write!(f, "the first word is not a command; try: {COMMANDS}"),
            Self::MissingField(form) => write!(f, "a field is missing; try: {form}"),
            Self::BadPid => f.write_str("the pid is not a positive decimal number"),
            Self::NameTooLong => write!(f, "a name may have at most {LONGEST_NAME} bytes"),
            Self::NameNotText => f.write_str("the name is not UTF-8, so JSON could not hold it"),
        }
    }
}
