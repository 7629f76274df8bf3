//! A word that reads as 0 in a forked child.

use std::ffi::c_void;
use std::iter;
use std::ptr::{self, NonNull};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};

use super::routines::PAGE;

/// While this lives, `fork` zeroes the first word of a page in the child.
pub(super) struct WipeOnFork(Option<&'static Entry>);

/// A list that only grows, so that the child can walk it without a lock.
struct Entry {
    word: AtomicPtr<u64>,
    next: OnceLock<Box<Entry>>,
}

static LIST: Entry = Entry::new();

impl Entry {
    const fn new() -> Self {
        Self { word: AtomicPtr::new(ptr::null_mut()), next: OnceLock::new() }
    }

    fn claim(&self, word: *mut u64) -> bool {
        self.word.compare_exchange(ptr::null_mut(), word, Ordering::AcqRel, Ordering::Relaxed).is_ok()
    }
}

impl WipeOnFork {
    /// The kernel does the wiping. Where it cannot (before Linux 4.14, or in gVisor), a `fork` handler does.
    ///
    /// # Safety
    ///
    /// `page` must be private and writable, hold nothing but the word, and outlive the result.
    pub unsafe fn new(page: NonNull<c_void>) -> Self {
        static HAS_HANDLER: AtomicBool = AtomicBool::new(false);
        // SAFETY: the caller allows the whole page to be zeroed.
        if unsafe { libc::madvise(page.as_ptr(), PAGE, libc::MADV_WIPEONFORK) } == 0 {
            return Self(None);
        }
        if !HAS_HANDLER.swap(true, Ordering::Relaxed) {
            // SAFETY: the handler only stores to memory, and the C library forgets it with our code.
            unsafe { libc::pthread_atfork(None, None, Some(wipe_all)) };
        }
        let mut entry = &LIST;
        while !entry.claim(page.as_ptr().cast()) {
            entry = entry.next.get_or_init(|| Box::new(Entry::new()));
        }
        Self(Some(entry))
    }
}

impl Drop for WipeOnFork {
    fn drop(&mut self) {
        if let Some(entry) = self.0 {
            entry.word.store(ptr::null_mut(), Ordering::Release);
        }
    }
}

extern "C" fn wipe_all() {
    for entry in iter::successors(Some(&LIST), |entry| entry.next.get().map(Box::as_ref)) {
        if let Some(word) = NonNull::new(entry.word.load(Ordering::Acquire)) {
            // SAFETY: a word leaves the list before its page is unmapped, and the child has one thread.
            unsafe { word.write_volatile(0) };
        }
    }
}
