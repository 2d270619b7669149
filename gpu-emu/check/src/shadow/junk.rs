//! Works out which bytes the host has written, although the checker cannot see the host's stores.
//!
//! The runtime fills such memory with *junk*, a bit pattern that programs are unlikely to store.
//! Whenever bytes that count as unwritten are used, each word of their granule that no longer holds
//! junk counts as written from then on.

use super::allocation::Allocation;
use super::bytes::{Bytes, GRANULE};
use super::history::Granule;

/// A function that takes the address of 256 aligned bytes, which a kernel or a copy is using, and
/// returns a bit for each of their 64 words that still holds junk.
pub type JunkWords = Box<dyn Fn(u64) -> u64 + Send + Sync>;

impl Allocation {
    /// Marks the words that the host has written. Call this before checking whether `bytes` are
    /// initialised, in the `granule` that holds `address`.
    #[inline(always)]
    pub(super) fn notice_host_stores(&self, granule: &mut Granule, address: u64, bytes: Bytes) {
        if let Some(junk) = &self.junk
            && !(bytes & !granule.written).is_empty()
        {
            granule.written = granule.written | !Bytes::of_words(junk(address - address % GRANULE));
        }
    }
}
