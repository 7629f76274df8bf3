//! A reader's memory, laid out as [`routines`](super::routines) describes.

use std::ffi::c_void;
use std::fs::File;
use std::mem::offset_of;
use std::num::NonZeroUsize;
use std::ptr::NonNull;

use nix::errno::Errno;
use nix::sys::mman::{MapFlags, MmapAdvise, ProtFlags, madvise, mmap, mmap_anonymous, munmap};
use perf_event_open_sys::bindings::perf_event_mmap_page;

use super::routines::{KEY, PAGE, SHARED};

/// Two private pages, then room for shared ones.
pub(super) struct Pages {
    base: NonNull<c_void>,
    shared: usize,
}

impl Pages {
    /// Room for `shared` shared pages, which read as zeros until they are mapped.
    pub fn new(shared: usize) -> nix::Result<Self> {
        let length = NonZeroUsize::new(SHARED + shared * PAGE).ok_or(Errno::EINVAL)?;
        let writable = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let base = unsafe { mmap_anonymous(None, length, writable, MapFlags::MAP_PRIVATE) }?;
        let mut pages = Self { base, shared };
        pages.set_key(1);
        // SAFETY: the page is ours, and holds only the key.
        unsafe { madvise(base.byte_add(KEY), PAGE, MmapAdvise::MADV_WIPEONFORK) }?;
        Ok(pages)
    }

    /// Maps the first page of `file`, read-only, as shared page `index`.
    pub fn map(&mut self, index: usize, file: &File) -> nix::Result<()> {
        let length = NonZeroUsize::new(PAGE).ok_or(Errno::EINVAL)?;
        let address = NonZeroUsize::new(self.shared_page(index).addr());
        // Populated, so that no region pays for the first fault.
        let flags = MapFlags::MAP_SHARED | MapFlags::MAP_FIXED | MapFlags::MAP_POPULATE;
        // SAFETY: it replaces one of our own pages, to which there is no reference.
        unsafe { mmap(address, length, ProtFlags::PROT_READ, flags, file, 0) }.map(drop)
    }

    pub fn base(&self) -> *mut u8 {
        self.base.as_ptr().cast()
    }

    pub fn shared_page(&self, index: usize) -> *const u8 {
        assert!(index < self.shared);
        self.base().wrapping_add(SHARED + index * PAGE)
    }

    /// The counters' width, if shared page `index` is a perf event's that `rdpmc` may read.
    pub fn rdpmc_width(&self, index: usize) -> Option<u32> {
        const CAP_USER_RDPMC: u64 = 1 << 2;
        let page = self.shared_page(index);
        // SAFETY: both fields are aligned and inside the page, which stays mapped in this process.
        let (capabilities, width) = unsafe {
            (
                page.add(offset_of!(perf_event_mmap_page, __bindgen_anon_1)).cast::<u64>().read_volatile(),
                page.add(offset_of!(perf_event_mmap_page, pmc_width)).cast::<u16>().read_volatile(),
            )
        };
        (capabilities & CAP_USER_RDPMC != 0 && (1..=64).contains(&width)).then_some(width.into())
    }

    /// What `raw`'s check must find. Never 0, except in a forked child.
    #[inline]
    pub fn key(&self) -> u64 {
        // SAFETY: the page is ours. The read is volatile because `fork` changes it.
        unsafe { self.base().add(KEY).cast::<u64>().read_volatile() }
    }

    pub fn set_key(&mut self, key: u64) {
        // SAFETY: the page is ours and writable.
        unsafe { self.base().add(KEY).cast::<u64>().write_volatile(key) }
    }
}

impl Drop for Pages {
    #[inline(never)]
    fn drop(&mut self) {
        // A forked child does not inherit perf's pages, and may have mapped something else there.
        let shared = if self.key() == 0 { 0 } else { self.shared };
        // SAFETY: the pages are ours, and nothing refers to them any more.
        let _ = unsafe { munmap(self.base, SHARED + shared * PAGE) };
    }
}
