//! The library's one error type: what went wrong, and the cure.

use std::fmt::{self, Display};
use std::sync::Arc;

use rawpmc_read::Refusal;

use crate::report::text::printable_lines;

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

/// Why something could not be done. Prints as the cause, then a `try:` line with the cure.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Arc<Details>);

/// Behind one pointer, and built out of line, so that the many places that can fail stay small.
#[derive(PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    cause: String,
    cure: Option<String>,
}

impl Error {
    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    #[cold]
    #[inline(never)]
    fn new(kind: ErrorKind, cause: &dyn Display, cure: Option<&dyn Display>) -> Self {
        Self(Arc::new(Details { kind, cause: format!("{cause}"), cure: cure.map(|cure| format!("{cure}")) }))
    }

    pub fn invalid(cause: impl Display) -> Self {
        Self::new(ErrorKind::InvalidInput, &cause, None)
    }

    pub fn unavailable(cause: impl Display) -> Self {
        Self::new(ErrorKind::Unavailable, &cause, None)
    }

    /// `action` completes "cannot ...".
    pub fn io(action: impl Display, cause: impl Display) -> Self {
        Self::new(ErrorKind::Io, &format_args!("cannot {action}: {cause}"), None)
    }

    /// What stood in the way of reading the set-up of `cpu`.
    pub fn of_reader(cpu: usize, refusal: Refusal) -> Self {
        let kind = match refusal {
            Refusal::Io(..) => ErrorKind::Io,
            Refusal::Damaged => ErrorKind::InvalidInput,
            _ => ErrorKind::Unavailable,
        };
        let error = rawpmc_read::Error { cpu, refusal };
        Self(Arc::new(Details { kind, cause: error.cause(), cure: error.cure() }))
    }

    #[must_use]
    pub fn with_cure(self, cure: impl Display) -> Self {
        self.reworded(None, Some(&cure))
    }

    /// Puts `context` and a colon before the cause.
    #[must_use]
    pub fn in_context(self, context: impl Display) -> Self {
        self.reworded(Some(&context), None)
    }

    #[inline(never)]
    fn reworded(self, context: Option<&dyn Display>, cure: Option<&dyn Display>) -> Self {
        let Details { kind, cause, cure: old_cure } = &*self.0;
        let cure = cure.or(old_cure.as_ref().map(|cure| cure as &dyn Display));
        match context {
            Some(context) => Self::new(*kind, &format_args!("{context}: {cause}"), cure),
            None => Self::new(*kind, cause, cure),
        }
    }

    /// The cause and the cure on one line, as a result gives the reason for an absent value.
    pub fn one_line(&self) -> String {
        match &self.0.cure {
            Some(cure) => format!("{}; try: {cure}", self.0.cause),
            None => self.0.cause.clone(),
        }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable_lines(&self.0.cause))?;
        self.0.cure.iter().try_for_each(|cure| write!(f, "\n  try: {}", printable_lines(cure)))
    }
}

// `unwrap` and a `main` that returns `Err` print this form, so it is the readable one too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
