//! The one way in which results reach a file.
//!
//! A file is opened as the shell's `>` opens it, so the kernel decides which links are followed and
//! who may write. Its content is then replaced by a rename, so that a reader sees the old file or the
//! new one. Where a new file would lose the old one's links, owner or attributes, the old one
//! is rewritten in place.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, fchown};
use std::path::Path;
use std::process;
use std::time::{SystemTime, UNIX_EPOCH};

use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, open, openat, renameat};
use nix::libc::{STDERR_FILENO, STDOUT_FILENO};
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::stat::{FileStat, Mode, fstat, fstatat, stat};
use nix::unistd::{UnlinkatFlags, unlinkat};
use rawpmc_model::{Error, Result};

use crate::sys::files;

/// What a file is to hold. It need not be in memory all at once.
pub trait Content {
    /// Writes all of it. It may be called again, and then starts from the beginning.
    fn write_to(&self, out: &mut dyn Write) -> io::Result<()>;
}

impl<Bytes: AsRef<[u8]> + ?Sized> Content for Bytes {
    fn write_to(&self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(self.as_ref())
    }
}

/// Makes `content` the content of `path`. If that fails, the file is as it was.
///
/// A pipe or a device is written to. So is a [descriptor](descriptor_named), after what it has had.
pub fn replace_file(path: &Path, content: &(impl Content + ?Sized)) -> Result<()> {
    files::without_write_signals(|| write(path, content)).map_err(|cause| unwritable(path, cause))
}

/// The error for an output that could not be written.
pub fn unwritable(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::io(format_args!("write {}", path.display()), cause)
        .with_cure("a file in a directory that exists, has room and that you may write to")
}

/// Opens `path` for output that is written as it comes.
pub fn open_stream(path: &Path) -> io::Result<File> {
    descriptor_named(path)
        .map_or_else(|| files::above_standard_streams(File::create(path)?), files::duplicate)
}

/// The open descriptor that `path` stands for: `-`, `/dev/stdout`, `/dev/fd/3`, or any name of the
/// file that standard output or error goes to. Opened anew, it would have an offset of its own, and
/// the two writers would overwrite each other.
pub fn descriptor_named(path: &Path) -> Option<RawFd> {
    let number = |directory| path.strip_prefix(directory).ok()?.to_str()?.parse().ok();
    if path.as_os_str() == "-" || path == Path::new("/dev/stdout") {
        return Some(STDOUT_FILENO);
    } else if path == Path::new("/dev/stderr") {
        return Some(STDERR_FILENO);
    } else if let Some(descriptor) = number("/dev/fd").or_else(|| number("/proc/self/fd")) {
        return Some(descriptor);
    }
    let file = identity(stat(path).ok()?);
    let streams = [(STDOUT_FILENO, fstat(io::stdout())), (STDERR_FILENO, fstat(io::stderr()))];
    streams.into_iter().find(|(_, stream)| stream.map(identity) == Ok(file)).map(|(number, _)| number)
}

/// As the shell's `>`, but it truncates nothing. `O_CREAT` matters for a file that exists too: only
/// with it does the kernel apply `fs.protected_regular` and `fs.protected_fifos`.
pub fn open_for_writing(path: &Path) -> io::Result<File> {
    files::above_standard_streams(File::options().write(true).create(true).truncate(false).open(path)?)
}

fn write(path: &Path, content: &(impl Content + ?Sized)) -> io::Result<()> {
    if let Some(descriptor) = descriptor_named(path) {
        files::flush_c_stdout();
        return content.write_to(&mut files::duplicate(descriptor)?);
    }
    let is_missing = |found: io::Result<Metadata>| found.is_err_and(|it| it.kind() == ErrorKind::NotFound);
    // With neither a file nor a link of that name, no reader need ever see an empty one.
    if is_missing(fs::symlink_metadata(path))
        && let Some((directory, name)) = place(path)
    {
        match replace_in(directory.as_fd(), name, None, content) {
            Err(cause) if cause.raw_os_error() == Some(Errno::EMFILE as i32) => {}
            outcome => return outcome,
        }
    }
    let is_new = is_missing(fs::metadata(path));
    let mut file = open_for_writing(path)?;
    if !file.metadata()?.is_file() {
        return content.write_to(&mut file);
    }
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    let outcome = match place(&target) {
        Some((directory, name)) => replace_in(directory.as_fd(), name, Some(&file), content),
        None => rewrite(&file, content),
    };
    if outcome.is_err() && is_new && stat(&target).map(identity) == fstat(&file).map(identity) {
        let _ = fs::remove_file(&target);
    }
    outcome
}

