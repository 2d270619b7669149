//! The log: a sequence of chunks, each a whole number of pages and written by one track.
//!
//! A chunk is a [`ChunkHeader`] and then records, up to a zero word. A record's first word is
//! written last, so a record is whole or absent whenever its writer dies. The log lives only until
//! its session ends; [`MAGIC`] changes with the format, so that one from another version is skipped.

use bytemuck::{Pod, Zeroable};

use crate::process::Origin;

pub(crate) const MAGIC: u64 = u64::from_le_bytes(*b"offlane3");

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct ChunkHeader {
    pub(crate) magic: u64,
    pub(crate) bytes: u32,
    /// The host on whose behalf the track records.
    pub(crate) host: u32,
    pub(crate) pid: u32,
    pub(crate) tid: u32,
    pub(crate) origin: Origin,
}

/// Set in the `tid` of a track that stands for a GPU's queue. No thread's id is that large.
pub(crate) const QUEUE: u32 = 1 << 30;

pub(crate) const HEADER_WORDS: usize = size_of::<ChunkHeader>() / 8;

/// A record's first word has its kind in the top three bits, and below them a time or a length.
pub(crate) const KIND_SHIFT: u32 = 61;

/// A kernel's start time. The next word holds the number of its name, and in the upper bits its
/// duration once it has ended.
pub(crate) const KERNEL: u64 = 1;

/// A transfer's start time. It is followed by the same word as for a kernel, and then by its size.
pub(crate) const TRANSFER: u64 = 2;

/// The length of a name. It is followed by the name's number on this track, and then by its bytes.
pub(crate) const NAME: u64 = 3;

/// A task's start time. It is followed by the same word as for a kernel, and then by its id, its
/// group's id and its queue.
pub(crate) const TASK: u64 = 4;

/// Set in the number of a task's queue, which is shown as a thread. No thread's id is that large.
pub(crate) const TASK_QUEUE: u32 = 1 << 29;

/// A dependency. It is followed by the id of what was waited for, and then by the id of the task
/// that waited.
pub(crate) const ARROW: u64 = 5;

pub(crate) const NAME_BITS: u32 = 18;
pub(crate) const NAME_MASK: u64 = (1 << NAME_BITS) - 1;

/// Longer names are cut. Those of C++ templates can be far longer than a page.
pub(crate) const NAME_BYTES: usize = 1 << 20;
