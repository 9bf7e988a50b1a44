//! The crate's one error type.

use std::{fmt, io};

/// What went wrong, in broad terms. The message says the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An option is unknown, malformed, or matched nothing.
    Option,
    /// A file, a sink or the system failed.
    Io,
    /// The input is no trace that this version can read.
    Format,
    /// The request does not fit the moment, as when a session is already running.
    State,
}

/// An error whose message names the cause.
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    io_kind: io::ErrorKind,
}

impl Error {
    /// What went wrong, in broad terms.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    #[doc(hidden)]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), io_kind: io::ErrorKind::Other }
    }

    #[doc(hidden)]
    pub fn option(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Option, message)
    }

    #[doc(hidden)]
    pub fn state(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::State, message)
    }

    #[doc(hidden)]
    pub fn io(doing: impl fmt::Display, cause: io::Error) -> Self {
        Self { message: format!("{doing}: {cause}"), ..cause.into() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(cause: io::Error) -> Self {
        Self { kind: ErrorKind::Io, message: cause.to_string(), io_kind: cause.kind() }
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::new(error.io_kind, error)
    }
}
