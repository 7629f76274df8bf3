//! One descriptor for each counter, however many threads read it.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::{io, thread};

use nix::unistd::Uid;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Key {
    Path(PathBuf),
    Event { pmu: u32, config: u64, cpu: i32 },
}

/// The user is part of the key, so that a thread that has given up root gets nothing that root opened.
type Files = BTreeMap<(u32, Key), Weak<File>>;

/// The file that this process has open for `key`, or else the one that `open` gives.
pub(super) fn shared(key: Key, open: impl FnOnce() -> io::Result<File>) -> io::Result<Arc<File>> {
    let key = (Uid::effective().as_raw(), key);
    if let Some(file) = lock().and_then(|files| files.get(&key)?.upgrade()) {
        return Ok(file);
    }
    let file = Arc::new(open()?);
    let Some(mut files) = lock() else { return Ok(file) };
    // Another thread may have opened it meanwhile.
    let known = files.entry(key).or_default();
    let file = known.upgrade().unwrap_or(file);
    *known = Arc::downgrade(&file);
    Ok(file)
}

/// It gives up in the end, since in a forked child the holder may be a thread that is not there.
fn lock() -> Option<MutexGuard<'static, Files>> {
    static FILES: Mutex<Files> = Mutex::new(BTreeMap::new());
    (0..1000).find_map(|_| FILES.try_lock().inspect_err(|_| thread::yield_now()).ok())
}
