//! A large array of zeros that takes memory only where it is written.

use std::num::NonZeroUsize;
use std::ops::Deref;
use std::ptr::NonNull;
use std::slice;
use std::sync::atomic::AtomicU64;

use nix::sys::mman::{MapFlags, MmapAdvise, ProtFlags, madvise, mmap_anonymous, munmap};

pub(crate) struct Words {
    first: NonNull<AtomicU64>,
    length: usize,
}

// SAFETY: it owns its memory, and gives access to it only as atomics.
unsafe impl Send for Words {}
// SAFETY: as above.
unsafe impl Sync for Words {}

impl Words {
    /// `length` zeros, or no words at all if the kernel refuses the address space.
    pub fn reserve(length: usize) -> Self {
        let map = |bytes| {
            let writable = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
            // SAFETY: the kernel chooses the address, so nothing is replaced.
            unsafe { mmap_anonymous(None, bytes, writable, MapFlags::MAP_PRIVATE | MapFlags::MAP_NORESERVE) }
                .ok()
        };
        let words = match NonZeroUsize::new(length * size_of::<u64>()).and_then(map) {
            Some(first) => Self { first: first.cast(), length },
            None => Self { first: NonNull::dangling(), length: 0 },
        };
        // With huge pages, the first write to a word would take two megabytes.
        words.advise(MmapAdvise::MADV_NOHUGEPAGE);
        words
    }

    /// Makes every word 0, and gives the memory back.
    pub fn clear(&self) {
        // The kernel refuses this advice if the program has locked its memory.
        if !self.advise(MmapAdvise::MADV_DONTNEED) {
            self.iter().for_each(|word| word.store(0, std::sync::atomic::Ordering::Relaxed));
        }
    }

    fn advise(&self, advice: MmapAdvise) -> bool {
        // SAFETY: the pages are ours, and at most the advice zeroes them, as atomic stores might.
        self.length > 0 && unsafe { madvise(self.first.cast(), size_of_val(&**self), advice) }.is_ok()
    }
}

impl Deref for Words {
    type Target = [AtomicU64];

    #[inline(always)]
    fn deref(&self) -> &[AtomicU64] {
        // SAFETY: the words are mapped until the drop, and start as zeros.
        unsafe { slice::from_raw_parts(self.first.as_ptr(), self.length) }
    }
}

impl Drop for Words {
    fn drop(&mut self) {
        if self.length > 0 {
            // SAFETY: the pages are ours, and nothing refers to them any more.
            let _ = unsafe { munmap(self.first.cast(), self.length * size_of::<u64>()) };
        }
    }
}
