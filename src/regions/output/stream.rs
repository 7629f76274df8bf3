//! A copy of the stream that results go to. Many programs close their streams in an `atexit` handler,
//! which runs before the results are saved.

use std::fs::File;
use std::mem;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rawpmc_linux::save::descriptor_named;
use rawpmc_linux::sys::files;

pub(super) struct KeptStream {
    descriptor: RawFd,
    copy: Option<File>,
    identity: (u64, u64),
}

impl KeptStream {
    /// `None` unless `path` stands for an open descriptor.
    pub fn named(path: &Path) -> Option<Self> {
        let descriptor = descriptor_named(path)?;
        let copy = files::duplicate(descriptor).ok()?;
        Some(Self { descriptor, identity: identity(&copy)?, copy: Some(copy) })
    }

    /// If the program has closed the stream, it is open again for as long as the returned file is.
    pub fn reopen(&self) -> Option<File> {
        let file = files::duplicate_from(self.intact_copy()?.as_raw_fd(), self.descriptor).ok()?;
        (file.as_raw_fd() == self.descriptor).then_some(file)
    }

    /// The program may have closed the copy too, and opened a file of its own with that number.
    fn intact_copy(&self) -> Option<&File> {
        self.copy.as_ref().filter(|copy| identity(copy) == Some(self.identity))
    }
}

impl Drop for KeptStream {
    fn drop(&mut self) {
        if self.intact_copy().is_none() {
            mem::forget(self.copy.take());
        }
    }
}

fn identity(file: &File) -> Option<(u64, u64)> {
    file.metadata().ok().map(|file| (file.dev(), file.ino()))
}
