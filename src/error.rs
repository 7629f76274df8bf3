//! The library's one error type: what went wrong, and the cure.

use std::fmt;

pub(crate) type Result<T> = std::result::Result<T, Error>;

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
pub struct Error {
    kind: ErrorKind,
    cause: String,
    cure: Option<String>,
}

impl Error {
    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    fn new(kind: ErrorKind, cause: String) -> Self {
        Self { kind, cause, cure: None }
    }

    #[doc(hidden)]
    pub fn invalid(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, cause.into())
    }

    #[doc(hidden)]
    pub fn unavailable(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unavailable, cause.into())
    }

    /// `action` completes "cannot ...".
    #[doc(hidden)]
    pub fn io(action: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Io, format!("cannot {action}: {cause}"))
    }

    #[doc(hidden)]
    #[must_use]
    pub fn with_cure(mut self, cure: impl Into<String>) -> Self {
        self.cure = Some(cure.into());
        self
    }

    /// Puts `context` and a colon before the cause.
    #[doc(hidden)]
    #[must_use]
    pub fn in_context(mut self, context: impl fmt::Display) -> Self {
        self.cause = format!("{context}: {}", self.cause);
        self
    }

    /// The cause and the cure on one line, as a result gives the reason for an absent value.
    #[doc(hidden)]
    pub fn one_line(&self) -> String {
        match &self.cure {
            Some(cure) => format!("{}; try: {cure}", self.cause),
            None => self.cause.clone(),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)?;
        self.cure.iter().try_for_each(|cure| write!(f, "\n  try: {cure}"))
    }
}

// `unwrap` and a `main` that returns `Err` print this form, so it is the readable one too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
