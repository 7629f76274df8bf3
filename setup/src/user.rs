//! The user whom root acts for: the one who called `sudo`, or one that was named.

use std::ffi::CString;
use std::path::PathBuf;

use nix::unistd::{self, Gid, Uid};
use rawpmc_model::Error;

/// A user with the groups that logging in would give.
#[derive(Clone, Debug)]
pub(crate) struct User {
    uid: Uid,
    gid: Gid,
    groups: Vec<Gid>,
    /// `None` if the password database lacks the user, as in many containers.
    account: Option<unistd::User>,
}

impl User {
    /// The user who called `sudo`. `None` unless this process is root and that user is not.
    pub(crate) fn sudo_caller() -> Result<Option<Self>, Error> {
        if !Uid::effective().is_root() {
            return Ok(None);
        }
        match id_in("SUDO_UID")?.map(Uid::from_raw) {
            Some(uid) if !uid.is_root() => Self::new(uid, id_in("SUDO_GID")?.map(Gid::from_raw)).map(Some),
            _ => Ok(None),
        }
    }

    /// The user with this name or number.
    pub(crate) fn named(name: &str) -> Result<Self, Error> {
        let listed = unistd::User::from_name(name).ok().flatten().map(|account| account.uid);
        let uid = listed.or_else(|| parse_id(name).map(Uid::from_raw)).ok_or_else(|| {
            Error::invalid(format!("there is no user `{name}`")).with_cure("one that `getent passwd` lists")
        })?;
        Self::new(uid, None)
    }

    fn new(uid: Uid, gid: Option<Gid>) -> Result<Self, Error> {
        let unknown = |cause| Error::io(format_args!("look up user {uid}"), cause);
        let account = unistd::User::from_uid(uid).ok().flatten();
        let gid = gid.or(account.as_ref().map(|account| account.gid)).ok_or_else(|| {
            Error::invalid(format!("user {uid} has no account, and so no group"))
                .with_cure("one that `getent passwd` lists")
        })?;
        let groups = match account.as_ref().and_then(|account| CString::new(&*account.name).ok()) {
            Some(name) => unistd::getgrouplist(&name, gid).map_err(unknown)?,
            None => vec![gid],
        };
        Ok(Self { uid, gid, groups, account })
    }

    pub(crate) fn uid(&self) -> Uid {
        self.uid
    }

    pub(crate) fn gid(&self) -> Gid {
        self.gid
    }

    pub(crate) fn home(&self) -> Option<PathBuf> {
        Some(self.account.as_ref()?.dir.clone())
    }

    /// The variables that name the user, which `sudo` has set to root's.
    pub(crate) fn environment(&self) -> Vec<(&'static str, &std::ffi::OsStr)> {
        let Some(account) = &self.account else { return Vec::new() };
        let name = account.name.as_ref();
        vec![("HOME", account.dir.as_os_str()), ("USER", name), ("LOGNAME", name)]
    }

    /// Becomes this user for good. It only makes system calls, so it may run between `fork` and `exec`.
    pub(crate) fn assume(&self) -> nix::Result<()> {
        unistd::setgroups(&self.groups)?;
        unistd::setresgid(self.gid, self.gid, self.gid)?;
        unistd::setresuid(self.uid, self.uid, self.uid)
    }

    /// Does `action` with this user's rights to files, and then is root again.
    pub(crate) fn act<T>(&self, action: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        let failed = |cause| Error::io(format_args!("act as user {}", self.uid), cause);
        let (uid, gid, groups) = (Uid::effective(), Gid::effective(), unistd::getgroups().map_err(failed)?);
        let changed = unistd::setgroups(&self.groups)
            .and_then(|()| unistd::setegid(self.gid))
            .and_then(|()| unistd::seteuid(self.uid));
        let outcome = changed.map_err(failed).and_then(|()| action());
        let restored = unistd::seteuid(uid)
            .and_then(|()| unistd::setegid(gid))
            .and_then(|()| unistd::setgroups(&groups));
        outcome.and_then(|value| restored.map(|()| value).map_err(failed))
    }
}

/// Does `action` as `user`, or as the present user if that is `None`.
pub(crate) fn act_as<T>(user: Option<&User>, action: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    match user {
        Some(user) => user.act(action),
        None => action(),
    }
}

/// Parses the number of a user or group. `u32::MAX` is refused: the kernel takes it to mean "no change", and the
/// process would stay root.
fn parse_id(text: &str) -> Option<u32> {
    text.trim().parse().ok().filter(|&id| id != u32::MAX)
}

fn id_in(variable: &str) -> Result<Option<u32>, Error> {
    let Some(text) = rawpmc_linux::sys::environment::variable(variable) else { return Ok(None) };
    text.to_str().and_then(parse_id).map(Some).ok_or_else(|| {
        Error::invalid(format!("{variable} is `{}`, which is no id", text.display())).with_cure("unset it")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_is_found_by_name_or_number_and_the_id_that_changes_nothing_is_refused() {
        for root in ["root", "0"] {
            assert!(User::named(root).unwrap().uid().is_root());
        }
        for name in ["no such user", "4294967295", "-1"] {
            assert!(User::named(name).unwrap_err().to_string().contains("there is no user"), "{name}");
        }
    }
}
