//! Noticing the host's plain stores to a GPU's memory, so that the checker counts it as initialised.
//!
//! MPI makes such stores when it is given a device pointer. So in a rank of a job, new memory is filled
//! with a pattern, and before it is used, each word that no longer has the pattern counts as written.
//! Whatever is given up to bound the cost counts as written too, so this invents no finding.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::Allocation;

/// As floats of 32 or 64 bits it is all but zero, which is what new memory would otherwise hold.
const PATTERN: u64 = 0x000f_1a5e_000f_1a5e;

const WORD: u64 = 8;

/// A larger allocation is not filled, since that would commit all its pages.
const LARGEST: u64 = 64 << 20;

/// The words of one allocation that may be read in all.
const BUDGET: u64 = (1 << 30) / WORD;

/// The allocations that still have the pattern somewhere, by their start.
#[derive(Default)]
pub(super) struct HostStores(Mutex<BTreeMap<u64, Watched>>);

struct Watched {
    allocation: Arc<Allocation>,
    /// The words that had the pattern when they were last read, by their indices.
    unwritten: Vec<Range<u64>>,
    budget: u64,
}

impl HostStores {
    /// Call it before the client has the address of `allocation`.
    pub(super) fn watch(&self, allocation: Arc<Allocation>) {
        let Some(pages) = allocation.pages.as_ref().filter(|_| allocation.size <= LARGEST) else {
            return allocation.open_to_host();
        };
        let all = 0..allocation.size.div_ceil(WORD);
        pages.words()[..all.end as usize].iter().for_each(|word| word.store(PATTERN, Relaxed));
        let watched = Watched { allocation, unwritten: Vec::from([all]), budget: BUDGET };
        self.0.lock().insert(watched.allocation.start, watched);
    }

    pub(super) fn forget(&self, allocation: &Allocation) {
        self.0.lock().remove(&allocation.start);
    }

    /// Tells the checker what has been written in the allocations whose starts lie in `starts`.
    pub(super) fn notice(&self, starts: Range<u64>) {
        self.0.lock().extract_if(starts, |_, watched| !watched.update()).for_each(drop);
    }
}

impl Watched {
    /// Returns whether any word still has the pattern.
    fn update(&mut self) -> bool {
        let Allocation { start, pages: Some(pages), checker: Some(checker), .. } =
            &*self.allocation
        else {
            return false;
        };
        let cost = self.unwritten.iter().map(|it| it.end - it.start).sum();
        self.budget = self.budget.saturating_sub(cost);
        let (words, is_affordable) = (pages.words(), self.budget > 0);
        let is_unwritten = |index| is_affordable && words[index as usize].load(Relaxed) == PATTERN;
        for mut rest in std::mem::take(&mut self.unwritten) {
            while !rest.is_empty() {
                let (first, kind) = (rest.start, is_unwritten(rest.start));
                let end = (first + 1..rest.end).find(|&it| is_unwritten(it) != kind);
                rest.start = end.unwrap_or(rest.end);
                match kind {
                    true => self.unwritten.push(first..rest.start),
                    false => {
                        checker.copied(start + first * WORD, None, (rest.start - first) * WORD)
                    }
                }
            }
        }
        !self.unwritten.is_empty()
    }
}
