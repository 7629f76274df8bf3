//! Alder Lake's two integrated memory controllers, whose registers are mapped into memory.
//!
//! Each has free-running counters and programmable ones, which see the same traffic.

use super::counter::Counter;
use super::dram::{Direction, Occurred, CHANNELS};

/// The physical address of the registers. The host bridge must give it to the driver.
pub const MCHBAR: u64 = 0xfedc_0000;
/// The size of the window at [`MCHBAR`].
pub const MCHBAR_BYTES: u64 = CHANNELS as u64 * CONTROLLER_BYTES;
const CONTROLLER_BYTES: u64 = 0x1_0000;

const DATA_TOTAL: u64 = 0xd840;
const DATA_READ: u64 = 0xd858;
const DATA_WRITE: u64 = 0xd8a0;
const BOX_CONTROL: u64 = 0xd9c4;
const FIRST_CONTROL: u64 = 0xd9d0;
const FIRST_COUNT: u64 = 0xd9e8;
const COUNTERS: usize = 5;
const FREEZE: u64 = 1;

#[derive(Debug, Default)]
pub(super) struct Imc([Controller; CHANNELS]);

#[derive(Debug, Default)]
struct Controller {
    is_frozen: bool,
    counters: [Counter; COUNTERS],
}

impl Imc {
    pub fn read(&self, offset: u64, events: Occurred) -> u64 {
        let (channel, register) = locate(offset);
        let controller = &self.0[channel];
        match register {
            DATA_TOTAL => events.all_lines(channel),
            DATA_READ => events.lines(channel, Direction::Read),
            DATA_WRITE => events.lines(channel, Direction::Write),
            _ => index_of(register, FIRST_COUNT, 8).map_or(0, |index| {
                controller.counters[index].count(total(channel, controller.is_frozen, events))
            }),
        }
    }

    pub fn write(&mut self, offset: u64, value: u64, events: Occurred) {
        let (channel, register) = locate(offset);
        let controller = &mut self.0[channel];
        let before = total(channel, controller.is_frozen, events);
        if let Some(index) = index_of(register, FIRST_CONTROL, 4) {
            controller.counters[index].set_control(value, before);
        } else if register == BOX_CONTROL {
            controller.is_frozen = value & FREEZE != 0;
            let after = total(channel, controller.is_frozen, events);
            for counter in &mut controller.counters {
                counter.set_count(counter.count(before), after);
            }
        }
    }
}

/// The controller that an offset belongs to, and its register there.
fn locate(offset: u64) -> (usize, u64) {
    (
        (offset / CONTROLLER_BYTES) as usize,
        offset % CONTROLLER_BYTES,
    )
}

fn index_of(register: u64, first: u64, stride: u64) -> Option<usize> {
    (0..COUNTERS).find(|&index| first + stride * index as u64 == register)
}

/// A control has no enable bit: the driver stops a counter by writing 0.
fn total(channel: usize, is_frozen: bool, events: Occurred<'_>) -> impl Fn(u64) -> u64 + Copy + '_ {
    move |control| match control & 0xff {
        _ if is_frozen || control == 0 => 0,
        0x22 => events.lines(channel, Direction::Read),
        0x23 => events.lines(channel, Direction::Write),
        _ => events.other(channel, control),
    }
}
