//! The counters' registers: where they are, what a plan puts in them, and how they are written.

mod bank;
mod image;
mod layout;

pub(crate) use bank::{Bank, Difference};
pub(crate) use image::Image;
pub(crate) use layout::{Layout, Msr, Register};
