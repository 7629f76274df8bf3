//! Whether the process has threads, with no system call.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use nix::libc;

/// Whether the process is known never to have started a thread. Only glibc 2.32 and later tell.
pub(crate) fn is_single_threaded() -> bool {
    static FLAG: LazyLock<Option<&AtomicU8>> = LazyLock::new(|| {
        // SAFETY: the symbol is a `char` that lasts as long as the process. glibc documents it for any thread to read.
        unsafe {
            libc::dlsym(libc::RTLD_DEFAULT, c"__libc_single_threaded".as_ptr()).cast::<AtomicU8>().as_ref()
        }
    });
    FLAG.is_some_and(|flag| flag.load(Relaxed) != 0)
}
