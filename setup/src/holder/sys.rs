//! What a holder cannot do in safe Rust.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::fs::File;
use std::io;
use std::num::NonZeroUsize;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use nix::errno::Errno;
use nix::libc;
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use nix::unistd::gettid;
use rawpmc_model::record::{GENERATION_STEP, HOLDER_DIED};

const WORD: NonZeroUsize = NonZeroUsize::new(size_of::<u64>()).unwrap();

/// The first word of a file, mapped for writing. A `pwrite` may copy byte by byte, and a reader that has mapped
/// the file could then see a mix of two values.
pub(crate) struct MappedWord(NonNull<c_void>);

impl MappedWord {
    /// Lengthens `file` if it holds less than a word.
    pub(crate) fn of(file: &File) -> io::Result<Self> {
        if file.metadata()?.len() < WORD.get() as u64 {
            file.set_len(WORD.get() as u64)?;
        }
        let protection = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: the kernel chooses the address, so the mapping replaces nothing.
        Ok(Self(unsafe { mmap(None, WORD, protection, MapFlags::MAP_SHARED, file, 0) }?))
    }

    pub(crate) fn get(&self) -> &AtomicU64 {
        // SAFETY: the page is aligned, writable and backed by the file, which only root can shorten.
        unsafe { self.0.cast().as_ref() }
    }
}

impl Drop for MappedWord {
    fn drop(&mut self) {
        // SAFETY: the page is ours, and no reference to it outlives `self`.
        let _ = unsafe { munmap(self.0, WORD.get()) };
    }
}

/// Linux's `struct robust_list_head`.
#[repr(C)]
struct RobustList {
    first: *const Self,
    /// From an entry to its futex.
    futex_offset: usize,
    /// One more entry, outside the list.
    pending: *const Self,
}

/// A CPU's generation, whose upper half is a robust futex that this thread owns. However the thread
/// dies, the kernel changes the generation before it closes the thread's perf events. Readers compare
/// the generation at each reading anyway, so they notice at no cost.
pub(super) struct OwnedGeneration {
    word: MappedWord,
    generation: u64,
    _list: Box<RobustList>,
}

impl OwnedGeneration {
    /// The thread must use no robust mutex, since this replaces their list.
    pub(super) fn take(file: &File) -> io::Result<Self> {
        let word = MappedWord::of(file)?;
        let mut list = Box::new(RobustList { first: ptr::null(), futex_offset: 0, pending: ptr::null() });
        let head = &raw const *list;
        let futex_offset = (word.0.addr().get() + size_of::<u32>()).wrapping_sub(head.addr());
        *list = RobustList { first: head, futex_offset, pending: head };
        let generation = u64::from(gettid().as_raw().cast_unsigned()) * GENERATION_STEP;
        let owned = Self { word, generation, _list: list };
        set_robust_list(head)?;
        owned.word.get().store(generation, SeqCst);
        Ok(owned)
    }

    /// Whether no `setup` or `reset` has moved the generation on.
    pub(super) fn is_current(&self) -> bool {
        self.word.get().load(SeqCst) == self.generation
    }
}

impl Drop for OwnedGeneration {
    fn drop(&mut self) {
        let _ = self.word.get().compare_exchange(self.generation, HOLDER_DIED, SeqCst, SeqCst);
        let _ = set_robust_list(ptr::null());
    }
}

fn set_robust_list(head: *const RobustList) -> nix::Result<()> {
    // SAFETY: the kernel reads the list only when the thread dies, and it is withdrawn before it is freed.
    Errno::result(unsafe { libc::syscall(libc::SYS_set_robust_list, head, size_of::<RobustList>()) })
        .map(drop)
}

/// Closes what the process inherited, apart from its standard streams. It must have opened nothing yet.
pub(super) fn close_inherited_descriptors() {
    // SAFETY: nothing in this process owns a descriptor above 2 yet.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
}
