//! Standard error, where clients that ignore their replies can still learn what went wrong.

use std::time::{Duration, Instant};

use rawpmc_model::report::text::printable;

use crate::output::tell;

/// Any local user can provoke a line, so there are only so many in each period.
const MOST_LINES: u32 = 20;
const PERIOD: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Log {
    period_start: Option<Instant>,
    lines: u32,
}

impl Log {
    pub fn line(&mut self, text: &str) {
        if self.period_start.is_none_or(|start| start.elapsed() >= PERIOD) {
            *self = Self { period_start: Some(Instant::now()), lines: 0 };
        }
        self.lines = self.lines.saturating_add(1);
        if self.lines <= MOST_LINES {
            tell(printable(text));
        }
        if self.lines == MOST_LINES {
            tell("note: more lines like these are left out for the rest of this minute");
        }
    }
}
