//! Registers that the guest reaches through physical addresses.

use std::ptr;

use super::api::{self, AccessSizes, MemoryRead, MemoryRegion, MemoryRegionOps, MemoryWrite};

/// Sends the guest's accesses to `bytes` at `address` to `read` and `write`, for good.
///
/// # Safety
///
/// Must be called on QEMU's main thread while it builds the machine, and no RAM may be there.
pub unsafe fn map(address: u64, bytes: u64, read: MemoryRead, write: MemoryWrite) {
    // QEMU would otherwise split a 64-bit read in two, between which a counter moves.
    let sizes = AccessSizes {
        least: 1,
        most: 8,
        allows_unaligned: false,
    };
    let operations = Box::leak(Box::new(MemoryRegionOps {
        read,
        write,
        with_attributes: [0; 2],
        endianness: 0,
        valid: sizes,
        accepts: 0,
        implemented: sizes,
    }));
    let region = Box::into_raw(Box::new(MemoryRegion([0; 64])));
    let none = ptr::null_mut();
    api::memory_region_init_io(region, none, operations, none, c"vpmu".as_ptr(), bytes);
    api::memory_region_add_subregion(api::get_system_memory(), address, region);
}
