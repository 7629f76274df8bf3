//! perf's `--control`: another program switches the counting on and off.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use nix::libc::O_NONBLOCK;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rawpmc_linux::sys::files::duplicate;
use rawpmc_model::Error;

/// perf sends the final NUL too, and programs that were written for it read five bytes.
const ACK: &[u8] = b"ack\n\0";
/// What a pipe holds, so that no read ends inside a command.
const PIPE_BYTES: usize = 65536;

/// The argument of `--control`: where commands come from, and where they are answered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Channels(Channel, Option<Channel>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Channel {
    Fifo(PathBuf),
    Descriptor(RawFd),
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Command {
    Enable,
    Disable,
    Ping,
    Unknown(String),
}

pub(super) struct Control {
    /// `None` once the other end has been closed.
    commands: Option<File>,
    answers: Option<File>,
}

impl FromStr for Channels {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORMS: &str = "expected fifo:CONTROL, fifo:CONTROL,ACK, fd:N or fd:N,M";
        let (kind, names) = text.split_once(':').ok_or(FORMS)?;
        let channel = |name: &str| match kind {
            "fifo" if !name.is_empty() => Ok(Channel::Fifo(name.into())),
            "fd" => name.trim().parse().map(Channel::Descriptor).map_err(|_| FORMS),
            _ => Err(FORMS),
        };
        match names.split_once(',') {
            Some((commands, answers)) if commands == answers => {
                Err("the answers need a channel of their own")
            }
            Some((commands, answers)) => Ok(Self(channel(commands)?, Some(channel(answers)?))),
            None => Ok(Self(channel(names)?, None)),
        }
    }
}

impl Channel {
    fn open(&self) -> Result<File, Error> {
        match self {
            Self::Fifo(path) => open_fifo(path).map_err(|cause| {
                Error::io(format_args!("open {} for --control", path.display()), cause)
                    .with_cure(format_args!("make it with mkfifo {}", path.display()))
            }),
            Self::Descriptor(number) => duplicate(*number).map_err(|cause| {
                Error::io(format_args!("use descriptor {number} for --control"), cause)
                    .with_cure(format_args!("open it first, as with exec {number}<>FIFO"))
            }),
        }
    }
}

/// Opened for both directions, a FIFO neither waits for the other end nor ends when that is closed.
fn open_fifo(path: &Path) -> io::Result<File> {
    if !fs::metadata(path)?.file_type().is_fifo() {
        return Err(io::Error::other("it is not a FIFO"));
    }
    File::options().read(true).write(true).custom_flags(O_NONBLOCK).open(path)
}

impl Control {
    /// This must come before anything else is opened, which could otherwise have a descriptor's number.
    pub(super) fn open(Channels(commands, answers): &Channels) -> Result<Self, Error> {
        // The first is only tried here, since its copy could take the number of the second.
        commands.open()?;
        let answers = answers.as_ref().map(Channel::open).transpose()?;
        Ok(Self { commands: Some(commands.open()?), answers })
    }

    /// This can be read when commands have arrived.
    pub(super) fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.commands.as_ref().map(File::as_fd)
    }

    /// The commands that have arrived. It never waits.
    pub(super) fn receive(&mut self) -> Vec<Command> {
        let Some(mut file) = self.commands.as_ref().filter(|file| is_ready(file, PollFlags::POLLIN)) else {
            return Vec::new();
        };
        let mut bytes = vec![0; PIPE_BYTES];
        match file.read(&mut bytes) {
            Ok(length @ 1..) => return parse(&bytes[..length]),
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {}
            _ => self.commands = None,
        }
        Vec::new()
    }

    /// Says that a command has taken effect. An answer that nobody has room for is dropped.
    pub(super) fn acknowledge(&self) {
        if let Some(mut file) = self.answers.as_ref().filter(|file| is_ready(file, PollFlags::POLLOUT)) {
            let _ = file.write_all(ACK);
        }
    }
}

fn is_ready(file: &File, flags: PollFlags) -> bool {
    poll(&mut [PollFd::new(file.as_fd(), flags)], PollTimeout::ZERO) == Ok(1)
}

/// As with perf, a command ends with a line feed, with a NUL, or with what has been written.
fn parse(bytes: &[u8]) -> Vec<Command> {
    let command = |word: &str| match word {
        "enable" => Command::Enable,
        "disable" => Command::Disable,
        "ping" => Command::Ping,
        _ => Command::Unknown(word.into()),
    };
    let text = String::from_utf8_lossy(bytes);
    text.split(['\n', '\0']).map(str::trim).filter(|word| !word.is_empty()).map(command).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_are_understood_however_they_end() {
        use Command::{Disable, Enable, Ping, Unknown};
        assert_eq!(
            parse(b"enable\n\0disable\r\nping\0go\nenable"),
            [Enable, Disable, Ping, Unknown("go".into()), Enable]
        );
    }

    #[test]
    fn only_perfs_forms_of_channel_are_taken() {
        assert_eq!("fd:7,8".parse(), Ok(Channels(Channel::Descriptor(7), Some(Channel::Descriptor(8)))));
        assert_eq!("fifo:a:b".parse(), Ok(Channels(Channel::Fifo("a:b".into()), None)));
        for text in ["", "a", "fifo:", "fifo:a,", "fifo:a,a", "fd:x", "pipe:1"] {
            assert!(text.parse::<Channels>().is_err(), "{text}");
        }
    }
}
