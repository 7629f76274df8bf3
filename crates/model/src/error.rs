//! The library's one error type: what went wrong, and the cure.

use std::fmt::{self, Display};

use rawpmc_read::{Condition, Refusal};

use crate::reason::{Code, Reason};
use crate::text::printable_lines;

/// A result whose error is an [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// The broad cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A name, option or file is wrong, and would be on any machine.
    InvalidInput,
    /// This processor, kernel or user cannot have what was asked for.
    Unavailable,
    /// A file or a system call failed.
    Io,
}

/// Why something could not be done. It prints as the cause, and then a `try:` line with the cure.
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    reason: Reason,
}

impl Error {
    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The code, the cause and the cure.
    pub fn reason(&self) -> &Reason {
        &self.reason
    }

    /// An error of the kind [`InvalidInput`](ErrorKind::InvalidInput).
    pub fn invalid(cause: impl Display) -> Self {
        Code::InvalidInput.because(cause).into()
    }

    /// An error of the kind [`Unavailable`](ErrorKind::Unavailable).
    pub fn unavailable(cause: impl Display) -> Self {
        Code::Unavailable.because(cause).into()
    }

    /// An error of the kind [`Io`](ErrorKind::Io). `action` completes "cannot ...".
    pub fn io(action: impl Display, cause: impl Display) -> Self {
        Code::Io.because(format_args!("cannot {action}: {cause}")).into()
    }

    /// The same error with a more exact code.
    #[must_use]
    pub fn with_code(mut self, code: Code) -> Self {
        self.reason.code = code;
        self
    }

    /// The same error with this cure.
    #[must_use]
    pub fn with_cure(self, cure: impl Display) -> Self {
        Self { reason: self.reason.with_cure(cure), ..self }
    }

    /// Puts `context` and a colon before the cause.
    #[must_use]
    pub fn in_context(self, context: impl Display) -> Self {
        Self { reason: self.reason.in_context(context), ..self }
    }
}

impl From<Reason> for Error {
    fn from(reason: Reason) -> Self {
        let kind = match reason.code {
            Code::InvalidInput => ErrorKind::InvalidInput,
            Code::Io => ErrorKind::Io,
            _ => ErrorKind::Unavailable,
        };
        Self { kind, reason }
    }
}

impl From<Error> for Reason {
    fn from(error: Error) -> Self {
        error.reason
    }
}

impl From<rawpmc_read::Error> for Error {
    fn from(error: rawpmc_read::Error) -> Self {
        let code = match error.refusal {
            Refusal::Io(..) => Code::Io,
            Refusal::Damaged => Code::InvalidInput,
            Refusal::NotPinned | Refusal::NotSetUp => Code::NotSetUp,
            Refusal::NotAllowed => Code::Forbidden,
            Refusal::NoHolder | Refusal::Changing | Refusal::RdpmcOff | Refusal::Miscounts => {
                Code::SetUpChanged
            }
            Refusal::CounterCount | Refusal::NoRdtscp | Refusal::Format(_) | Refusal::Locked => {
                Code::Unavailable
            }
            Refusal::Region(condition) => match condition {
                Condition::Clean | Condition::Switched => Code::Switched,
                Condition::Unconfirmed | Condition::Unattributed => Code::Unconfirmed,
                Condition::Overlong => Code::MayHaveWrapped,
                Condition::NotMeasured => Code::NotMeasured,
                Condition::Forked => Code::Forked,
                Condition::Moved(_) | Condition::MovedAndBack => Code::Moved,
                Condition::BrieflyShared | Condition::SharedCpu => Code::SharedCpu,
                Condition::Unreadable => Code::Unreadable,
                Condition::HolderDied
                | Condition::NewGeneration
                | Condition::Stopped(_)
                | Condition::Overwritten(_) => Code::SetUpChanged,
            },
        };
        Reason { code, cause: error.cause().to_string(), cure: error.cure().map(|cure| cure.to_string()) }
            .into()
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable_lines(&self.reason.cause))?;
        self.reason.cure.iter().try_for_each(|cure| write!(f, "\n  try: {}", printable_lines(cure)))
    }
}

// `unwrap` and a `main` that returns `Err` print this form, so it is the readable one too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
