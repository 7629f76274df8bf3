//! Counting each instruction once across `fork` and `exec`.
//!
//! A child begins with a copy of its parent's counts, and `exec` discards them. A dump saves them and sets them to
//! 0, so Callgrind is told to make one before each function that forks or calls `exec`. It finds those by name, and
//! so misses them in a static program with no symbols, or where a program makes the system call itself. This module
//! detects that.

use std::collections::{BTreeMap, HashSet};

use rawpmc_model::{Code, Reason};

use super::dump::Dump;

/// The C library has versions of some, such as `posix_spawn@@GLIBC_2.15`.
const FORKS: [&str; 9] = [
    "fork",
    "_Fork",
    "vfork",
    "clone",
    "posix_spawn",
    "posix_spawn@*",
    "posix_spawnp",
    "posix_spawnp@*",
    "pidfd_spawn*",
];
const EXECS: [&str; 3] = ["execve", "execveat", "fexecve"];

/// The functions before which Callgrind must dump.
pub(super) fn functions() -> impl Iterator<Item = &'static str> {
    FORKS.into_iter().chain(EXECS)
}

#[derive(Default)]
pub(super) struct Forks {
    /// The number of basic blocks at each dump before a fork. A child's first dump must begin at one of them.
    forks_at: HashSet<u64>,
    processes: BTreeMap<u32, Programs>,
}

/// The programs that one process has run.
#[derive(Default)]
struct Programs {
    /// Where its first dump begins.
    first_block: Option<u64>,
    /// How many Callgrind has said that it started.
    started: u64,
    /// How many have made a dump.
    dumped: u64,
    /// Whether there is a last dump, and a new program must not follow it.
    expects_no_exec: bool,
    has_unexpected_exec: bool,
    has_ended: bool,
}

impl Forks {
    /// Callgrind has started a program in `process`.
    pub(super) fn add_start(&mut self, process: u32) {
        self.processes.entry(process).or_default().started += 1;
    }

    /// The dumps of one process must come in their order.
    pub(super) fn add_dump(&mut self, process: u32, dump: &Dump, is_final: bool) {
        let is_before_exec = dump.before.as_deref().is_some_and(|function| EXECS.contains(&function));
        if dump.before.is_some() && !is_before_exec {
            self.forks_at.insert(dump.blocks.end);
        }
        let programs = self.processes.entry(process).or_default();
        programs.first_block.get_or_insert(dump.blocks.start);
        if dump.blocks.start == 0 {
            programs.dumped += 1;
            programs.has_unexpected_exec |= programs.expects_no_exec;
        }
        (programs.expects_no_exec, programs.has_ended) = (!is_before_exec, is_final);
    }

    /// Why the total would be wrong, for a command whose first process is `first`.
    pub(super) fn why_miscounted(&self, first: u32) -> Option<Reason> {
        let is_miscounted = |(&process, programs): (&u32, &Programs)| {
            let has_parents_counts =
                process != first && programs.first_block.is_some_and(|at| !self.forks_at.contains(&at));
            let has_lost_program = programs.has_ended && programs.started > programs.dumped;
            has_parents_counts || has_lost_program || programs.has_unexpected_exec
        };
        self.processes.iter().any(is_miscounted).then(|| {
            Code::Incomplete
                .because("Callgrind missed a fork or an exec, so it counted some work twice or not at all")
                .with_cure(
                    "a program that calls the C library for these, and that is not stripped if it is static",
                )
        })
    }
}
