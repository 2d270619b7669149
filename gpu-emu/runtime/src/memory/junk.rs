//! Filling fresh memory with junk under `offlane check`.
//!
//! A program that leans on zeros then gets a wrong result, as it may on hardware. Where the host can write
//! the memory unseen, the junk also tells the checker which words nothing has written.

#![allow(unsafe_code)]

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use offlane_check::JunkWords;

use super::{Allocation, GRANULE};

/// It is large and negative as an integer, and as a float of any size, and its bytes differ.
const JUNK: u32 = 0xc9a5_cdb7;

/// Filling commits the pages, so only this many bytes at each end are filled.
const REACH: u64 = 2 << 20;

/// In a larger allocation, one word of data may equal the junk by chance. There it takes a pair.
const LARGEST_BY_WORDS: u64 = 64 << 10;

impl Allocation {
    /// Call it when the client has just been given the allocation, and nothing protects it. With
    /// `is_hosts`, the host may write it unseen.
    pub(crate) fn fill_with_junk(&self, is_hosts: bool) {
        let Some(checker) = &self.checker else { return };
        let end = self.start + self.size.next_multiple_of(8);
        let head = self.start..end.min(self.start + REACH);
        for part in [head.clone(), head.end.max(end.saturating_sub(REACH))..end] {
            let start = std::ptr::with_exposed_provenance_mut::<u32>(part.start as usize);
            // SAFETY: the bytes are in the pages of a live allocation, which nobody else is using yet.
            unsafe { std::slice::from_raw_parts_mut(start, (part.end - part.start) as usize / 4) }
                .fill(JUNK);
        }
        if is_hosts {
            checker.renew(self.start, Some(junk_words(self.size > LARGEST_BY_WORDS)));
        }
    }
}

fn junk_words(needs_pairs: bool) -> JunkWords {
    const EVEN: u64 = 0x5555_5555_5555_5555;
    const _: () = assert!(GRANULE.is_multiple_of(256));
    Box::new(move |address| {
        // SAFETY: the checker asks only about a page that a kernel or a copy is using, and any bits are a
        // valid atomic.
        let words =
            unsafe { &*std::ptr::with_exposed_provenance::<[AtomicU32; 64]>(address as usize) };
        let junk =
            words.iter().rev().fold(0, |all, it| all << 1 | u64::from(it.load(Relaxed) == JUNK));
        if needs_pairs { (junk & junk >> 1 & EVEN) * 3 } else { junk }
    })
}
