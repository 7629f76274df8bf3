//! Running the programs under test.

use std::env;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use crate::machine::NOBODY;

/// A file of the build that this test belongs to: `rawpmc`, `examples/sort`.
pub fn built(name: &str) -> PathBuf {
    let test = env::current_exe().expect("the test has a path");
    test.ancestors().nth(2).expect("tests are in target/PROFILE/deps").join(name)
}

/// The command, with `arguments` split at spaces. A `setup` is as if nobody had called it through `sudo`.
pub fn rawpmc(arguments: &str) -> Command {
    let mut command = Command::new(built("rawpmc"));
    command.args(arguments.split_whitespace());
    if arguments.starts_with("setup") {
        command.envs([("SUDO_UID", NOBODY.to_string()), ("SUDO_GID", NOBODY.to_string())]);
    }
    command
}

/// How a program ended.
#[derive(Debug)]
pub struct Outcome {
    /// Its exit status; `None` after a signal.
    pub status: Option<i32>,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Outcome {
    /// Standard output as JSON.
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|cause| panic!("{cause}: {self:?}"))
    }
}

/// Ways to run a [`Command`] in a test.
pub trait Run {
    /// Runs it with no privilege.
    fn as_nobody(&mut self) -> &mut Self;
    /// Runs it to its end.
    fn outcome(&mut self) -> Outcome;
    /// Runs it, and requires status 0.
    fn succeeds(&mut self) -> Outcome;
    /// Runs it, and requires an exit status other than 0 and `words` on standard error.
    fn fails_saying(&mut self, words: &str) -> Outcome;
}

impl Run for Command {
    fn as_nobody(&mut self) -> &mut Self {
        self.uid(NOBODY).gid(NOBODY)
    }

    fn outcome(&mut self) -> Outcome {
        let output = self.output().unwrap_or_else(|cause| panic!("{self:?}: {cause}"));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Outcome { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    #[track_caller]
    fn succeeds(&mut self) -> Outcome {
        let outcome = self.outcome();
        assert_eq!(outcome.status, Some(0), "{self:?}\n{}{}", outcome.stdout, outcome.stderr);
        outcome
    }

    #[track_caller]
    fn fails_saying(&mut self, words: &str) -> Outcome {
        let outcome = self.outcome();
        let failed = outcome.status.is_some_and(|status| status != 0);
        assert!(failed && outcome.stderr.contains(words), "expected `{words}` from {self:?}: {outcome:?}");
        outcome
    }
}
