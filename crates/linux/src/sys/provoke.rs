//! Work that is sure to cause the common events in user mode, on any processor.

use std::arch::x86_64::{_mm_clflush, _mm_mfence};
use std::hint::black_box;
use std::num::NonZeroUsize;

use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous, munmap};

const PAGE: usize = 4096;
/// To unmap more than 33 pages, Linux flushes the whole TLB, so that instruction fetches miss it too.
const LENGTH: NonZeroUsize = NonZeroUsize::new(64 * PAGE).unwrap();

/// Misses every cache and TLB, mispredicts branches, and does floating-point arithmetic.
pub fn provoke() -> nix::Result<()> {
    let (protection, flags) =
        (ProtFlags::PROT_READ | ProtFlags::PROT_WRITE, MapFlags::MAP_PRIVATE | MapFlags::MAP_POPULATE);
    // SAFETY: the kernel chooses the address, so nothing is replaced.
    let pages = unsafe { mmap_anonymous(None, LENGTH, protection, flags) }?;
    for page in 0..LENGTH.get() / PAGE {
        // SAFETY: the line lies within the new mapping, which nothing else refers to.
        unsafe {
            let line = pages.cast::<u8>().add(page * PAGE);
            // The first access to a page is the one that misses the TLB.
            line.write_volatile(if page % 2 == 0 { line.read_volatile() } else { 1 });
            _mm_clflush(line.as_ptr());
            _mm_mfence();
            line.read_volatile();
        }
    }
    // SAFETY: the pages are ours, and nothing refers to them any more.
    unsafe { munmap(pages, LENGTH.get()) }?;
    // SAFETY: a function's code is readable, and a flush changes no memory.
    unsafe {
        _mm_clflush(branch_at_random as *const u8);
        _mm_mfence();
    }
    branch_at_random();
    Ok(())
}

#[inline(never)]
fn branch_at_random() {
    let (mut state, mut sum) = (black_box(1_u32), 0.0_f64);
    for _ in 0..512 {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        if state >> 31 == 1 {
            sum = black_box(sum * 0.5 + 1.0);
        }
    }
}
