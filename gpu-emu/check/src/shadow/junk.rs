//! Telling which bytes the host has written, where its stores cannot be seen.
//!
//! Such memory begins as junk. Whenever bytes that count as unwritten are used, each word of their
//! granule that is no longer junk counts as written from then on.

use super::allocation::Allocation;
use super::bytes::{Bytes, GRANULE};
use super::history::Granule;

/// Given the address of 256 aligned bytes that a kernel or a copy is using, it returns a bit for each
/// of their 64 words that still holds junk.
pub type JunkWords = Box<dyn Fn(u64) -> u64 + Send + Sync>;

impl Allocation {
    /// Call it before `bytes` of the `granule` that holds `address` are judged.
    #[inline(always)]
    pub(super) fn notice_host_stores(&self, granule: &mut Granule, address: u64, bytes: Bytes) {
        if let Some(junk) = &self.junk
            && !(bytes & !granule.written).is_empty()
        {
            granule.written = granule.written | !Bytes::of_words(junk(address - address % GRANULE));
        }
    }
}
