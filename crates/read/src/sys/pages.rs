//! A reader's memory, laid out as [`layout`](super::layout) describes.

use std::ffi::c_void;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::ptr::{self, NonNull};

use super::files::Errno;
use super::layout::{KEY, PAGE, SHARED};
use super::wipe::{self, wipe_on_fork};

/// Two private pages, then room for pages of files.
///
/// A mapping keeps its file open, with its perf event or its lock, and takes none of the program's
/// descriptors.
pub struct Pages {
    base: NonNull<c_void>,
    shared: usize,
    wipe: Option<&'static wipe::Entry>,
}

// SAFETY: it owns its memory, and a shared reference gives only volatile reads.
unsafe impl Send for Pages {}
// SAFETY: as above.
unsafe impl Sync for Pages {}

impl Pages {
    /// The size of one page.
    pub const BYTES: usize = PAGE;

    /// Room for `shared` shared pages, which read as zeros until they are mapped.
    #[inline(never)]
    pub(super) fn new(shared: usize) -> Result<Self, Errno> {
        let (writable, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let base =
            mapped(unsafe { libc::mmap(ptr::null_mut(), SHARED + shared * PAGE, writable, flags, -1, 0) })?;
        // SAFETY: the page is ours and holds only the key, and `drop` ends the wiping first.
        let wipe = unsafe { wipe_on_fork(base.byte_add(KEY)) };
        let mut pages = Self { base, shared, wipe };
        pages.set_key(1);
        Ok(pages)
    }

    /// The first `count` pages of `file`.
    #[inline(never)]
    pub fn of(file: &File, count: usize) -> Result<Self, Errno> {
        let mut pages = Self::new(count)?;
        pages.map_many(0, count, file).map(|()| pages)
    }

    /// Maps the first page of `file`, read-only, as shared page `index`.
    pub(super) fn map(&mut self, index: usize, file: &File) -> Result<(), Errno> {
        self.map_many(index, 1, file)
    }

    /// Maps the first `count` pages of `file` likewise.
    #[inline(never)]
    pub(super) fn map_many(&mut self, first: usize, count: usize, file: &File) -> Result<(), Errno> {
        assert!(first + count <= self.shared);
        let address = self.shared_page(first).cast_mut().cast();
        // The pages are not populated. Opening touches those that a region reads, and most of a log never is read.
        let flags = libc::MAP_SHARED | libc::MAP_FIXED;
        // SAFETY: it replaces some of our own pages, to which there is no reference.
        mapped(unsafe { libc::mmap(address, count * PAGE, libc::PROT_READ, flags, file.as_raw_fd(), 0) })
            .map(drop)
    }

    /// Keeps the shared pages from `first` on out of forked children, as the kernel does for perf's.
    pub(crate) fn keep_from_children(&self, first: usize) {
        let address = self.shared_page(first).cast_mut().cast();
        // SAFETY: a child sees from the key that it is one, and then does not touch these pages.
        unsafe { libc::madvise(address, (self.shared - first) * PAGE, libc::MADV_DONTFORK) };
    }

    pub(super) fn base(&self) -> *mut u8 {
        self.base.as_ptr().cast()
    }

    pub(super) fn shared_page(&self, index: usize) -> *const u8 {
        assert!(index < self.shared);
        self.base().wrapping_add(SHARED + index * PAGE)
    }

    /// The aligned word at `offset` from the first shared page. All are 0 in a forked child.
    #[inline(never)]
    pub fn word(&self, offset: usize) -> u64 {
        assert!(offset.is_multiple_of(size_of::<u64>()) && offset < self.shared * PAGE);
        if self.is_orphaned() {
            return 0;
        }
        // SAFETY: the word is aligned and mapped in this process. The kernel may change it at any time.
        unsafe { self.base().add(SHARED + offset).cast::<u64>().read_volatile() }
    }

    /// Whether this is a copy in a forked child.
    #[inline]
    pub fn is_orphaned(&self) -> bool {
        // SAFETY: the page is ours. The read is volatile because `fork` changes it.
        unsafe { self.base().add(KEY).cast::<u64>().read_volatile() == 0 }
    }

    /// Sets what `raw`'s check must find, which is never 0.
    pub(super) fn set_key(&mut self, key: u64) {
        // SAFETY: the page is ours and writable.
        unsafe { self.base().add(KEY).cast::<u64>().write_volatile(key) }
    }
}

fn mapped(address: *mut c_void) -> Result<NonNull<c_void>, Errno> {
    NonNull::new(address).filter(|_| address != libc::MAP_FAILED).ok_or_else(Errno::last)
}

impl Drop for Pages {
    #[inline(never)]
    fn drop(&mut self) {
        // A forked child does not inherit perf's pages, and may have mapped something else there.
        let shared = if self.is_orphaned() { 0 } else { self.shared };
        self.wipe.into_iter().for_each(wipe::Entry::release);
        // SAFETY: the pages are ours, and nothing refers to them any more.
        unsafe { libc::munmap(self.base.as_ptr(), SHARED + shared * PAGE) };
    }
}
