//! The one directory beneath which reports may be written.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, open, openat};
use nix::sys::stat::{Mode, SFlag, fstatat};
use nix::unistd::{AccessFlags, faccessat};
use rawpmc_linux::save::replace_in;
use rawpmc_model::Error;

const AS_DIRECTORY: OFlag = OFlag::O_PATH.union(OFlag::O_DIRECTORY).union(OFlag::O_CLOEXEC);

/// No report is larger than this.
const LARGEST_REPORT: u64 = 1 << 31;

pub(crate) struct Directory {
    /// Everything is opened from here, so renaming the directory redirects nothing.
    descriptor: OwnedFd,
    path: PathBuf,
}

impl Directory {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let unusable = |cause| {
            Error::io(format_args!("keep reports in {}", path.display()), cause)
                .with_cure("--directory with one that the served user may write to")
        };
        let descriptor = open(path, AS_DIRECTORY, Mode::empty()).map_err(|errno| unusable(errno.into()))?;
        Ok(Self { descriptor, path: path.canonicalize().map_err(unusable)? })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_writable(&self) -> bool {
        faccessat(&self.descriptor, ".", AccessFlags::W_OK, AtFlags::empty()).is_ok()
    }

    /// Makes `text` the content of `path`, unless there is a file whose content `may_replace` declines.
    pub fn replace(
        &self,
        path: &Path,
        text: &[u8],
        may_replace: impl FnOnce(&[u8]) -> bool,
    ) -> Result<(), Error> {
        let failed = |cause| {
            Error::io(format_args!("write {}", path.display()), cause)
                .with_cure(format!("a file beneath {}", self.path.display()))
        };
        let (parent, name) = self.parent_and_name(path).map_err(failed)?;
        let old = existing(&parent, name).map_err(failed)?;
        if let Some(old) = &old
            && !content_of(old).map_err(failed)?.is_some_and(|content| may_replace(&content))
        {
            let cause = format!("{} exists, and is not a report of the sensor", path.display());
            return Err(Error::invalid(cause).with_cure("another name, or remove that file"));
        }
        replace_in(parent.as_fd(), name, old.as_ref(), text).map_err(failed)
    }

    /// Descends one name at a time, so that the kernel follows no link.
    fn parent_and_name<'a>(&self, path: &'a Path) -> io::Result<(OwnedFd, &'a OsStr)> {
        let mut names = Vec::new();
        for component in path.strip_prefix(&self.path).unwrap_or(path).components() {
            match component {
                Component::Normal(name) => names.push(name),
                Component::CurDir => {}
                Component::ParentDir => return Err(io::Error::other("it goes through `..`")),
                _ => return Err(io::Error::other("it is outside the sensor's directory")),
            }
        }
        // `components` drops a final `/` or `/.`.
        let name = names.pop().filter(|name| path.as_os_str().as_bytes().ends_with(name.as_bytes()));
        let name = name.ok_or_else(|| io::Error::other("it names a directory"))?;
        let flags = AS_DIRECTORY | OFlag::O_NOFOLLOW;
        let descend = |parent: OwnedFd, name: &OsStr| match openat(&parent, name, flags, Mode::empty()) {
            Err(Errno::ENOTDIR) => Err(io::Error::other("it goes through a symbolic link or a file")),
            child => Ok(child?),
        };
        Ok((names.into_iter().try_fold(self.descriptor.try_clone()?, descend)?, name))
    }
}

/// Reads `file`, unless it is too large to be a report.
fn content_of(file: &File) -> io::Result<Option<Vec<u8>>> {
    let (is_small, mut content) = (file.metadata()?.len() <= LARGEST_REPORT, Vec::new());
    is_small.then(|| file.take(LARGEST_REPORT).read_to_end(&mut content).map(|_| content)).transpose()
}

/// Opens the regular file of that name, if there is one.
fn existing(parent: &OwnedFd, name: &OsStr) -> io::Result<Option<File>> {
    let mode = match fstatat(parent, name, AtFlags::AT_SYMLINK_NOFOLLOW) {
        Err(Errno::ENOENT) => return Ok(None),
        status => status?.st_mode,
    };
    // With `O_CREAT`, the kernel applies `fs.protected_regular`.
    let flags = OFlag::O_RDWR | OFlag::O_CREAT | OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
    match SFlag::from_bits_truncate(mode & SFlag::S_IFMT.bits()) {
        SFlag::S_IFREG => Ok(Some(openat(parent, name, flags, Mode::from_bits_truncate(0o666))?.into())),
        SFlag::S_IFLNK => Err(io::Error::other("it is a symbolic link")),
        _ => Err(io::Error::other("it is not a regular file")),
    }
}
