//! Whether a stream is a terminal, and what it can show.

use std::io::IsTerminal;
use std::os::fd::{AsFd, AsRawFd};

use nix::libc;
use rawpmc_model::report::Style;

use super::environment::variable;

/// The style that suits `stream`. It has no colour if `NO_COLOR` is set to anything, or `TERM` is `dumb`.
pub fn style_of(stream: impl AsFd) -> Style {
    if !stream.as_fd().is_terminal() {
        return Style::default();
    }
    let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: the request writes one `winsize`, or nothing if it fails.
    unsafe { libc::ioctl(stream.as_fd().as_raw_fd(), libc::TIOCGWINSZ, &raw mut size) };
    Style {
        is_terminal: true,
        has_colour: variable("NO_COLOR").is_none() && variable("TERM").is_none_or(|term| term != "dumb"),
        // A serial line does not know its size.
        width: if size.ws_col == 0 { Style::default().width } else { size.ws_col.into() },
    }
}
