//! Counting over time: when the counting is on, and what each interval counted.
//!
//! The counters themselves run from start to end. A [`Recorder`] reads them at each boundary, and the reading that
//! ends one step begins the next. It adds up the steps during which the counting is on: first to an interval, and
//! the intervals to the total. So there are no gaps, and the intervals add up to the total.

mod control;
mod csv;
mod grid;
mod interval;
mod json_lines;
mod options;
mod recorder;
mod recording;
mod shared;
mod stream;
mod times;

pub(crate) use self::grid::next_due;
pub(crate) use self::interval::{Layout, Part};
pub(crate) use self::options::TimelineOptions;
pub(crate) use self::recorder::{Recorded, Recorder};
pub(crate) use self::recording::Recording;
pub(crate) use self::stream::Target as StreamTarget;
pub(crate) use self::times::Durations;
