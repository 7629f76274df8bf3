//! One descriptor for each counter, however many threads read it.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use nix::unistd::Uid;

use crate::descriptor::Descriptor;
use crate::per_process::PerProcess;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Key {
    Path(PathBuf),
    Event { pmu: u32, config: u64, cpu: i32 },
}

/// The user is part of the key, so that a thread that has given up root gets nothing that root opened.
static FILES: PerProcess<BTreeMap<(u32, Key), Weak<Descriptor>>> = PerProcess::new(BTreeMap::new());

/// The file that this process has open for `key`, or else the one that `open` gives.
pub(super) fn shared(key: Key, open: impl FnOnce() -> io::Result<Descriptor>) -> io::Result<Arc<Descriptor>> {
    let mut files = FILES.lock();
    let known = files.entry((Uid::effective().as_raw(), key)).or_default();
    let file = known.upgrade().filter(|file| file.is_open()).map_or_else(|| open().map(Arc::new), Ok)?;
    *known = Arc::downgrade(&file);
    Ok(file)
}
