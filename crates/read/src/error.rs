//! Why counters could not be opened or a region has no counts, with the cure.

use std::fmt;

use crate::sys::Errno;
use crate::sys::process::effective_user;
use crate::verdict::Condition;

/// Why something could not be done. It prints as the cause, and then a `try:` line with the cure.
pub struct Error {
    /// The CPU that was to be read.
    pub cpu: usize,
    /// What stood in the way.
    pub refusal: Refusal,
}

/// The cause of an [`Error`].
#[derive(Clone, Copy, Debug)]
pub enum Refusal {
    /// The thread may run on more than one CPU.
    NotPinned,
    /// The CPU is not set up.
    NotSetUp,
    /// The CPU is set up for another user.
    NotAllowed,
    /// The set-up has no holder, since an earlier release made it.
    NoHolder,
    /// A `setup` or `reset` has begun and not finished.
    Changing,
    /// The kernel's setting forbids `rdpmc`.
    RdpmcOff,
    /// The set-up has no counter, or more than a reader takes.
    CounterCount,
    /// `rdtscp` is missing, or does not give the CPU's number.
    NoRdtscp,
    /// The counter of instructions counts something else.
    Miscounts,
    /// The record of the set-up is not whole.
    Damaged,
    /// The record is of a later format, which has this number.
    Format(u8),
    /// Another process keeps readers out.
    Locked,
    /// A region was disturbed.
    Region(Condition),
    /// A system call failed. The text completes "cannot ...".
    Io(&'static str, Errno),
}

impl Error {
    /// What went wrong.
    pub fn cause(&self) -> impl fmt::Display {
        Message { error: self, text: self.words().0 }
    }

    /// What to try.
    pub fn cure(&self) -> Option<impl fmt::Display> {
        self.words().1.map(|text| Message { error: self, text })
    }

    /// The cause and the cure, in the form of a [`Message`].
    fn words(&self) -> (&'static str, Option<&'static str>) {
        const AGAIN: Option<&str> =
            Some("sudo rawpmc status -c {cpu}, then repeat your sudo rawpmc setup -c {cpu} with its options");
        const SET_UP: Option<&str> = Some("sudo rawpmc setup -c {cpu}");
        const STAY: Option<&str> = Some("keep it on CPU {cpu}");
        match self.refusal {
            Refusal::NotPinned => {
                ("this thread is not pinned to one CPU", Some("sudo rawpmc setup -c 1, then taskset -c 1"))
            }
            Refusal::NotSetUp => ("CPU {cpu} is not set up for raw", SET_UP),
            Refusal::NotAllowed => {
                ("CPU {cpu} is set up for another user", Some("sudo rawpmc setup -c {cpu} --allow {user}"))
            }
            Refusal::NoHolder => ("an earlier rawpmc set CPU {cpu} up, and left no holder", AGAIN),
            Refusal::Changing => ("a setup or reset of CPU {cpu} is under way, or was cut short", AGAIN),
            Refusal::RdpmcOff => ("rdpmc has been switched off since the set-up", AGAIN),
            Refusal::CounterCount => ("raw reads from 1 to 16 counters", None),
            Refusal::NoRdtscp => ("rdtscp does not tell which CPU this is", None),
            Refusal::Miscounts => ("CPU {cpu} miscounts a known loop: its counters were changed", AGAIN),
            Refusal::Damaged => ("the record of the set-up is damaged", SET_UP),
            Refusal::Format(_) => (
                "the record of the set-up has format {other}, which this program's rawpmc does not read",
                SET_UP,
            ),
            Refusal::Locked => ("another process keeps /run/rawpmc/readers.lock locked", Some("lslocks")),
            Refusal::Io(..) => ("cannot {action}: {errno}", None),
            Refusal::Region(condition) => match condition {
                Condition::Clean => ("nothing disturbed it", None),
                Condition::Switched => ("the thread left its CPU for a while", None),
                Condition::BrieflyShared => ("other tasks had up to 1 % of CPU {cpu}", None),
                Condition::Unconfirmed => (
                    "the counts do not show that CPU {cpu} is still as it was set up: one is 0 and nothing \
                     shows that its counter ran, or a counter stands where perf starts its own",
                    Some("sudo rawpmc status -c {cpu}"),
                ),
                Condition::Overlong => ("the region was long enough for a counter to wrap twice", None),
                Condition::Unattributed => (
                    "the thread left CPU {cpu}, and the log of switches does not show all who ran there \
                     meanwhile, whose work raw counts too",
                    Some("shorter regions, or count through perf on another CPU"),
                ),
                Condition::NotMeasured => {
                    ("no region has been measured", Some("metrics_start, then metrics_end"))
                }
                Condition::Forked => {
                    ("these counters belong to the parent process", Some("open new ones after fork"))
                }
                Condition::Moved(_) => {
                    ("the thread ran on CPU {other}, but the counters are set up on CPU {cpu}", STAY)
                }
                Condition::MovedAndBack => ("the thread ran on another CPU than {cpu} for a while", STAY),
                Condition::SharedCpu => (
                    "other tasks had more than 1 % of CPU {cpu}, and raw counts their work too",
                    Some("keep them off CPU {cpu}, or count through perf on another CPU"),
                ),
                Condition::HolderDied => {
                    ("the holder that kept perf off CPU {cpu} was killed, or the CPU went offline", AGAIN)
                }
                Condition::NewGeneration => {
                    ("CPU {cpu} was set up again or reset", Some("open the counters again"))
                }
                Condition::Stopped(_) => ("a counter of CPU {cpu} was stopped by another tool", AGAIN),
                Condition::Overwritten(_) => {
                    ("a counter of CPU {cpu} was overwritten by another tool", AGAIN)
                }
                Condition::Unreadable => {
                    ("reading the counters was interrupted again and again, as by a debugger", None)
                }
            },
        }
    }
}

/// A text in which words in braces stand for the error's details. One such routine is a fraction of the
/// size of a `write!` for each message.
struct Message<'a> {
    error: &'a Error,
    text: &'static str,
}

impl fmt::Display for Message<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.split(['{', '}']).try_for_each(|part| match (part, self.error.refusal) {
            ("cpu", _) => self.error.cpu.fmt(f),
            ("user", _) => (effective_user() as usize).fmt(f),
            ("other", Refusal::Format(format)) => usize::from(format).fmt(f),
            ("other", Refusal::Region(Condition::Moved(cpu))) => cpu.fmt(f),
            ("action", Refusal::Io(text, _)) => Message { text, ..*self }.fmt(f),
            ("errno", Refusal::Io(_, errno)) => errno.fmt(f),
            _ => f.write_str(part),
        })
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause().fmt(f)?;
        self.cure().map_or(Ok(()), |cure| write!(f, "\n  try: {cure}"))
    }
}

// `unwrap` and a `main` that returns `Err` print this form, so it is the readable one too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
