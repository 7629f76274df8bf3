//! The name and the form of a saved result.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use super::{Machine, Report, replace_file};
use crate::error::{Error, Result};

impl Report {
    /// Saves the results: as JSON if `path` ends in `.json`, as CSV for `.csv`, and else as the table.
    ///
    /// In `path`, `%h` stands for the host, `%p` for the process, `%r` for the MPI or Slurm rank (0
    /// without one) and `%%` for `%`. `-` is standard output. Returns the path written.
    ///
    /// # Errors
    ///
    /// Where the shell's `>` would fail, and for `.html`, which only the command makes. An existing
    /// file is then as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<PathBuf> {
        let path = expand_path(path.as_ref())?;
        replace_file(&path, &form_for(&path)?(self))?;
        Ok(path)
    }
}

/// What turns a report into the text that the name of `path` asks for.
pub(crate) fn form_for(path: &Path) -> Result<fn(&Report) -> String> {
    Ok(match path.extension().unwrap_or_default().to_ascii_lowercase().as_bytes() {
        b"json" => Report::to_json,
        b"csv" => Report::to_csv,
        b"html" | b"htm" => {
            return Err(Error::invalid(format!("the library cannot make the web page {}", path.display()))
                .with_cure("save FILE.json, then `rawpmc report FILE.json -o FILE.html`"));
        }
        _ => |report| format!("{report}\n"),
    })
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
