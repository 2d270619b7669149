//! What is wrong with some bytes, and where.

use std::fmt::{self, Display};

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Some bytes cannot be read as AMDGPU code.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Error {
    kind: ErrorKind,
    offset: u64,
    message: String,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The bytes are not AMDGPU code at all.
    Foreign,
    /// They end too early.
    Truncated,
    /// They contradict themselves or their format.
    Damaged,
    /// Their format is too old or too new.
    Unsupported,
    /// They pass one of this crate's limits.
    Limit,
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, offset: u64, message: impl Display) -> Self {
        Self { kind, offset, message: message.to_string() }
    }

    /// What kind of error this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Where the part that is wrong lies in the input.
    pub fn offset(&self) -> u64 {
        self.offset
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.kind, self.offset) {
            (ErrorKind::Foreign, 0) => f.write_str(&self.message),
            (_, offset) => write!(f, "at offset {offset:#x}: {}", self.message),
        }
    }
}
