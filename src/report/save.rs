//! Saving results so that a reader sees the old file or the new one, and never part of one.

use std::ffi::OsString;
use std::fs::{self, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use super::{Machine, Report};
use crate::error::{Error, Result};

impl Report {
    /// Saves the results: as JSON if `path` ends in `.json`, as CSV for `.csv`, and else as the table.
    ///
    /// In `path`, `%h` stands for the host, `%p` for the process, `%r` for the MPI or Slurm rank (0
    /// without one) and `%%` for `%`. An existing file is replaced atomically. Returns the path written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<PathBuf> {
        let path = expand_path(path.as_ref())?;
        let has = |wanted| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted));
        let text = if has("json") {
            self.to_json()
        } else if has("csv") {
            self.to_csv()
        } else {
            format!("{self}\n")
        };
        replace_file(&path, &text)?;
        Ok(path)
    }
}

/// `pattern` with `%h`, `%p`, `%r` and `%%` replaced, as [`Report::save`] describes.
pub fn expand_path(pattern: &Path) -> Result<PathBuf> {
    let Machine { host, rank, .. } = Machine::current();
    let mut path = Vec::new();
    let mut bytes = pattern.as_os_str().as_bytes().iter();
    while let Some(&byte) = bytes.next() {
        if byte != b'%' {
            path.push(byte);
            continue;
        }
        let text = match bytes.next() {
            Some(b'h') => host.as_deref().unwrap_or_default().replace('/', "_"),
            Some(b'p') => std::process::id().to_string(),
            Some(b'r') => rank.unwrap_or(0).to_string(),
            Some(b'%') => "%".into(),
            _ => {
                return Err(Error::invalid(format!(
                    "`{}` has a % that stands for nothing",
                    pattern.display()
                ))
                .with_cure("%h for the host, %p for the process, %r for the rank, %% for a % sign"));
            }
        };
        path.extend(text.bytes());
    }
    Ok(OsString::from_vec(path).into())
}

/// Makes `text` the content of `path` in one step, through any symbolic link and keeping the
/// permissions. A pipe, a device or an open descriptor such as `/dev/stdout` is appended to instead.
pub fn replace_file(path: &Path, text: &str) -> Result<()> {
    let existing = fs::metadata(path).ok();
    let is_descriptor =
        ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|dir| path.starts_with(dir));
    let written = if is_descriptor || existing.as_ref().is_some_and(|file| !file.is_file()) {
        OpenOptions::new().append(true).open(path).and_then(|mut file| file.write_all(text.as_bytes()))
    } else {
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        write_then_rename(&target, text, existing.map(|file| file.permissions()))
    };
    written.map_err(|cause| {
        Error::io(format_args!("write {}", path.display()), cause)
            .with_cure("a file in a directory that exists, has room and that you may write to")
    })
}

fn write_then_rename(target: &Path, text: &str, permissions: Option<Permissions>) -> io::Result<()> {
    let directory = target.parent().unwrap_or(target);
    // tempfile's own opening and writing would put the temporary name into the error.
    let create = |path: &Path| fs::File::create_new(path);
    let file = tempfile::Builder::new().prefix(".rawpmc-").make_in(directory, create)?;
    if let Some(permissions) = permissions {
        file.as_file().set_permissions(permissions)?;
    }
    file.as_file().write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(target)?;
    Ok(())
}
