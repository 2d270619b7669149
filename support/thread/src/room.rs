//! Address space that is reserved while a thread starts, so that its stack cannot use up all that
//! is left.

#![allow(unsafe_code)]

use std::io;
use std::ptr::{null_mut, without_provenance_mut};

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

/// When glibc cannot extend a heap, it maps this much.
const SPARE_BYTES: usize = 1 << 20;

/// It is free again once this is dropped.
pub(crate) struct Room {
    address: usize,
    bytes: usize,
}

impl Room {
    /// What a thread needs for its first allocations, and `other_bytes` more.
    pub(crate) fn beside(other_bytes: usize) -> io::Result<Self> {
        let bytes = other_bytes.saturating_add(SPARE_BYTES);
        // SAFETY: a new mapping, at a place of the system's choosing.
        let start =
            unsafe { mmap_anonymous(null_mut(), bytes, ProtFlags::empty(), MapFlags::PRIVATE) }?;
        Ok(Self { address: start.addr(), bytes })
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's own, and nothing points into it.
        let _ = unsafe { munmap(without_provenance_mut(self.address), self.bytes) };
    }
}
