//! The commit that the current directory is at.

use std::os::unix::process::CommandExt;
use std::process::{Command, Output, Stdio};

use rawpmc_model::report::Revision;

use crate::user::User;

/// It is empty outside a repository, and if there is no git. A repository can make git run programs, so git runs
/// as `user`.
pub(crate) fn revision(user: Option<&User>) -> Revision {
    let git = |arguments: &str| -> Option<Output> {
        let mut git = Command::new("git");
        if let Some(user) = user {
            git.uid(user.uid().as_raw()).gid(user.gid().as_raw()).envs(user.environment());
        }
        git.arg("--no-optional-locks").args(arguments.split(' ')).stdin(Stdio::null()).output().ok()
    };
    let head =
        git("rev-list --max-count=1 --timestamp HEAD --").map(|output| output.stdout).unwrap_or_default();
    let head = String::from_utf8_lossy(&head);
    let Some((time, commit)) = head.trim().split_once(' ') else { return Revision::default() };
    let changes = git("status --porcelain --untracked-files=no");
    Revision {
        label: None,
        commit: Some(commit.into()),
        commit_time: time.parse().ok(),
        is_dirty: changes.is_some_and(|output| !output.stdout.is_empty()),
    }
}
