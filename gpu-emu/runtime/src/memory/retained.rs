//! Small blocks of a GPU's memory that have been freed, and that kernels and copies still reach.
//!
//! AMD's runtime cuts such blocks from larger ones that stay mapped, and programs lean on that:
//! GCC's OpenACC runtime frees data that a queued kernel or copy has yet to use.

use std::collections::VecDeque;
use std::sync::Arc;

use super::{Allocation, Ranges};

/// The oldest blocks are dropped so that the rest hold no more than this.
const CAPACITY: u64 = 16 << 20;

#[derive(Default)]
pub(super) struct Retained {
    by_start: Ranges,
    /// Their starts, the oldest first.
    order: VecDeque<u64>,
    bytes: u64,
}

impl Retained {
    /// Returns the blocks that have had to make room.
    pub(super) fn insert(&mut self, block: Arc<Allocation>) -> Vec<Arc<Allocation>> {
        self.bytes += block.end - block.start;
        self.order.push_back(block.start);
        self.by_start.insert(block.start, block);
        let evict = || {
            let start = self.order.pop_front_if(|_| self.bytes > CAPACITY)?;
            self.by_start.remove(&start).inspect(|it| self.bytes -= it.end - it.start)
        };
        std::iter::from_fn(evict).collect()
    }

    pub(super) fn holding(&self, address: u64) -> Option<&Arc<Allocation>> {
        super::holding(&self.by_start, address)
    }
}
