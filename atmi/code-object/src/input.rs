//! A slice of a file that knows its own offset, so that every failed read can report where it
//! failed.

use std::fmt::Display;

use crate::error::{Error, ErrorKind, Result};

#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    pub(crate) bytes: &'a [u8],
    /// The offset of `bytes` in the file.
    pub(crate) start: u64,
}

impl<'a> Input<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, start: 0 }
    }

    pub(crate) fn len(self) -> u64 {
        self.bytes.len() as u64
    }

    /// The `size` bytes at `offset`, which hold `what`.
    pub(crate) fn part(self, offset: u64, size: u64, what: impl Display) -> Result<Self> {
        let start = self.start.saturating_add(offset);
        match slice(self.bytes, offset, size) {
            Some(bytes) => Ok(Self { bytes, start }),
            None => {
                let end = self.start + self.len();
                let message = format_args!(
                    "{what} needs {size} bytes, but the data ends at {end:#x}; it is cut short or damaged"
                );
                Err(Error::new(ErrorKind::Truncated, start, message))
            }
        }
    }

    /// All from `offset` on, which may be nothing.
    pub(crate) fn after(self, offset: u64) -> Self {
        let offset = offset.min(self.len());
        Self { bytes: &self.bytes[offset as usize..], start: self.start + offset }
    }

    /// The little-endian number of `size` bytes at `offset`.
    pub(crate) fn number(self, offset: u64, size: u64, what: &str) -> Result<u64> {
        Ok(little_endian(self.part(offset, size, what)?.bytes))
    }

    pub(crate) fn error(self, kind: ErrorKind, message: impl Display) -> Error {
        Error::new(kind, self.start, message)
    }

    pub(crate) fn damaged(self, message: impl Display) -> Error {
        self.error(ErrorKind::Damaged, message)
    }
}

pub(crate) fn slice(bytes: &[u8], offset: u64, size: u64) -> Option<&[u8]> {
    bytes.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(size).ok()?)
}

/// The value of up to eight bytes.
pub(crate) fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}
