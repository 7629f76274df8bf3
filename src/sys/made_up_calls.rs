//! Calls that stay open in Callgrind's eyes, whatever the program calls or returns from meanwhile.
//!
//! Callgrind keeps a stack of the open calls. It ends one when the stack pointer rises above where that call left
//! it. These calls are made on a small stack that lies above all others, so only this module can end them.
//!
//! Going there ends the program's own calls too. A jump follows at once, since Callgrind would take a call that ends
//! others for a return. It takes each later return from the program's calls as a new call, at the stack pointer of the
//! innermost open one. So each made-up call has a further one inside it, which takes that role and is replaced
//! whenever an inner region ends. Callgrind's stack then does not grow with the calls.

use std::arch::asm;
use std::ffi::c_void;
use std::num::NonZero;
use std::ptr::NonNull;
use std::slice;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous, mprotect, munmap};
use rawpmc_linux::simulation::{CALLEES, CALLERS, FUNCTION_BYTES, FUNCTIONS_AT, functions_of};

/// A signal handler may run on such a stack.
const STACK_BYTES: usize = 1 << 20;
/// Each depth has room for three return addresses.
const DEPTH_BYTES: usize = 32;
const CALL_RSI: [u8; FUNCTION_BYTES] = [0xFF, 0xD6];
const CALL_RDX: [u8; FUNCTION_BYTES] = [0xFF, 0xD2];

/// One thread's made-up calls, by depth from 1. Dropping this ends them.
pub(crate) struct MadeUpCalls {
    stack: NonNull<c_void>,
}

impl MadeUpCalls {
    /// `None` if the memory cannot be had.
    pub fn new() -> Option<Self> {
        static FUNCTIONS: OnceLock<Option<()>> = OnceLock::new();
        static NEXT_STACK: AtomicUsize = AtomicUsize::new(FUNCTIONS_AT + STACK_BYTES);
        (*FUNCTIONS.get_or_init(write_functions))?;
        Some(Self { stack: map_at(NEXT_STACK.fetch_add(STACK_BYTES, Relaxed), STACK_BYTES)? })
    }

    /// Makes the call of `account`, inside the one at `depth - 1`. `None` if there is no such account.
    pub fn open(&mut self, depth: u8, account: usize) -> Option<()> {
        let [caller, callee] = functions_of(account)?;
        // SAFETY: the stack is ours. The caller calls RSI and the callee RDX, which restores the stack pointer.
        unsafe {
            asm!(
                "mov r8, rsp", "mov rsp, rcx",
                "lea rdx, [rip + 2f]", "jmp rdx", "2:",
                "lea rdx, [rip + 3f]", "call rax", "3:", "mov rsp, r8",
                in("rax") caller, in("rsi") callee, in("rcx") self.pointer_at(depth), out("rdx") _, out("r8") _,
            );
        }
        Some(())
    }

    /// Ends the call at `depth`, and replaces the further call inside the one around it.
    pub fn close(&mut self, depth: u8) {
        // SAFETY: the stack is ours, and the stack pointer is restored.
        unsafe {
            asm!(
                "mov r8, rsp", "mov rsp, rcx",
                "lea rdx, [rip + 2f]", "jmp rdx", "2:",
                "lea rdx, [rip + 3f]", "call rdx", "3:", "mov rsp, r8",
                in("rcx") self.pointer_at(depth) + DEPTH_BYTES / 2, out("rdx") _, out("r8") _,
            );
        }
    }

    fn pointer_at(&self, depth: u8) -> usize {
        self.stack.as_ptr().expose_provenance() + STACK_BYTES - DEPTH_BYTES * (usize::from(depth) + 1)
    }
}

impl Drop for MadeUpCalls {
    fn drop(&mut self) {
        self.close(1);
        // SAFETY: the mapping is ours, and nothing runs on it.
        let _ = unsafe { munmap(self.stack, STACK_BYTES) };
    }
}

fn write_functions() -> Option<()> {
    const BYTES: usize = (CALLEES + CALLERS) * FUNCTION_BYTES;
    let start = map_at(FUNCTIONS_AT, BYTES)?;
    // SAFETY: the mapping is new, writable, and that large.
    let functions = unsafe { slice::from_raw_parts_mut(start.as_ptr().cast(), CALLEES + CALLERS) };
    functions[..CALLEES].fill(CALL_RDX);
    functions[CALLEES..].fill(CALL_RSI);
    // SAFETY: nothing writes to it again.
    unsafe { mprotect(start, BYTES, ProtFlags::PROT_READ | ProtFlags::PROT_EXEC) }.ok()
}

fn map_at(address: usize, bytes: usize) -> Option<NonNull<c_void>> {
    let flags = MapFlags::MAP_PRIVATE | MapFlags::MAP_FIXED_NOREPLACE;
    let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
    // SAFETY: these flags replace no other mapping.
    let start = unsafe { mmap_anonymous(NonZero::new(address), NonZero::new(bytes)?, access, flags) };
    start.ok().filter(|start| start.addr().get() == address)
}
