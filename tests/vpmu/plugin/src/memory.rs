//! What the plugin does for the memory controllers: their registers, and the traffic of programs.

use std::ffi::{c_uint, c_void};

use vpmu_model::{Direction, MCHBAR, MCHBAR_BYTES};

use crate::machine::Machine;
use crate::qemu::api::ExecutionCallback;
use crate::qemu::{guest_time, mmio};

const XMM_BYTES: u64 = 16;

/// # Safety
///
/// As for [`mmio::map`].
pub unsafe fn map_controllers() {
    mmio::map(MCHBAR, MCHBAR_BYTES, read, write);
}

extern "C" fn read(_: *mut c_void, offset: u64, _: c_uint) -> u64 {
    Machine::get().uncore.read_mchbar(offset, guest_time())
}

extern "C" fn write(_: *mut c_void, offset: u64, value: u64, _: c_uint) {
    Machine::get()
        .uncore
        .write_mchbar(offset, value, guest_time());
}

/// The callback for each execution of a non-temporal move.
pub fn on_move(direction: Direction) -> ExecutionCallback {
    match direction {
        Direction::Read => on_load,
        Direction::Write => on_store,
    }
}

extern "C" fn on_load(index: c_uint, _: *mut c_void) {
    stream(index, Direction::Read);
}

extern "C" fn on_store(index: c_uint, _: *mut c_void) {
    stream(index, Direction::Write);
}

fn stream(index: c_uint, direction: Direction) {
    let machine = Machine::get();
    machine
        .uncore
        .stream(machine.place(index as usize), direction, XMM_BYTES);
}
