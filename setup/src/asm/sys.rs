//! Running a routine, and surviving it. Only a worker does this, and it has one thread.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::num::NonZeroUsize;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicPtr, AtomicU64};

use nix::errno::Errno;
use nix::libc;
use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous, mprotect, munmap};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

use super::routine::{ENTRY, Layout, POINTERS, Routine, Variable};

/// The size of each area of scratch memory.
pub(super) const AREA: usize = 1 << 20;
const CAUGHT: [Signal; 6] =
    [Signal::SIGSEGV, Signal::SIGBUS, Signal::SIGILL, Signal::SIGFPE, Signal::SIGTRAP, Signal::SIGALRM];
const READ_WRITE: ProtFlags = ProtFlags::PROT_READ.union(ProtFlags::PROT_WRITE);

/// The mapping of the routine that is being called, or null.
static CALLED: AtomicPtr<u8> = AtomicPtr::new(ptr::null_mut());
/// The signal that was caught, or 0, and what the kernel said of it.
static SIGNAL: AtomicI32 = AtomicI32::new(0);
static CODE: AtomicI32 = AtomicI32::new(0);
static RIP: AtomicU64 = AtomicU64::new(0);
static ADDRESS: AtomicU64 = AtomicU64::new(0);

/// A signal that ended a routine.
#[derive(Clone, Copy, Debug)]
pub(super) struct Caught {
    pub(super) signal: i32,
    /// Its `si_code` and `si_addr`.
    pub(super) code: i32,
    pub(super) address: u64,
    pub(super) rip: u64,
}

fn map(length: usize, access: ProtFlags) -> nix::Result<NonNull<c_void>> {
    // SAFETY: a new mapping replaces nothing.
    unsafe {
        mmap_anonymous(None, NonZeroUsize::new(length).ok_or(Errno::EINVAL)?, access, MapFlags::MAP_PRIVATE)
    }
}

/// Maps the scratch memory for good, and gives the middle of each area. As much again on both sides faults.
pub(super) fn map_scratch() -> nix::Result<[u64; POINTERS.len()]> {
    let (all, mut middles) =
        (map((2 * POINTERS.len() + 1) * AREA, ProtFlags::PROT_NONE)?, [0; POINTERS.len()]);
    for (index, middle) in middles.iter_mut().enumerate() {
        // SAFETY: the area lies within the new mapping, to which nothing else refers.
        let area = unsafe {
            let area = all.byte_add((2 * index + 1) * AREA);
            mprotect(area, AREA, READ_WRITE)?;
            // Pages that were never written all share the kernel's page of zeros, and so its lines in the caches.
            area.cast::<u8>().write_bytes(0, AREA);
            area
        };
        *middle = (area.addr().get() + AREA / 2) as u64;
    }
    Ok(middles)
}

/// # Safety
///
/// `mapping` is that of an [`Executable`] that outlives the result.
unsafe fn variable<'a>(mapping: *mut u8, variable: Variable) -> &'a AtomicU64 {
    // SAFETY: the offset is aligned, and within the first page, which stays writable.
    unsafe { AtomicU64::from_ptr(mapping.add(variable.offset()).cast()) }
}

/// A routine in memory.
pub(super) struct Executable {
    mapping: NonNull<c_void>,
    length: usize,
    pub(super) layout: Layout,
}

impl Executable {
    pub(super) fn load(Routine { code, layout }: Routine) -> nix::Result<Self> {
        let length = ENTRY + code.len();
        let executable = Self { mapping: map(length, READ_WRITE)?, length, layout };
        // SAFETY: the new mapping has room for the code.
        unsafe {
            let entry = executable.mapping.byte_add(ENTRY);
            entry.as_ptr().cast::<u8>().copy_from(code.as_ptr(), code.len());
            mprotect(entry, code.len(), ProtFlags::PROT_READ | ProtFlags::PROT_EXEC)?;
        }
        executable
            .variable(Variable::Exit)
            .store(executable.address() + executable.layout.exit as u64, SeqCst);
        Ok(executable)
    }

