//! A word that reads as 0 in a forked child.

use std::ffi::c_void;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};

use super::layout::PAGE;

/// A word that the `fork` handler zeroes. Entries form a list that only grows, so that the child can walk
/// it without a lock.
pub(super) struct Entry {
    /// Null while the entry is free.
    word: AtomicPtr<u64>,
    next: Option<&'static Entry>,
}

static FIRST: AtomicPtr<Entry> = AtomicPtr::new(ptr::null_mut());

fn entries() -> impl Iterator<Item = &'static Entry> {
    // SAFETY: entries are never freed, and are complete before they are published.
    std::iter::successors(unsafe { FIRST.load(Ordering::Acquire).as_ref() }, |entry| entry.next)
}

/// Makes `fork` zero the first word of `page` in the child. The kernel does that where it can. Before
/// Linux 4.14 and in gVisor a `fork` handler does, and this gives the page's entry in its list.
///
/// # Safety
///
/// `page` must be private and writable, and hold nothing but the word. The entry must be
/// [released](Entry::release) before the page is unmapped.
#[inline(never)]
pub(super) unsafe fn wipe_on_fork(page: NonNull<c_void>) -> Option<&'static Entry> {
    static HAS_HANDLER: AtomicBool = AtomicBool::new(false);
    // SAFETY: the caller allows the whole page to be zeroed.
    if unsafe { libc::madvise(page.as_ptr(), PAGE, libc::MADV_WIPEONFORK) } == 0 {
        return None;
    }
    if !HAS_HANDLER.swap(true, Ordering::Relaxed) {
        // SAFETY: the handler only stores to memory, and the C library forgets it with our code.
        unsafe { libc::pthread_atfork(None, None, Some(wipe_all)) };
    }
    let word = page.as_ptr().cast();
    let claim = |entry: &&Entry| {
        entry.word.compare_exchange(ptr::null_mut(), word, Ordering::AcqRel, Ordering::Relaxed).is_ok()
    };
    entries().find(claim).or_else(|| {
        let entry = Box::leak(Box::new(Entry { word: AtomicPtr::new(word), next: None }));
        let _ = FIRST.fetch_update(Ordering::AcqRel, Ordering::Acquire, |first| {
            // SAFETY: as in `entries`.
            entry.next = unsafe { first.as_ref() };
            Some(ptr::from_mut(entry))
        });
        Some(entry)
    })
}

impl Entry {
    pub(super) fn release(&self) {
        self.word.store(ptr::null_mut(), Ordering::Release);
    }
}

extern "C" fn wipe_all() {
    for entry in entries() {
        if let Some(word) = NonNull::new(entry.word.load(Ordering::Acquire)) {
            // SAFETY: a word leaves the list before its page is unmapped, and the child has one thread.
            unsafe { word.write_volatile(0) };
        }
    }
}
