//! Giving every execution of the command the same standard input, where that can be done.

use std::io::{self, IsTerminal};
use std::os::fd::AsFd;

use nix::libc::off_t;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::unistd::{Whence, lseek};

pub(super) enum Input {
    /// A file, and where the first execution began to read it.
    Seekable(off_t),
    /// A pipe or a socket, and its state before the first execution. Keeping a copy would mean
    /// waiting for an end that may never come.
    Stream(PollFlags),
    /// A terminal, or nothing.
    Other,
}

/// Whether an execution may see other input than the first did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Replay {
    Same,
    Unknown,
    Differs,
}

impl Input {
    pub(super) fn new() -> Self {
        match lseek(io::stdin(), 0, Whence::SeekCur) {
            Ok(offset) => Self::Seekable(offset),
            Err(_) if io::stdin().is_terminal() || state() == PollFlags::POLLHUP => Self::Other,
            Err(_) => Self::Stream(state()),
        }
    }

    /// Puts the input back where it was, before every execution but the first.
    pub(super) fn rewind(&self) -> Replay {
        match *self {
            Self::Seekable(offset) if lseek(io::stdin(), offset, Whence::SeekSet).is_err() => Replay::Differs,
            Self::Stream(first) if first != state() => Replay::Differs,
            Self::Stream(_) => Replay::Unknown,
            _ => Replay::Same,
        }
    }
}

/// Whether there is something to read, and whether the writer has gone.
fn state() -> PollFlags {
    let stdin = io::stdin();
    let mut watched = [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)];
    poll(&mut watched, PollTimeout::ZERO).ok().and(watched[0].revents()).unwrap_or(PollFlags::empty())
}
