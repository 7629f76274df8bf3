//! The name and the form of a saved result.

mod file;
pub mod job_files;

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rawpmc_model::report::{Machine, Report};
use rawpmc_model::{Error, Result};

pub use self::file::{
    Content, descriptor_named, open_for_writing, open_stream, replace_file, replace_in, unwritable,
};
use crate::machine::measured_here;

/// Saves `report` in the form that the extension of `path` asks for, and gives the path that it wrote.
pub fn save(report: &Report, path: &Path) -> Result<PathBuf> {
    let path = expand_path(path)?;
    replace_file(&path, &form_for(&path)?(report))?;
    Ok(path)
}

/// An output form: it gives the text of a report, with a final newline.
pub type Form = fn(&Report) -> String;

/// The form whose files have this [`extension`]. Any that is not known stands for the table.
pub fn form_of(extension: &str) -> Form {
    match extension {
        "json" => |report| measured_here(report).to_json(),
        "csv" => |report| measured_here(report).to_csv(),
        _ => |report| format!("{report}\n"),
    }
}

/// The form that the name of `path` asks for, unless that is a web page.
pub fn form_for(path: &Path) -> Result<Form> {
    if is_web_page(path) {
        return Err(Error::invalid(format!("the library cannot make the web page {}", path.display()))
            .with_cure("save FILE.json, then `rawpmc report FILE.json -o FILE.html`"));
    }
    Ok(form_of(&extension(path)))
}

/// The extension of `path` in lower case. It is empty if there is none.
pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

/// Whether the name of `path` asks for a web page.
pub fn is_web_page(path: &Path) -> bool {
    matches!(&extension(path)[..], "html" | "htm")
}

/// `pattern` with `%h`, `%p`, `%r` and `%%` replaced by the host, the process, the rank and a % sign.
pub fn expand_path(pattern: &Path) -> Result<PathBuf> {
    let Machine { host, rank, .. } = crate::machine::current();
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
