//! A safe handle on the routines: it owns their memory and calls them.

use std::arch::asm;
use std::ffi::c_void;
use std::fs::File;
use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use super::event_pages::EventPages;
use super::pages::Pages;
pub(crate) use super::routines::Reading;
use super::routines::{self, Family, Half, PAGE, Routine};
use super::rseq;
use crate::record::MOST_COUNTERS;
use crate::switch_log::{HEAD, SwitchLog};

/// Readings that take a system call, and so are made outside the counters' bracket.
pub(crate) trait Outside {
    /// Just before the routine at the start.
    fn before(&mut self);
    /// Just after the routine at the end.
    fn after(&mut self);
}

/// Which routines a reader runs, and the pages that they need.
pub(crate) struct Program {
    pages: Pages,
    start: Routine,
    end: Routine,
    counters: usize,
    selectors: [u32; MOST_COUNTERS],
    borrowed: Borrowed,
}

/// Pages that the routines read, and that others use too.
enum Borrowed {
    Nothing,
    Log(Arc<SwitchLog>),
    Events(Arc<EventPages>),
}

impl Program {
    /// Reads the TSC only.
    pub fn clock() -> nix::Result<Self> {
        Ok(Self::new(Pages::new(0)?, 0, routines::clock(), routines::clock()))
    }

    /// Reads `selectors` while `rdtscp`'s ECX plus the word in `generation` equals `key`. The caller
    /// has seen that `rdpmc` takes them on that CPU, and that the file holds a word. The token is the
    /// position of `log`.
    pub fn raw(
        selectors: &[u32],
        generation: &File,
        key: u64,
        log: Option<Arc<SwitchLog>>,
    ) -> nix::Result<Self> {
        let routine = |family| routines::reading(family, selectors.len());
        let pages = Pages::of(generation, 1)?;
        let mut program =
            Self::new(pages, selectors.len(), routine(Family::RawStart), routine(Family::RawEnd));
        program.selectors[..selectors.len()].copy_from_slice(selectors);
        program.pages.set_key(key);
        program.borrowed = log.map_or(Borrowed::Nothing, Borrowed::Log);
        Ok(program)
    }

    /// Reads perf events of this thread through their pages.
    pub fn perf(events: Arc<EventPages>) -> nix::Result<Self> {
        let program = Self::new(Pages::new(0)?, events.events, events.routine, events.routine);
        Ok(Self { borrowed: Borrowed::Events(events), ..program })
    }

    fn new(pages: Pages, counters: usize, start: Routine, end: Routine) -> Self {
        Self { pages, start, end, counters, selectors: [0; MOST_COUNTERS], borrowed: Borrowed::Nothing }
    }
}

#[repr(C)]
struct Block<O> {
    start: Half,
    end: Half,
    outside: O,
}

/// Takes readings at both ends of a region. Its pointers tie it to the thread that made it.
pub(crate) struct Reader<O> {
    // Two pointers, so that each call site needs exactly one instruction to load its own.
    start: NonNull<Half>,
    end: NonNull<Half>,
    pages: Pages,
    _borrowed: Borrowed,
    _owns: PhantomData<O>,
}

impl<O: Outside> Reader<O> {
    /// `outside` is called only if `wrapped`.
    pub fn new(program: Program, outside: O, wrapped: bool) -> Self {
        const { assert!(size_of::<Block<O>>() <= PAGE) };
        static NO_WITNESS: u32 = 0;
        let (witness, event_pages) = match &program.borrowed {
            Borrowed::Nothing => (&raw const NO_WITNESS, ptr::null()),
            Borrowed::Log(log) => (log.0.shared_page(0).wrapping_add(HEAD).cast(), ptr::null()),
            Borrowed::Events(events) => (&raw const NO_WITNESS, events.pages.shared_page(0)),
        };
        let half = |routine, wrapper: Routine| Half {
            entry: if wrapped { wrapper } else { routine },
            routine,
            rseq_pointer: rseq::pointer(),
            witness,
            pages: event_pages,
            selectors: program.selectors,
            reading: Reading::default(),
            aborted_at: 0,
            aborts: 0,
            counters: program.counters,
        };
        let (start, end) = (half(program.start, wrapped_start::<O>), half(program.end, wrapped_end::<O>));
        let block = program.pages.base().cast::<Block<O>>();
        // SAFETY: the first page is ours, aligned, and large enough.
        let (start, end) = unsafe {
            block.write(Block { start, end, outside });
            (NonNull::new_unchecked(&raw mut (*block).start), NonNull::new_unchecked(&raw mut (*block).end))
        };
        Self { start, end, pages: program.pages, _borrowed: program.borrowed, _owns: PhantomData }
    }
}

