//! The private directory through which the library inside a command learns what to count, and hands
//! its regions back. It belongs to the command's user, and is only ever touched as that user.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{self, PathBuf};
use std::{env, io};

use rawpmc::Error;
use rawpmc::internal::Loan;

use crate::results::{Loaded, load};
use crate::user::{User, act_as};

const LOAN: &str = "counters";

pub(super) struct Exchange<'a> {
    user: Option<&'a User>,
    directory: PathBuf,
}

impl<'a> Exchange<'a> {
    pub(super) fn new(user: Option<&'a User>) -> Result<Self, Error> {
        let create = || {
            let mut builder = tempfile::Builder::new();
            builder.prefix("rawpmc-run-").permissions(Permissions::from_mode(0o700));
            builder.tempdir_in(path::absolute(env::temp_dir())?)
        };
        let failed = |cause: io::Error| {
            Error::io(format_args!("make a directory in {}", env::temp_dir().display()), cause.kind())
                .with_cure("set TMPDIR to one that the command's user may write to")
        };
        Ok(Self { user, directory: act_as(user, || create().map_err(failed))?.keep() })
    }

    /// Leaves `loan` for the command, and gives the variables that it needs.
    pub(super) fn offer(&self, loan: Option<&Loan>) -> Result<[(&'static str, Option<OsString>); 2], Error> {
        let path = self.directory.join(LOAN);
        if let Some(loan) = loan {
            let bytes = loan.to_bytes()?;
            act_as(self.user, || {
                fs::write(&path, bytes)
                    .map_err(|cause| Error::io(format_args!("write {}", path.display()), cause))
            })?;
        }
        let parts: Vec<_> =
            self.directory.as_os_str().as_encoded_bytes().split(|&byte| byte == b'%').collect();
        let pattern = [&parts.join(&b"%%"[..]), &b"/%p.json"[..]].concat();
        Ok([
            (Loan::OUTPUT_VARIABLE, Some(OsString::from_vec(pattern))),
            (Loan::VARIABLE, loan.map(|_| path.into())),
        ])
    }

    /// Takes what each process of the command has saved, in the order of their ids.
    pub(super) fn collect(&self) -> Result<Vec<Result<Loaded, Error>>, Error> {
        let saved = |entry: fs::DirEntry| {
            let process: u32 = entry.file_name().to_str()?.strip_suffix(".json")?.parse().ok()?;
            entry.file_type().ok()?.is_file().then(|| (process, entry.path()))
        };
        let take = |(process, path): (u32, PathBuf)| {
            let loaded = load(&path);
            fs::remove_file(&path)
                .map_err(|cause| Error::io(format_args!("remove {}", path.display()), cause))?;
            Ok(Loaded { name: format!("process {process}"), ..loaded? })
        };
        act_as(self.user, || {
            let mut files: Vec<_> =
                fs::read_dir(&self.directory).into_iter().flatten().flatten().filter_map(saved).collect();
            files.sort();
            Ok(files.into_iter().map(take).collect())
        })
    }
}

impl Drop for Exchange<'_> {
    fn drop(&mut self) {
        let _ = act_as(self.user, || Ok(fs::remove_dir_all(&self.directory)));
    }
}
