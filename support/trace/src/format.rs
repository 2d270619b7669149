//! The log: a sequence of chunks, each a whole number of pages and written by one track.
//!
//! A chunk is a [`ChunkHeader`] and then records, up to a zero word. A record's first word is
//! written last, so a record is whole or absent whenever its writer dies. The log lives only until
//! its session ends; [`MAGIC`] changes with the format, so that one from another version is skipped.

use bytemuck::{Pod, Zeroable};

pub(crate) const MAGIC: u64 = u64::from_le_bytes(*b"offlane1");

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct ChunkHeader {
    pub(crate) magic: u64,
    pub(crate) bytes: u32,
    /// The host on whose behalf the track records.
    pub(crate) host: u32,
    pub(crate) pid: u32,
    pub(crate) tid: u32,
}

pub(crate) const HEADER_WORDS: usize = size_of::<ChunkHeader>() / 8;

/// A record's first word has its kind in the top two bits, and below them a time or a length.
pub(crate) const KIND_SHIFT: u32 = 62;

/// The start of a kernel. Then its name's number, with its duration above once it has ended.
pub(crate) const KERNEL: u64 = 1;

/// The start of a transfer. Then the same word as for a kernel, and its size.
pub(crate) const TRANSFER: u64 = 2;

/// The length of a name. Then its number on this track, and its bytes.
pub(crate) const NAME: u64 = 3;

pub(crate) const NAME_BITS: u32 = 18;
pub(crate) const NAME_MASK: u64 = (1 << NAME_BITS) - 1;

/// Longer names are cut, so that any record fits in the smallest chunk.
pub(crate) const NAME_BYTES: usize = 2048;

/// Nanoseconds on the monotonic clock.
#[inline]
pub(crate) fn now() -> u64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    (time.tv_sec * 1_000_000_000 + time.tv_nsec).cast_unsigned()
}
