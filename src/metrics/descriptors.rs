//! A limit on the file descriptors that readers hold.
//!
//! A thousand threads with six events each would leave the program no descriptor of its own. So readers
//! park theirs here between regions, and those that were parked longest ago are closed.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};

use nix::sys::resource::{Resource, getrlimit};
use rawpmc_linux::per_process::PerProcess;

/// Parked descriptors may take up `ulimit -n` divided by this.
const PARKED_SHARE: u64 = 16;
/// The descriptors of open regions may take up `ulimit -n` divided by this.
const IN_USE_SHARE: u64 = 2;

#[derive(Default)]
struct Pool {
    /// Oldest first.
    parked: VecDeque<Parked>,
    in_use: u64,
}

struct Parked {
    owner: u64,
    descriptors: u64,
    value: Box<dyn Any + Send>,
}

static POOL: PerProcess<Pool> = PerProcess::new(Pool { parked: VecDeque::new(), in_use: 0 });

/// A value that holds descriptors, and that may be dropped whenever it is parked.
pub(super) struct Parkable<T: Any + Send> {
    id: u64,
    descriptors: u64,
    limit: u64,
    in_use: Option<Box<T>>,
}

impl<T: Any + Send> Parkable<T> {
    /// `value` holds that many `descriptors`, and starts out parked.
    pub fn new(value: T, descriptors: usize) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let parkable = Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            descriptors: descriptors as u64,
            limit: getrlimit(Resource::RLIMIT_NOFILE).map_or(1024, |(soft, _)| soft),
            in_use: None,
        };
        parkable.add_to(&mut POOL.lock(), Box::new(value));
        parkable
    }

    /// Takes the value into use, until [`park`](Self::park). If it has been dropped, `reopen` makes another,
    /// unless open regions already have their share of the descriptors.
    pub fn take(&mut self, reopen: impl FnOnce() -> Option<T>) -> Option<&mut T> {
        if self.in_use.is_none() {
            let mut pool = POOL.lock();
            let has_room = pool.in_use + self.descriptors <= self.limit / IN_USE_SHARE;
            self.in_use = match pool.remove(self.id) {
                Some(value) => value.downcast().ok(),
                None => has_room.then(reopen).flatten().map(Box::new),
            };
            pool.in_use += self.in_use.as_ref().map_or(0, |_| self.descriptors);
        }
        self.in_use.as_deref_mut()
    }

    /// Drops the value, whether it is parked or in use.
    pub fn discard(&mut self) {
        let mut pool = POOL.lock();
        pool.remove(self.id);
        pool.in_use = pool.in_use.saturating_sub(self.in_use.take().map_or(0, |_| self.descriptors));
    }

    pub fn park(&mut self) {
        if let Some(value) = self.in_use.take() {
            let mut pool = POOL.lock();
            pool.in_use = pool.in_use.saturating_sub(self.descriptors);
            self.add_to(&mut pool, value);
        }
    }

    fn add_to(&self, pool: &mut Pool, value: Box<T>) {
        let mut parked = self.descriptors + pool.parked.iter().map(|other| other.descriptors).sum::<u64>();
        while parked > self.limit / PARKED_SHARE
            && let Some(oldest) = pool.parked.pop_front()
        {
            parked -= oldest.descriptors;
        }
        pool.parked.push_back(Parked { owner: self.id, descriptors: self.descriptors, value });
    }
}

/// Shows `visit` each value of its type that is parked and still open.
#[cfg(feature = "regions")]
pub(super) fn for_each_parked<T: Any>(visit: impl FnMut(&T)) {
    POOL.lock().parked.iter().filter_map(|parked| parked.value.downcast_ref()).for_each(visit);
}

impl Pool {
    fn remove(&mut self, owner: u64) -> Option<Box<dyn Any + Send>> {
        let at = self.parked.iter().rposition(|parked| parked.owner == owner)?;
        self.parked.remove(at).map(|parked| parked.value)
    }
}

impl<T: Any + Send> Drop for Parkable<T> {
    fn drop(&mut self) {
        self.discard();
    }
}
