//! A safe handle on the routines: it owns their memory and calls them.

use std::arch::asm;
use std::ffi::c_void;
use std::fs::File;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use super::files::Errno;
use super::layout::{LOG_PAGES, MOST_COUNTERS, PAGE, raw_page};
use super::pages::Pages;
use super::perf_pages::PerfPages;
use super::routines::{self, Reading, Routine, RoutineState};
use super::{rseq, valgrind};

/// Readings that take a system call. They are made outside the routines, so that no counter counts them.
pub trait SyscallReadings {
    /// Takes them just before the routine at the start.
    fn before(&mut self);
    /// Takes them just after the routine at the end.
    fn after(&mut self);
}

/// Which routines a reader runs, and the pages that they need.
pub struct Routines {
    pub(crate) pages: Arc<Pages>,
    start: Routine,
    end: Routine,
    counters: usize,
    selectors: [u32; MOST_COUNTERS],
    perf_pages: Option<Arc<PerfPages>>,
}

impl Routines {
    /// Reads the TSC only.
    pub fn clock() -> Result<Self, Errno> {
        Ok(Self::new(Pages::new(0)?, 0, [routines::clock; 2]))
    }

    /// Reads nothing, and toggles Callgrind's collection at both ends. Each region takes one tick.
    pub fn toggling() -> Result<Self, Errno> {
        Ok(Self::new(Pages::new(0)?, 0, [valgrind::toggling::<1>, valgrind::toggling::<2>]))
    }

    /// Reads the counters `selectors` of a set-up CPU. Each reading first checks that the CPU's number from
    /// `rdtscp`, plus the word in the file `generation`, equals `key`. The caller must have checked that the
    /// file holds a word, and that `rdpmc` is allowed while the files are mapped. `from_holder` has the event
    /// that allows it, and the one that logs context switches.
    pub(crate) fn raw(
        selectors: &[u32],
        key: u64,
        generation: &File,
        readers_lock: &File,
        from_holder: Option<&[File; 2]>,
    ) -> Result<Self, Errno> {
        let mut pages = Pages::new(raw_page::LOG + LOG_PAGES)?;
        pages.map(raw_page::GENERATION, generation)?;
        pages.map(raw_page::READERS_LOCK, readers_lock)?;
        if let Some([rdpmc_event, log]) = from_holder {
            pages.map(raw_page::RDPMC_EVENT, rdpmc_event)?;
            pages.map_many(raw_page::LOG, LOG_PAGES, log)?;
        }
        // A forked child keeps the generation's page, since its routines read that before they refuse.
        pages.keep_from_children(raw_page::GENERATION + 1);
        pages.set_key(key);
        let mut raw = Self::new(pages, selectors.len(), routines::raw(selectors.len()));
        raw.selectors[..selectors.len()].copy_from_slice(selectors);
        Ok(raw)
    }

    /// Reads perf events of this thread through their pages.
    pub fn perf(events: Arc<PerfPages>) -> Result<Self, Errno> {
        let perf = Self::new(Pages::new(0)?, events.events, [events.routine; 2]);
        Ok(Self { perf_pages: Some(events), ..perf })
    }

    fn new(pages: Pages, counters: usize, [start, end]: [Routine; 2]) -> Self {
        Self { pages: Arc::new(pages), start, end, counters, selectors: [0; MOST_COUNTERS], perf_pages: None }
    }
}

#[repr(C)]
struct Block<S> {
    start: RoutineState,
    end: RoutineState,
    syscall_readings: NonNull<S>,
}

/// Takes readings at both ends of a region. Its pointers tie it to the thread that made it.
pub struct Reader<S> {
    // Two pointers, so that each call site needs exactly one instruction to load its own.
    start: NonNull<RoutineState>,
    end: NonNull<RoutineState>,
    pages: Arc<Pages>,
    _perf_pages: Option<Arc<PerfPages>>,
    /// A `Box`, whose address the block has too. It is not in the pages, because a leak checker does not
    /// search those, and would report all the memory that it owns.
    syscall_readings: NonNull<S>,
}

impl<S: SyscallReadings> Reader<S> {
    /// `syscall_readings` are taken only if `wrapped`, so that a region without them pays nothing.
    pub fn new(routines: Routines, syscall_readings: S, wrapped: bool) -> Self {
        const { assert!(size_of::<Block<S>>() <= PAGE) };
        let perf_pages = routines.perf_pages.as_ref().map_or(ptr::null(), |it| it.pages.shared_page(0));
        let state = |routine, wrapper: Routine| RoutineState {
            entry: if wrapped { wrapper } else { routine },
            routine,
            rseq_pointer: rseq::pointer(),
            perf_pages,
            selectors: routines.selectors,
            reading: Reading::default(),
            aborted_at: 0,
            aborts: 0,
            counters: routines.counters,
        };
        let (start, end) = (state(routines.start, wrapped_start::<S>), state(routines.end, wrapped_end::<S>));
        let syscall_readings = NonNull::from(Box::leak(Box::new(syscall_readings)));
        let block = routines.pages.base().cast::<Block<S>>();
        // SAFETY: the first page is ours, aligned, and large enough.
        let (start, end) = unsafe {
            block.write(Block { start, end, syscall_readings });
            (NonNull::new_unchecked(&raw mut (*block).start), NonNull::new_unchecked(&raw mut (*block).end))
        };
        Self { start, end, pages: routines.pages, _perf_pages: routines.perf_pages, syscall_readings }
    }
}

