//! What saving needs of descriptors, signals and the C library's streams.

use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::{io, ptr};

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::{SigSet, SigmaskHow, Signal};

/// The first descriptor after standard input, output and error.
const FIRST_PRIVATE: RawFd = 3;

/// `file`, at a descriptor that nobody takes for a standard stream. A new file gets the number of such a
/// stream if the program has closed that.
pub(crate) fn above_standard_streams(file: File) -> io::Result<File> {
    if file.as_raw_fd() < FIRST_PRIVATE { duplicate(file.as_raw_fd()) } else { Ok(file) }
}

/// A copy of whatever the process has open as `descriptor`, which shares its offset.
pub fn duplicate(descriptor: RawFd) -> io::Result<File> {
    duplicate_from(descriptor, FIRST_PRIVATE)
}

/// As [`duplicate`], at the first free number from `lowest` up.
pub fn duplicate_from(descriptor: RawFd, lowest: RawFd) -> io::Result<File> {
    // SAFETY: it takes integers, and refuses a descriptor that is not open.
    let copy = Errno::result(unsafe { libc::fcntl(descriptor, libc::F_DUPFD_CLOEXEC, lowest) })?;
    // SAFETY: the copy is new, so nothing else owns it.
    Ok(unsafe { File::from_raw_fd(copy) })
}

/// Writes out what `printf` has buffered.
#[cfg(feature = "report")]
pub(crate) fn flush_c_stdout() {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    // SAFETY: the C library's own `stdout` lasts as long as the process, even once it is closed.
    unsafe { libc::fflush(stdout) };
}

/// The names of the file's extended attributes, each with a NUL after it.
#[cfg(feature = "report")]
pub(crate) fn attribute_names(file: &File) -> Vec<u8> {
    /// Linux's `XATTR_LIST_MAX`.
    const LONGEST: usize = 1 << 16;
    let mut names = vec![0_u8; LONGEST];
    // SAFETY: it writes at most as many bytes as `names` has.
    let length = unsafe { libc::flistxattr(file.as_raw_fd(), names.as_mut_ptr().cast(), names.len()) };
    names.truncate(length.try_into().unwrap_or(0));
    names
}

/// Runs `write` so that a closed pipe or a limit on a file's size is an error, and not a signal that
/// ends the program.
pub fn without_write_signals<T>(write: impl FnOnce() -> T) -> T {
    let signals = SigSet::from_iter([Signal::SIGPIPE, Signal::SIGXFSZ]);
    let Ok(before) = signals.thread_swap_mask(SigmaskHow::SIG_BLOCK) else { return write() };
    let outcome = write();
    // A signal that the program itself blocks stays pending for it.
    let ours = SigSet::from_iter(signals.iter().filter(|&signal| !before.contains(signal)));
    let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it reads the set and the time, and the place for details may be null.
    while unsafe { libc::sigtimedwait(ours.as_ref(), ptr::null_mut(), &at_once) } > 0 {}
    let _ = before.thread_set_mask();
    outcome
}

/// Runs `work` on a new thread that has its own table of descriptors, with those from `first` up closed.
/// `work` must use none of those that it did not open itself. Returns false if no thread could start.
///
/// Rust's own threads cannot be started late in `exit`, when the caller's thread-local values are gone.
pub fn with_own_descriptors(first: u32, work: &(dyn Fn() + Sync)) -> bool {
    use std::ffi::c_void;
    use std::panic::{AssertUnwindSafe, catch_unwind};

    type Task<'a> = (u32, &'a (dyn Fn() + Sync));
    extern "C" fn run(task: *mut c_void) -> *mut c_void {
        // SAFETY: the task outlives this thread, which is joined.
        let (first, work) = unsafe { *task.cast::<Task<'_>>() };
        // SAFETY: it takes integers, and the other threads keep every descriptor.
        unsafe { libc::syscall(libc::SYS_close_range, first, u32::MAX, libc::CLOSE_RANGE_UNSHARE) };
        let _ = catch_unwind(AssertUnwindSafe(work));
        ptr::null_mut()
    }
    let (mut thread, mut task): (libc::pthread_t, Task<'_>) = (0, (first, work));
    // SAFETY: `run` takes a pointer to a task, and the thread is joined before that is dropped.
    unsafe {
        libc::pthread_create(&mut thread, ptr::null(), run, (&raw mut task).cast()) == 0
            && libc::pthread_join(thread, ptr::null_mut()) == 0
    }
}