/// The directory of `path`, opened so that nobody can swap it, and the name in it.
fn place(path: &Path) -> Option<(OwnedFd, &OsStr)> {
    // `file_name` overlooks a final `/`.
    let name = path.file_name().filter(|name| path.as_os_str().as_bytes().ends_with(name.as_bytes()))?;
    let flags = OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
    Some((open(&Path::new(".").join(path.parent()?), flags, Mode::empty()).ok()?, name))
}

/// Makes `content` the content of `name` in `directory`. `old` is that file, open for writing, if it exists.
pub fn replace_in(
    directory: BorrowedFd<'_>,
    name: &OsStr,
    old: Option<&File>,
    content: &(impl Content + ?Sized),
) -> io::Result<()> {
    let Some(old) = old else {
        return Temporary::create(directory, 0o666)?.fill(content)?.rename(name);
    };
    let Some(successor) = Temporary::equal_to(old, directory, name) else { return rewrite(old, content) };
    // A file that is mounted on its own, as in a container, cannot be renamed over.
    successor.fill(content)?.rename(name).or_else(|_| rewrite(old, content))
}

/// Overwrites `file` in place. The part beyond the old end is written first,
/// so a full disk or quota leaves the old content whole.
fn rewrite(file: &File, content: &(impl Content + ?Sized)) -> io::Result<()> {
    let mut bytes = Vec::new();
    content.write_to(&mut bytes)?;
    if bytes.len() as u64 > getrlimit(Resource::RLIMIT_FSIZE)?.0 {
        return Err(Errno::EFBIG.into());
    }
    let old_length = file.metadata()?.len();
    let (within, beyond) = bytes.split_at(bytes.len().min(old_length.try_into().unwrap_or(usize::MAX)));
    let grown = file.write_all_at(beyond, old_length).and_then(|()| file.sync_data());
    grown.inspect_err(|_| _ = file.set_len(old_length))?;
    file.write_all_at(within, 0)?;
    file.set_len(bytes.len() as u64)?;
    finish(file)
}

/// Sets the file's time, and syncs it. A job finds its files by their times, and the kernel's may be a tick old.
fn finish(file: &File) -> io::Result<()> {
    let _ = file.set_modified(SystemTime::now());
    file.sync_all()
}

fn identity(file: FileStat) -> (u64, u64) {
    (file.st_dev, file.st_ino)
}

/// A new file, which is removed unless it gets its final name.
struct Temporary<'a> {
    directory: BorrowedFd<'a>,
    name: String,
    file: File,
}

impl<'a> Temporary<'a> {
    fn create(directory: BorrowedFd<'a>, mode: u32) -> io::Result<Self> {
        let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
        let mut number = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        loop {
            let name = format!(".rawpmc-{}-{number}", process::id());
            match openat(directory, &name[..], flags, Mode::from_bits_truncate(mode)) {
                Err(Errno::EEXIST) => number += 1,
                file => {
                    let file = files::above_standard_streams(file?.into());
                    let remove = |_: &_| _ = unlinkat(directory, &name[..], UnlinkatFlags::NoRemoveDir);
                    return Ok(Self { directory, file: file.inspect_err(remove)?, name });
                }
            }
        }
    }

    /// A new file with the owner and mode of `old`. `None` if `old` is no longer called `name`, or has
    /// something that a rename would lose: other hard links, an access control list or other attributes.
    fn equal_to(old: &File, directory: BorrowedFd<'a>, name: &OsStr) -> Option<Self> {
        let has_attributes = |file| {
            let names = files::attribute_names(file);
            names.split(|&byte| byte == 0).any(|name| !name.is_empty() && name != b"security.selinux")
        };
        let status = fstat(old).ok()?;
        let named = fstatat(directory, name, AtFlags::AT_SYMLINK_NOFOLLOW).ok()?;
        if identity(named) != identity(status) || status.st_nlink != 1 || has_attributes(old) {
            return None;
        }
        let new = Self::create(directory, 0o600).ok()?;
        fchown(&new.file, Some(status.st_uid), Some(status.st_gid)).ok()?;
        new.file.set_permissions(old.metadata().ok()?.permissions()).ok()?;
        let has_inherited_some = has_attributes(&new.file);
        (!has_inherited_some).then_some(new)
    }

    fn fill(mut self, content: &(impl Content + ?Sized)) -> io::Result<Self> {
        content.write_to(&mut self.file)?;
        finish(&self.file)?;
        Ok(self)
    }

    fn rename(mut self, name: &OsStr) -> io::Result<()> {
        renameat(self.directory, &self.name[..], self.directory, name)?;
        self.name.clear();
        Ok(())
    }
}

impl Drop for Temporary<'_> {
    fn drop(&mut self) {
        if !self.name.is_empty() {
            let _ = unlinkat(self.directory, &self.name[..], UnlinkatFlags::NoRemoveDir);
        }
    }
}
