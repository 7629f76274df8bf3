//! Why something failed, is absent or cannot be trusted: a code for programs, and words for people.

use std::fmt::{self, Display};

use serde::{Deserialize, Deserializer, Serialize};

/// The kind of a [`Reason`]. A program decides by this, since the words may change in any release.
///
/// Saved results have it in lower case with hyphens: `no-pmu`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Code {
    /// A name, an option or a file is wrong.
    InvalidInput,
    /// This machine or user cannot have what was asked for, and no other code says why.
    Unavailable,
    /// A file or a system call failed.
    Io,
    /// The machine shows no performance counters.
    NoPmu,
    /// This kind of core has no such event.
    NoSuchEvent,
    /// A hypervisor keeps the event from counting.
    Filtered,
    /// This user lacks the right.
    Forbidden,
    /// Other events had the counters.
    NoCounter,
    /// The events took turns at the counters, so their counts are estimates.
    Multiplexed,
    /// `raw` needs a CPU that is set up, and a thread that is pinned to it.
    NotSetUp,
    /// The set-up was changed, reset or lost.
    SetUpChanged,
    /// perf gets no counter on a CPU that is set up.
    CpuIsSetUp,
    /// `rawpmc run` has the counters, and they could not be used for a region.
    RunHasCounters,
    /// The thread left its CPU for a while.
    Switched,
    /// A thread ran on a CPU that was not counted.
    Moved,
    /// Other tasks' work was counted too.
    SharedCpu,
    /// A check could not be made.
    Unconfirmed,
    /// A counter may have wrapped unseen.
    MayHaveWrapped,
    /// No region has been measured.
    NotMeasured,
    /// The counters belong to the parent process.
    Forked,
    /// The program switched its perf events off.
    Disabled,
    /// The kernel took the events off a privileged program.
    Detached,
    /// A counter could not be read.
    Unreadable,
    /// The figure lacks some calls, threads or processes.
    Incomplete,
    /// A call was still open when its thread or the program ended, so the figure lacks it.
    LeftOpen,
    /// The result is part of a job, and the files of the other processes were not found.
    PartOfJob,
    /// There is no figure because the calls are invalid.
    Invalid,
    /// The executions of a command did not do the same work.
    PassesDisagree,
    /// The measured command did not succeed.
    CommandFailed,
    /// The parts of a result were measured in ways that do not add up.
    Mismatch,
    /// A metric lacks an input, or divides by 0.
    NoValue,
    /// The region is too short for RAPL to resolve, or a snippet for its loop.
    BelowResolution,
    /// Several threads or processes read the same energy counter.
    SharedMeter,
    /// Something distorted the energy.
    Distorted,
    /// The counts are those of one thread, and other threads of its process worked meanwhile.
    OtherThreads,
    /// Other work on the machine disturbed the timing.
    Noisy,
    // A set-up record stores a code by its position, so a new code goes here.
    /// The reason is from a file that gives no code, or one that this release does not know.
    #[default]
    #[serde(other)]
    Unknown,
}

impl Code {
    /// A reason of this kind, with no cure yet.
    pub fn because(self, cause: impl Display) -> Reason {
        Reason { code: self, cause: cause.to_string(), cure: None }
    }
}

/// A code, a cause and a cure. It prints as one line: `cause; try: cure`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(into = "String")]
#[non_exhaustive]
pub struct Reason {
    /// Its kind.
    pub code: Code,
    /// What happened.
    pub cause: String,
    /// What to try.
    pub cure: Option<String>,
}

const BEFORE_CURE: &str = "; try: ";

impl Reason {
    /// The reason that printed as `line`.
    pub fn from_line(code: Code, line: &str) -> Self {
        line.split_once(BEFORE_CURE)
            .map_or_else(|| code.because(line), |(cause, cure)| code.because(cause).with_cure(cure))
    }

    /// The same reason with this cure.
    #[must_use]
    pub fn with_cure(self, cure: impl Display) -> Self {
        Self { cure: Some(cure.to_string()), ..self }
    }

    /// Puts `context` and a colon before the cause.
    #[must_use]
    pub fn in_context(self, context: impl Display) -> Self {
        Self { cause: format!("{context}: {}", self.cause), ..self }
    }
}

/// `reasons` on one line.
pub fn joined<'a>(reasons: impl IntoIterator<Item = &'a Reason>) -> String {
    // An older file holds a reason without its code, so two reasons may read alike.
    let lines = indexmap::IndexSet::<_>::from_iter(reasons.into_iter().map(Reason::to_string));
    Vec::from_iter(lines).join("; ")
}

impl Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)?;
        self.cure.iter().try_for_each(|cure| write!(f, "{BEFORE_CURE}{cure}"))
    }
}

/// The stored form is the line alone. A result has the code under a key of its own.
impl From<Reason> for String {
    fn from(reason: Reason) -> Self {
        reason.to_string()
    }
}

impl<'de> Deserialize<'de> for Reason {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(|line| Self::from_line(Code::Unknown, &line))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_is_stored_as_its_line_and_a_code_of_a_later_release_is_unknown() {
        let reason = Code::NoPmu.because("there is none").with_cure("buy one");
        assert_eq!(serde_json::to_string(&reason).unwrap(), r#""there is none; try: buy one""#);
        let read: Reason = serde_json::from_str(r#""there is none; try: buy one""#).unwrap();
        assert_eq!((read.code, read.cure.as_deref()), (Code::Unknown, Some("buy one")));
        let codes: [Code; 2] = serde_json::from_str(r#"["no-pmu", "of-the-future"]"#).unwrap();
        assert_eq!(codes, [Code::NoPmu, Code::Unknown]);
    }
}
