//! The private directory through which the library inside a command learns what to count, and hands
//! its regions back. It belongs to the command's user, and is only ever touched as that user.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};

use rawpmc_linux::perf::RunSettings;
use rawpmc_linux::sys::environment::variable;
use rawpmc_model::Error;

use super::server::Server;
use crate::results::{Loaded, load};
use crate::user::{User, act_as};

const SETTINGS: &str = "counters";
const SOCKET: &str = "socket";
const MAKE_ROOM: &str = "set TMPDIR to a directory that has room";

pub(super) struct Exchange<'a> {
    user: Option<&'a User>,
    directory: PathBuf,
}

impl<'a> Exchange<'a> {
    pub(super) fn new(user: Option<&'a User>) -> Result<Self, Error> {
        let parent = variable("TMPDIR").map_or("/tmp".into(), PathBuf::from);
        let create = || {
            let mut builder = tempfile::Builder::new();
            builder.prefix("rawpmc-run-").permissions(Permissions::from_mode(0o700));
            builder.tempdir_in(path::absolute(&parent)?)
        };
        let failed = |cause: io::Error| {
            Error::io(format_args!("make a directory in {}", parent.display()), cause.kind())
                .with_cure("set TMPDIR to one that the command's user may write to")
        };
        Ok(Self { user, directory: act_as(user, || create().map_err(failed))?.keep() })
    }

    pub(super) fn directory(&self) -> &Path {
        &self.directory
    }

    /// Writes `settings` to a file for the command, and gives the variables that it needs.
    pub(super) fn offer(
        &self,
        settings: Option<&RunSettings>,
    ) -> Result<[(&'static str, Option<OsString>); 2], Error> {
        let path = self.directory.join(SETTINGS);
        self.write(RunSettings::ALL_CLAIMED, &[])?;
        if let Some(settings) = settings {
            self.write(SETTINGS, &settings.to_bytes()?)?;
        }
        let parts: Vec<_> =
            self.directory.as_os_str().as_encoded_bytes().split(|&byte| byte == b'%').collect();
        let pattern = [&parts.join(&b"%%"[..]), &b"/%p.json"[..]].concat();
        Ok([
            (RunSettings::OUTPUT_VARIABLE, Some(OsString::from_vec(pattern))),
            (RunSettings::VARIABLE, settings.map(|_| path.into())),
        ])
    }

    /// A new socket for the next execution. `None` if the directory's name is too long for one, and the threads
    /// then open their events themselves.
    pub(super) fn listen(&self) -> Option<Server> {
        let path = self.directory.join(SOCKET);
        let replace = || {
            let _ = fs::remove_file(&path);
            Ok(Server::listen(&path).ok())
        };
        act_as(self.user, replace).ok()?
    }

    fn write(&self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        let path = self.directory.join(name);
        let failed = |cause| Error::io(format_args!("write {}", path.display()), cause).with_cure(MAKE_ROOM);
        act_as(self.user, || fs::write(&path, bytes).map_err(failed))
    }

    /// Takes what each process of the command has saved, in the order of their ids. A process that could not
    /// save its regions gives an error.
    pub(super) fn collect(&self) -> Result<Vec<Result<Loaded, Error>>, Error> {
        let numbered = |entry: fs::DirEntry| {
            let number: u32 = entry.file_name().to_str()?.split('.').next()?.parse().ok()?;
            Some((number % RunSettings::PID_LIMIT, entry.path()))
        };
        act_as(self.user, || {
            let mut files: Vec<_> =
                fs::read_dir(&self.directory).into_iter().flatten().flatten().filter_map(numbered).collect();
            files.sort();
            let mut results: Vec<_> =
                files.iter().filter_map(|(process, path)| take(*process, path)).collect();
            name_ranks(&mut results);
            if !self.directory.join(RunSettings::ALL_CLAIMED).exists() {
                let cause = format!("some process could not write in {}", self.directory.display());
                results.push(Err(Error::unavailable(cause).with_cure(MAKE_ROOM)));
            }
            Ok(results)
        })
    }
}

/// Calls each process that has a rank by that rank. Processes that share one, as after a fork, keep their ids too.
fn name_ranks(results: &mut [Result<Loaded, Error>]) {
    let rank_of = |result: &Loaded| result.report.machine.as_ref()?.rank;
    let mut processes: HashMap<u32, usize> = HashMap::new();
    results.iter().flatten().filter_map(rank_of).for_each(|rank| *processes.entry(rank).or_default() += 1);
    for result in results.iter_mut().flatten() {
        result.name = match rank_of(result) {
            Some(rank) if processes[&rank] == 1 => format!("rank {rank}"),
            Some(rank) => format!("rank {rank}, {}", result.name),
            None => continue,
        };
    }
}

/// Reads and removes the file that `process` left. `None` if it is none of ours.
fn take(process: u32, path: &Path) -> Option<Result<Loaded, Error>> {
    let result = match path.extension()?.to_str()? {
        "json" if fs::symlink_metadata(path).ok()?.is_file() => {
            load(path).map(|loaded| Loaded { name: format!("process {process}"), ..loaded })
        }
        RunSettings::UNSAVED => {
            let program = fs::read_link(path).ok()?;
            Err(Error::unavailable(format!(
                "process {process} ({}) did not save them: it ended by _exit, exec or a signal, is still \
                 running, or found TMPDIR full",
                program.display()
            ))
            .with_cure("let it return from main or call exit, and wait for it"))
        }
        _ => return None,
    };
    let removed = fs::remove_file(path);
    Some(removed.map_err(|cause| Error::io(format_args!("remove {}", path.display()), cause)).and(result))
}

impl Drop for Exchange<'_> {
    fn drop(&mut self) {
        let _ = act_as(self.user, || Ok(fs::remove_dir_all(&self.directory)));
    }
}
