//! The one directory beneath which reports may be written.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::process;
use std::time::UNIX_EPOCH;

use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, open, openat, renameat};
use nix::sys::stat::{Mode, SFlag, fchmod, fstatat};
use nix::unistd::{AccessFlags, UnlinkatFlags, faccessat, unlinkat};
use rawpmc::Error;

const AS_DIRECTORY: OFlag = OFlag::O_PATH.union(OFlag::O_DIRECTORY).union(OFlag::O_CLOEXEC);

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

    /// Makes what `write` writes the content of `path`, in one step or not at all.
    pub fn replace(
        &self,
        path: &Path,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), Error> {
        let outcome = self.parent_and_name(path).and_then(|(parent, name)| replace_in(&parent, name, write));
        outcome.map_err(|cause| {
            Error::io(format_args!("write {}", path.display()), cause)
                .with_cure(format!("a file beneath {}", self.path.display()))
        })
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
        let descend = |parent: OwnedFd, name: &OsStr| match openat(
            &parent,
            name,
            AS_DIRECTORY | OFlag::O_NOFOLLOW,
            Mode::empty(),
        ) {
            Err(Errno::ENOTDIR) => Err(io::Error::other("it goes through a symbolic link or a file")),
            child => Ok(child?),
        };
        Ok((names.into_iter().try_fold(self.descriptor.try_clone()?, descend)?, name))
    }
}

fn replace_in(
    parent: &OwnedFd,
    name: &OsStr,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mode = mode_to_keep(parent, name)?;
    let temporary =
        format!(".rawpmc-{}-{}", process::id(), UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos());
    let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
    let file =
        File::from(openat(parent, &temporary[..], flags, mode.unwrap_or(Mode::from_bits_truncate(0o666)))?);
    let finish = || {
        mode.map_or(Ok(()), |mode| fchmod(&file, mode))?;
        let mut buffered = BufWriter::new(&file);
        write(&mut buffered)?;
        buffered.flush()?;
        file.sync_all()?;
        Ok(renameat(parent, &temporary[..], parent, name)?)
    };
    finish().inspect_err(|_| _ = unlinkat(parent, &temporary[..], UnlinkatFlags::NoRemoveDir))
}

/// The permissions of the file to be replaced, if there is one. A rename would replace a read-only file too.
fn mode_to_keep(parent: &OwnedFd, name: &OsStr) -> io::Result<Option<Mode>> {
    let mode = match fstatat(parent, name, AtFlags::AT_SYMLINK_NOFOLLOW) {
        Err(Errno::ENOENT) => return Ok(None),
        status => status?.st_mode,
    };
    match SFlag::from_bits_truncate(mode & SFlag::S_IFMT.bits()) {
        SFlag::S_IFREG => faccessat(parent, name, AccessFlags::W_OK, AtFlags::empty())?,
        SFlag::S_IFLNK => return Err(io::Error::other("it is a symbolic link")),
        _ => return Err(io::Error::other("it is not a regular file")),
    }
    Ok(Some(Mode::from_bits_truncate(mode & 0o777)))
}
