//! The fixed limits. Passing one gives [`Error::Limit`] and changes nothing.

use crate::{Error, Result};

/// Pipelines open at once in one process.
pub const PIPELINES: usize = 512;

/// Buffers and slices in one call.
pub const OPERANDS: usize = 16_384;

/// Bytes of data in one call, and bytes in its reply.
pub const MESSAGE_BYTES: usize = 1 << 30;

/// Bytes in one buffer.
pub const BUFFER_BYTES: usize = 1 << 40;

/// Bytes in the name or the signature of a function, or the path of a library.
pub const NAME_BYTES: usize = 4096;

/// CPUs are numbered below this.
pub const CPUS: usize = 1024;

#[inline]
pub(crate) fn check(what: &'static str, value: usize, limit: usize) -> Result<()> {
    if value <= limit { Ok(()) } else { Err(Error::Limit { what, value, limit }) }
}