// One block of assembly, so that the compiler can put nothing of its own between loading the
// pointer and the reads. It may touch any memory, so no load or store is moved across it.
macro_rules! enter {
    ($half:expr) => {
        // SAFETY: the half begins with its entry, a C function that takes the half, and `&mut self`
        // shows that no reference into the block is alive.
        unsafe { asm!("call qword ptr [rdi]", in("rdi") $half, clobber_abi("sysv64")) }
    };
}

/// Keeps the compiler from moving what follows out of both arms of an `if`, to before the test, which
/// would then be counted. It is no instruction, but it might jump, for all the compiler knows.
#[inline(always)]
pub(crate) fn stay_in_this_branch() {
    // SAFETY: it is empty.
    unsafe { asm!("/* {} */", label {}, options(nostack, preserves_flags)) }
}

/// One end of a reader, for code that must read the counters without a way to the reader itself.
#[cfg(feature = "regions")]
#[derive(Clone, Copy)]
pub(crate) struct Door(NonNull<Half>);

#[cfg(feature = "regions")]
impl Door {
    /// Passing it does nothing.
    pub const NOWHERE: Self = {
        extern "sysv64" fn nothing(_: *mut Half) {}
        static ENTRY: Routine = nothing;
        Self(NonNull::from_ref(&ENTRY).cast())
    };

    /// As [`Reader::start`] or [`Reader::end`].
    ///
    /// # Safety
    ///
    /// The reader must be alive, and not borrowed.
    #[inline(always)]
    pub unsafe fn pass(self) {
        enter!(self.0.as_ptr());
    }
}

impl<O> Reader<O> {
    /// The start and the end.
    #[cfg(feature = "regions")]
    #[inline(always)]
    pub fn doors(&self) -> (Door, Door) {
        (Door(self.start), Door(self.end))
    }

    #[inline(always)]
    pub fn start(&mut self) {
        stay_in_this_branch();
        enter!(self.start.as_ptr());
    }

    #[inline(always)]
    pub fn end(&mut self) {
        enter!(self.end.as_ptr());
    }

    /// The arguments of the two entries, for a caller that is not Rust.
    pub fn halves(&self) -> [*mut c_void; 2] {
        [self.start.as_ptr().cast(), self.end.as_ptr().cast()]
    }

    /// The readings at the start and at the end.
    #[inline]
    pub fn readings(&self) -> (&Reading, &Reading) {
        (&self.block().start.reading, &self.block().end.reading)
    }

    #[inline]
    pub fn outside(&self) -> &O {
        &self.block().outside
    }

    pub fn outside_mut(&mut self) -> &mut O {
        // SAFETY: as in `block`, and the borrow is exclusive.
        unsafe { &mut self.start.cast::<Block<O>>().as_mut().outside }
    }

    /// Discards the last region.
    pub fn forget(&mut self) {
        // SAFETY: as in `block`, and the borrow is exclusive.
        unsafe { self.start.as_mut().reading.tsc = 0 };
    }

    /// Whether this is a copy in a forked child.
    #[inline]
    pub fn is_orphaned(&self) -> bool {
        self.pages.is_orphaned()
    }

    #[inline]
    fn block(&self) -> &Block<O> {
        // SAFETY: `new` wrote the block, and only calls that take `&mut self` change it.
        unsafe { self.start.cast().as_ref() }
    }
}

impl<O> Drop for Reader<O> {
    fn drop(&mut self) {
        rseq::clear();
        // SAFETY: the value is initialised, and its page is unmapped right after.
        unsafe { ptr::drop_in_place(self.outside_mut()) };
    }
}

unsafe extern "sysv64" fn wrapped_start<O: Outside>(half: *mut Half) {
    // SAFETY: only `Reader::start` calls this, with the first field of its block.
    unsafe {
        (*half.cast::<Block<O>>()).outside.before();
        ((*half).routine)(half);
    }
}

unsafe extern "sysv64" fn wrapped_end<O: Outside>(half: *mut Half) {
    // SAFETY: only `Reader::end` calls this, with the second field of its block.
    unsafe {
        ((*half).routine)(half);
        (*half.sub(1).cast::<Block<O>>()).outside.after();
    }
}
