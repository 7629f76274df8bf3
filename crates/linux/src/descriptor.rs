//! A descriptor that the library keeps open for a long time.

use std::fs::File;
use std::ops::Deref;
use std::os::fd::IntoRawFd;
use std::os::unix::fs::MetadataExt;

use crate::sys::perf;

/// A file that is closed only while its number still stands for it.
///
/// A daemon closes every descriptor that it does not know, and the kernel then gives the numbers to the
/// program's next files. Closing or reading one of those would lose the program's data.
#[derive(Debug)]
pub struct Descriptor {
    /// `None` only while it is being dropped.
    file: Option<File>,
    identity: Option<Identity>,
}

#[derive(Debug, PartialEq, Eq)]
enum Identity {
    /// All perf events have the same inode, so they are told apart by the kernel's number for them.
    PerfEvent(u64),
    Inode {
        device: u64,
        inode: u64,
    },
}

impl Descriptor {
    /// For the descriptor of a perf event.
    pub fn of_event(file: File) -> Self {
        Self { identity: perf::id(&file).ok().map(Identity::PerfEvent), file: Some(file) }
    }

    /// For any other file.
    pub fn of_file(file: File) -> Self {
        Self { identity: inode_of(&file), file: Some(file) }
    }

    /// Whether the program has left it open. It takes one system call.
    pub fn is_open(&self) -> bool {
        match self.identity {
            Some(Identity::PerfEvent(id)) => perf::id(self) == Ok(id),
            _ => inode_of(self) == self.identity,
        }
    }
}

fn inode_of(file: &File) -> Option<Identity> {
    file.metadata().ok().map(|found| Identity::Inode { device: found.dev(), inode: found.ino() })
}

impl Deref for Descriptor {
    type Target = File;

    fn deref(&self) -> &File {
        self.file.as_ref().expect("it is not being dropped")
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        if !self.is_open() {
            let _now_the_programs = self.file.take().map(File::into_raw_fd);
        }
    }
}
