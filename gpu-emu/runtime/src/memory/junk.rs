//! Filling fresh memory with junk under `offlane check`.
//!
//! A program that relies on fresh memory being zero then gets a wrong result, as it may on
//! hardware. If the host can write the memory without the checker seeing it, the junk also tells
//! the checker which words nothing has written.

#![allow(unsafe_code)]

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use offlane_check::JunkWords;

use super::{Allocation, GRANULE, Memory};

/// This value is large and negative both as an integer and as a float of any size, and its bytes
/// all differ.
const JUNK: u32 = 0xc9a5_cdb7;

/// Filling commits the pages, so only this many bytes at each end are filled.
const REACH: u64 = 2 << 20;

/// Once this many bytes of junk have been freed without being used, only allocations of one page
/// are filled.
const MOST_WASTED: u64 = 256 << 20;

/// In an allocation larger than this, a word of data may equal the junk by chance. There, only an
/// aligned pair of junk words counts as uninitialised.
const LARGEST_BY_WORDS: u64 = 64 << 10;

impl Memory {
    /// Fills `allocation`. Call this when the client has just been given the allocation, before it
    /// is protected. `is_hosts` says that the host may write it without the checker seeing that.
    pub(crate) fn fill_with_junk(&self, allocation: &Allocation, is_hosts: bool) {
        let Allocation { start, size, checker: Some(checker), .. } = allocation else { return };
        let is_affordable = *size <= GRANULE || self.wasted_junk.load(Relaxed) < MOST_WASTED;
        let (reach, end) =
            (if is_affordable { REACH } else { 0 }, start + size.next_multiple_of(8));
        let head = *start..end.min(start + reach);
        allocation.unused_junk.store((end - start).min(2 * reach), Relaxed);
        for part in [head.clone(), head.end.max(end.saturating_sub(reach))..end] {
            let start = std::ptr::with_exposed_provenance_mut::<u32>(part.start as usize);
            // SAFETY: the bytes are in the pages of a live allocation, which nobody else is using
            // yet.
            unsafe { std::slice::from_raw_parts_mut(start, (part.end - part.start) as usize / 4) }
                .fill(JUNK);
        }
        if is_hosts {
            checker.renew(*start, Some(junk_words(*size > LARGEST_BY_WORDS)));
        }
    }
}

impl Allocation {
    /// Records that a kernel or a copy is about to use the allocation, so its junk was not wasted.
    #[inline]
    pub(crate) fn note_use(&self) {
        if self.unused_junk.load(Relaxed) != 0 {
            self.unused_junk.store(0, Relaxed);
        }
    }
}

fn junk_words(needs_pairs: bool) -> JunkWords {
    const EVEN: u64 = 0x5555_5555_5555_5555;
    const _: () = assert!(GRANULE.is_multiple_of(256));
    Box::new(move |address| {
        // SAFETY: the checker asks only about a page that a kernel or a copy is using, and any bits
        // are a valid atomic.
        let words =
            unsafe { &*std::ptr::with_exposed_provenance::<[AtomicU32; 64]>(address as usize) };
        let junk =
            words.iter().rev().fold(0, |all, it| all << 1 | u64::from(it.load(Relaxed) == JUNK));
        if needs_pairs { (junk & junk >> 1 & EVEN) * 3 } else { junk }
    })
}
