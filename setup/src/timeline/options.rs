//! perf's options for when to count.

use std::time::Duration;

use super::control::Channels;

/// About 30 years, which keeps every time in 64 bits of nanoseconds.
const MOST_MILLISECONDS: i64 = 1_000_000_000_000;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "When to count")]
#[group(conflicts_with_all = ["simulate", "parameter_list"])]
pub(crate) struct TimelineOptions {
    /// Give the figures of every MS milliseconds as they come
    #[arg(short = 'I', long = "interval-print", alias = "interval", value_name = "MS", value_parser = milliseconds)]
    #[arg(conflicts_with_all = ["repeat", "warm_up"])]
    pub(super) interval: Option<Duration>,
    /// Stop after N intervals, not at Ctrl-C
    #[arg(long, value_name = "N", requires = "interval", conflicts_with = "command")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    pub(super) interval_count: Option<u64>,
    /// Stop after MS milliseconds, not at Ctrl-C
    #[arg(long, value_name = "MS", value_parser = milliseconds, conflicts_with = "command")]
    pub(super) timeout: Option<Duration>,
    /// Begin to count after MS milliseconds; with -1, when --control says so
    #[arg(short = 'D', long, value_name = "MS", allow_negative_numbers = true, requires_if("-1", "control"))]
    #[arg(value_parser = clap::value_parser!(i64).range(-1..=MOST_MILLISECONDS))]
    delay: Option<i64>,
    /// Take `enable` and `disable` from fifo:FILE or fd:N, and answer `ack` on a second one after a comma
    #[arg(long, value_name = "CHANNELS")]
    pub(super) control: Option<Channels>,
}

impl TimelineOptions {
    /// Whether any of these options was given.
    pub(crate) fn are_given(&self) -> bool {
        self.interval.is_some() || self.timeout.is_some() || self.is_gated()
    }

    /// Whether the counting may be off for a part of the time.
    pub(super) fn is_gated(&self) -> bool {
        self.control.is_some() || self.delay() != Some(Duration::ZERO)
    }

    /// When the counting begins. `None` if it waits to be told.
    pub(super) fn delay(&self) -> Option<Duration> {
        self.delay.unwrap_or(0).try_into().ok().map(Duration::from_millis)
    }
}

fn milliseconds(text: &str) -> Result<Duration, &'static str> {
    let number = text.trim().parse().ok().filter(|number| (1..=MOST_MILLISECONDS).contains(number));
    let duration = number.map(|number: i64| Duration::from_millis(number.unsigned_abs()));
    duration.ok_or("expected a whole number of milliseconds, 1 or more")
}