// One block of assembly, so that the compiler can put nothing of its own between loading the
// pointer and the reads. It may touch any memory, so no load or store is moved across it.
macro_rules! enter {
    ($state:expr) => {
        // SAFETY: the state begins with its entry, a C function that takes the state, and no
        // reference into the block is alive: the caller has `&mut Reader`, or has promised so.
        unsafe { asm!("call qword ptr [rdi]", in("rdi") $state, clobber_abi("sysv64")) }
    };
}

/// Keeps the compiler from moving what follows out of both arms of an `if`, to before the test, which
/// would then be counted. It is no instruction, but it might jump, for all the compiler knows.
#[inline(always)]
pub fn stay_in_this_branch() {
    // SAFETY: it is empty.
    unsafe { asm!("/* {} */", label {}, options(nostack, preserves_flags)) }
}

/// The start or the end of a [`Reader`], for code that must take a reading and cannot reach the reader.
#[derive(Clone, Copy)]
pub struct ReadFn(NonNull<RoutineState>);

impl ReadFn {
    /// Stands in where no region is open. Calling it reads no counter.
    pub const NOOP: Self = {
        extern "sysv64" fn nothing(_: *mut RoutineState) {}
        static ENTRY: Routine = nothing;
        Self(NonNull::from_ref(&ENTRY).cast())
    };

    /// As [`Reader::start`] or [`Reader::end`].
    ///
    /// # Safety
    ///
    /// The reader must be alive, and not borrowed.
    #[inline(always)]
    pub unsafe fn call(self) {
        enter!(self.0.as_ptr());
    }
}

impl<S> Reader<S> {
    /// Gives the functions that take the readings at the start and at the end.
    #[inline(always)]
    pub fn read_fns(&self) -> (ReadFn, ReadFn) {
        (ReadFn(self.start), ReadFn(self.end))
    }

    /// Takes the readings at the start of a region.
    #[inline(always)]
    pub fn start(&mut self) {
        stay_in_this_branch();
        enter!(self.start.as_ptr());
    }

    /// Takes the readings at the end.
    #[inline(always)]
    pub fn end(&mut self) {
        enter!(self.end.as_ptr());
    }

    /// For a caller that is not Rust: the start and the end, each a pointer to a C function that takes
    /// that same pointer. Only this thread may call them.
    pub fn entries(&self) -> [*mut c_void; 2] {
        [self.start.as_ptr().cast(), self.end.as_ptr().cast()]
    }

    /// The readings at the start and at the end.
    #[inline]
    pub fn readings(&self) -> (&Reading, &Reading) {
        (&self.block().start.reading, &self.block().end.reading)
    }

    /// What was read by system call.
    #[inline]
    pub fn syscall_readings(&self) -> &S {
        // SAFETY: the reader owns the value, and only calls that take `&mut self` change it.
        unsafe { self.syscall_readings.as_ref() }
    }

    /// Gives the readings by system call, to change them.
    pub fn syscall_readings_mut(&mut self) -> &mut S {
        // SAFETY: the reader owns the value, and the borrow is exclusive.
        unsafe { self.syscall_readings.as_mut() }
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
    fn block(&self) -> &Block<S> {
        // SAFETY: `new` wrote the block, and only calls that take `&mut self` change it.
        unsafe { self.start.cast().as_ref() }
    }
}

impl<S> Drop for Reader<S> {
    fn drop(&mut self) {
        rseq::clear();
        // SAFETY: `new` took the pointer from a box, and the block's copy is unmapped right after.
        drop(unsafe { Box::from_raw(self.syscall_readings.as_ptr()) });
    }
}

unsafe extern "sysv64" fn wrapped_start<S: SyscallReadings>(state: *mut RoutineState) {
    // SAFETY: this is the entry of the first field of a block only, and is called with that field.
    unsafe {
        (*state.cast::<Block<S>>()).syscall_readings.as_mut().before();
        ((*state).routine)(state);
    }
}

unsafe extern "sysv64" fn wrapped_end<S: SyscallReadings>(state: *mut RoutineState) {
    // SAFETY: this is the entry of the second field of a block only, and is called with that field.
    unsafe {
        ((*state).routine)(state);
        (*state.sub(1).cast::<Block<S>>()).syscall_readings.as_mut().after();
    }
}
