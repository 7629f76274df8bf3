//! The counters' registers: where they are, what a plan puts in them, and how they are written.

mod bank;
mod image;
mod layout;

pub(crate) use bank::{Bank, Difference};
pub(crate) use image::Image;
pub(crate) use layout::{Control, Layout, Msr, Register};

/// The cure for a busy counter that lacks the interrupt bit, and so is not perf's.
pub(crate) const LEFT_RUNNING_CURE: &str = "stop LIKWID, PCM or the like; if it is the firmware's, switch its \
                                            processor monitoring off, or take the counters with `setup --force`";
