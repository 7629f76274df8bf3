//! A thread's affinity mask. `nix` stops at 1,024 CPUs, and the kernel refuses a mask that is too short.

use nix::errno::Errno;
use nix::libc;
use nix::unistd::Pid;
use rawpmc_model::{CpuList, MOST_CPUS};

const WORDS: usize = MOST_CPUS / 64;

pub(crate) fn get(thread: Pid) -> nix::Result<CpuList> {
    let mut mask = [0_u64; WORDS];
    // SAFETY: the mask is writable and has the size given.
    Errno::result(unsafe {
        libc::sched_getaffinity(thread.as_raw(), size_of_val(&mask), mask.as_mut_ptr().cast())
    })?;
    let words = mask.into_iter().enumerate().filter(|&(_, word)| word != 0);
    Ok(words
        .flat_map(|(at, word)| (0..64).filter(move |bit| word >> bit & 1 != 0).map(move |bit| 64 * at + bit))
        .collect())
}

pub(crate) fn set(thread: Pid, cpus: &CpuList) -> nix::Result<()> {
    let mut mask = [0_u64; WORDS];
    for cpu in cpus.iter() {
        *mask.get_mut(cpu / 64).ok_or(Errno::EINVAL)? |= 1 << (cpu % 64);
    }
    // SAFETY: the mask is readable and has the size given.
    Errno::result(unsafe {
        libc::sched_setaffinity(thread.as_raw(), size_of_val(&mask), mask.as_ptr().cast())
    })
    .map(drop)
}
