//! What all subcommands share in how they print and save.

use std::fmt::Display;
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use rawpmc_linux::save::{descriptor_named, open_for_writing, open_stream, unwritable};
use rawpmc_model::Error;
use rawpmc_model::report::text::printable_lines;

/// The form of a subcommand's output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    /// Aligned columns, for people.
    #[default]
    Table,
    /// Comma-separated values.
    Csv,
    /// One JSON document.
    Json,
}

/// Prints a line on standard error. Unlike `eprintln!`, it survives a closed pipe, and passes on no
/// control character from a name.
pub(crate) fn tell(message: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable_lines(&message.to_string()));
}

/// Checks that `paths` can be written, so that no measurement is made whose results would be lost. It leaves
/// every file as it was.
pub(crate) fn check_outputs<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Result<(), Error> {
    let mut files = Vec::new();
    for path in paths {
        if descriptor_named(path).is_some() {
            open_stream(path).map_err(|cause| unwritable(path, cause))?;
            continue;
        }
        let before = fs::metadata(path);
        // Opening a pipe would wait for its reader, and closing it would end that reader.
        if before.as_ref().is_ok_and(|kind| !kind.is_file() && !kind.is_dir()) {
            continue;
        }
        let opened = open_for_writing(path);
        let file = opened.and_then(|_| path.canonicalize()).map_err(|cause| unwritable(path, cause))?;
        if before.is_err() {
            fs::remove_file(&file).map_err(|cause| unwritable(path, cause))?;
        }
        if files.contains(&file) {
            let cause = format!("two outputs would go to {}", path.display());
            return Err(Error::invalid(cause).with_cure("a file for each"));
        }
        files.push(file);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checking_outputs_changes_no_file_and_refuses_a_bad_or_repeated_one() {
        let directory = tempfile::tempdir().unwrap();
        let [old, new, again, bad] =
            ["old", "new", "./new", "no/such"].map(|name| directory.path().join(name));
        fs::write(&old, "kept").unwrap();
        check_outputs([&old, &new]).unwrap();
        assert!(check_outputs([&new, &again]).unwrap_err().to_string().contains("two outputs"));
        assert!(check_outputs([&bad]).unwrap_err().to_string().contains("cannot write"));
        assert_eq!((fs::read_to_string(old).unwrap().as_str(), new.exists()), ("kept", false));
    }
}
