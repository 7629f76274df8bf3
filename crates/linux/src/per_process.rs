//! A lock that a forked child can always take.

use std::process;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

/// A `Mutex` for a static, of which each process has its own. A child would otherwise inherit a lock
/// that another thread of its parent held at the `fork`, and wait for ever.
pub struct PerProcess<T> {
    /// The process that uses `value`, or 0.
    process: AtomicU32,
    value: Mutex<T>,
    in_child: OnceLock<Box<Self>>,
}

impl<T: Default> PerProcess<T> {
    /// The lock of the first process, which holds `value`. A forked child starts with `T::default()`.
    pub const fn new(value: T) -> Self {
        Self { process: AtomicU32::new(0), value: Mutex::new(value), in_child: OnceLock::new() }
    }

    /// Takes this process's lock.
    pub fn lock(&self) -> MutexGuard<'_, T> {
        let this_process = process::id();
        match self.process.compare_exchange(0, this_process, Ordering::Relaxed, Ordering::Relaxed) {
            Err(user) if user != this_process => {
                self.in_child.get_or_init(|| Box::new(Self::new(T::default()))).lock()
            }
            _ => self.value.lock().unwrap_or_else(PoisonError::into_inner),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_that_the_parent_held_at_the_fork_is_free_and_empty_in_the_child() {
        let list = PerProcess::new(vec![1]);
        let _held_by_parent = list.lock();
        list.process.store(process::id() + 1, Ordering::Relaxed);
        list.lock().push(2);
        assert_eq!(*list.lock(), [2]);
    }
}
