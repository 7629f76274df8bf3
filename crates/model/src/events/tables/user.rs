//! Table files that users add: installed ones, then those given by path.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::format::{TableFile, error_at};
use crate::error::{Error, Result};
use crate::events::builtin::Builtin;
use crate::processor::Identity;

const INSTALLED: &str = "/etc/rawpmc/events";
const LARGEST_FILE: u64 = 16 << 20;

pub(super) struct UserFile {
    pub(super) path: PathBuf,
    pub(super) name: String,
    pub(super) extends: Option<&'static Builtin>,
    pub(super) is_installed: bool,
    pub(super) content: TableFile,
}

/// A file as it was read.
#[derive(PartialEq)]
pub(super) struct UserText {
    path: PathBuf,
    is_installed: bool,
    text: String,
}

impl UserText {
    /// The installed files in the order of their names, then `given`.
    pub(super) fn all(given: &[PathBuf]) -> Result<Vec<Self>> {
        let installed = installed(Path::new(INSTALLED))?;
        let paths = installed.iter().map(|path| (path, true)).chain(given.iter().map(|path| (path, false)));
        paths.map(|(path, is_installed)| Self::load(path, is_installed)).collect()
    }

    fn load(path: &Path, is_installed: bool) -> Result<Self> {
        let text = read(path)
            .map_err(|cause| Error::io(format_args!("read the table {}", path.display()), cause))?;
        Ok(Self { path: path.into(), is_installed, text })
    }
}

impl UserFile {
    pub(super) fn all(given: &[PathBuf]) -> Result<Vec<Self>> {
        UserText::all(given)?.iter().map(Self::parse).collect()
    }

    pub(super) fn parse(&UserText { ref path, is_installed, ref text }: &UserText) -> Result<Self> {
        let origin = path.display().to_string();
        let content = TableFile::parse(text, &origin)?;
        if let Some(include) = &content.include {
            let cause = "`include` is for built-in files: use `extends`";
            return Err(error_at(text, &origin, include.span().start, cause));
        }
        let extends = content.extends.as_ref().map(|name| {
            let cause = format!("no built-in table is called `{name}`");
            let unknown =
                || error_at(text, &origin, name.span().start, &cause).with_cure("rawpmc list --models");
            Builtin::named(name.get_ref().trim()).ok_or_else(unknown)
        });
        let stem = || path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let name = content.name.clone().unwrap_or_else(stem);
        Ok(Self { path: path.into(), name, extends: extends.transpose()?, is_installed, content })
    }

    /// Whether it lists this processor under `models`, or else under `pmu_names`.
    pub(super) fn is_for(&self, identity: &Identity) -> bool {
        let TableFile { models, pmu_names, .. } = &self.content;
        let has_name = |name: &String| pmu_names.iter().any(|known| known.eq_ignore_ascii_case(name));
        if models.is_empty() {
            identity.pmu_name.as_ref().is_some_and(has_name)
        } else {
            models.iter().any(|models| models.contains(identity))
        }
    }

    /// A file that names no processor adds to the table that it extends, or else to every table.
    pub(super) fn applies_to(&self, identity: &Identity, base: &Builtin) -> bool {
        if self.content.models.is_empty() && self.content.pmu_names.is_empty() {
            self.extends.is_none_or(|extended| extended.name == base.name)
                && self.content.vendor.is_none_or(|vendor| vendor == identity.vendor)
        } else {
            self.is_for(identity)
        }
    }
}

fn installed(directory: &Path) -> Result<Vec<PathBuf>> {
    let paths = fs::read_dir(directory).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = match paths {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
        other => other.map_err(|cause| Error::io(format_args!("list {}", directory.display()), cause))?,
    };
    paths.retain(|path| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")));
    paths.sort();
    Ok(paths)
}

fn read(path: &Path) -> io::Result<String> {
    let mut file = io::Read::take(fs::File::open(path)?, LARGEST_FILE);
    let text = io::read_to_string(&mut file)?;
    if file.limit() == 0 { Err(io::Error::other("it is larger than 16 MiB")) } else { Ok(text) }
}
