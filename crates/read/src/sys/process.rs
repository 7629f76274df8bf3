//! What the kernel knows of the calling thread.

pub(crate) fn this_thread() -> u32 {
    // SAFETY: it takes no argument.
    unsafe { libc::gettid() }.cast_unsigned()
}

pub(crate) fn effective_user() -> u32 {
    // SAFETY: it takes no argument.
    unsafe { libc::geteuid() }
}

/// The CPU that the calling thread is on.
pub(crate) fn current_cpu() -> Option<usize> {
    // SAFETY: it takes no argument.
    unsafe { libc::sched_getcpu() }.try_into().ok()
}

/// The CPU that the calling thread is pinned to, if it may use only one.
pub(crate) fn only_allowed_cpu() -> Option<usize> {
    // Linux is built for at most 8,192 CPUs, which is more than a `cpu_set_t` holds.
    let mut mask = [0_u64; 128];
    // SAFETY: the kernel writes at most the given number of bytes.
    unsafe { libc::sched_getaffinity(0, size_of_val(&mask), mask.as_mut_ptr().cast()) };
    current_cpu().filter(|_| mask.iter().map(|word| word.count_ones()).sum::<u32>() == 1)
}
