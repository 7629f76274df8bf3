//! A copy of the stream that results go to. Many programs close their streams in an `atexit` handler,
//! which runs before the results are saved.

use std::fs::File;
use std::os::fd::{AsRawFd, RawFd};
use std::path::Path;

use rawpmc_linux::descriptor::Descriptor;
use rawpmc_linux::save::{descriptor_named, unwritable};
use rawpmc_linux::sys::files;
use rawpmc_model::Result;

pub(super) struct KeptStream {
    number: RawFd,
    copy: Descriptor,
}

impl KeptStream {
    /// `None` unless `path` stands for a descriptor. It is an error if that is not open.
    pub fn named(path: &Path) -> Result<Option<Self>> {
        let Some(number) = descriptor_named(path) else { return Ok(None) };
        let copy = files::duplicate(number).map_err(|cause| unwritable(path, cause))?;
        Ok(Some(Self { number, copy: Descriptor::of_file(copy) }))
    }

    /// If the program has closed the stream, it is open again for as long as the returned file is.
    pub fn reopen(&self) -> Option<File> {
        // The program may have closed the copy too, and opened a file of its own with that number.
        let copy = self.copy.is_open().then(|| self.copy.as_raw_fd())?;
        files::duplicate_from(copy, self.number).ok().filter(|file| file.as_raw_fd() == self.number)
    }
}