    pub(super) fn address(&self) -> u64 {
        self.mapping.addr().get() as u64
    }

    fn variable(&self, which: Variable) -> &AtomicU64 {
        // SAFETY: the result borrows `self`.
        unsafe { variable(self.mapping.as_ptr().cast(), which) }
    }

    /// Runs the loop `loops` times, which is at least 1. It then gives how far the copies have moved `rsp`.
    pub(super) fn call(&self, loops: u32) -> Result<i64, Caught> {
        self.variable(Variable::LoopsLeft).store(loops.into(), SeqCst);
        CALLED.store(self.mapping.as_ptr().cast(), SeqCst);
        if SIGNAL.load(SeqCst) == 0 {
            // SAFETY: the routine keeps the C calling convention whatever the snippet does to registers. A snippet
            // that finds other memory than its own can harm only this process, which exists to run it.
            unsafe {
                std::mem::transmute::<NonNull<c_void>, extern "C" fn()>(self.mapping.byte_add(ENTRY))()
            };
        }
        CALLED.store(ptr::null_mut(), SeqCst);
        let [before, after] =
            [Variable::StackBefore, Variable::StackAfter].map(|it| self.variable(it).load(SeqCst));
        match SIGNAL.load(SeqCst) {
            0 => Ok(after.wrapping_sub(before).cast_signed()),
            signal => Err(Caught {
                signal,
                code: CODE.load(SeqCst),
                address: ADDRESS.load(SeqCst),
                rip: RIP.load(SeqCst),
            }),
        }
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        // SAFETY: the routine is not running, and nothing borrows its variables.
        let _ = unsafe { munmap(self.mapping, self.length) };
    }
}

/// From now on a fault or `SIGALRM` ends the running routine, and no other is run.
pub(super) fn catch_signals() -> nix::Result<()> {
    let stack = libc::stack_t { ss_sp: map(AREA, READ_WRITE)?.as_ptr(), ss_flags: 0, ss_size: AREA };
    // SAFETY: the stack is never unmapped.
    Errno::result(unsafe { libc::sigaltstack(&raw const stack, ptr::null_mut()) })?;
    let flags = SaFlags::SA_ONSTACK | SaFlags::SA_RESETHAND;
    let action = SigAction::new(SigHandler::SigAction(leave_routine), flags, SigSet::all());
    for signal in CAUGHT {
        // SAFETY: the handler touches only atomics and its arguments.
        unsafe { sigaction(signal, &action) }?;
    }
    SigSet::from_iter(CAUGHT).thread_unblock()
}

/// A fault outside a routine recurs when this returns, and then ends the process.
extern "C" fn leave_routine(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    const TRAP_FLAG: i64 = 1 << 8;
    // SAFETY: the kernel passes these two for the handler's own use.
    let (code, address, registers) = unsafe {
        ((*info).si_code, (*info).si_addr(), &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs)
    };
    SIGNAL.store(signal, SeqCst);
    CODE.store(code, SeqCst);
    ADDRESS.store(address.addr() as u64, SeqCst);
    let mapping = CALLED.load(SeqCst);
    // SAFETY: the executable that is being called is borrowed meanwhile.
    let read = |which| unsafe { variable(mapping, which) }.load(SeqCst);
    if !mapping.is_null() && read(Variable::CallersStack) != 0 {
        RIP.store(registers[libc::REG_RIP as usize].cast_unsigned(), SeqCst);
        registers[libc::REG_RIP as usize] = read(Variable::Exit).cast_signed();
        registers[libc::REG_EFL as usize] &= !TRAP_FLAG;
    }
}

/// Gives up all capabilities. A change of user does that only for root.
pub(super) fn drop_capabilities() -> nix::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    let (mut header, sets) = ([VERSION_3, 0], [0_u32; 6]);
    // SAFETY: these are the layouts of `capset`'s header and of its two sets of data.
    Errno::result(unsafe { libc::syscall(libc::SYS_capset, header.as_mut_ptr(), sets.as_ptr()) }).map(drop)
}
