//! The bytes beside a block of [shared memory](crate::shared), which show at its end whether it was overrun.
//!
//! The host uses such a block as freely as kernels do, so its pages are never closed.

use std::ops::Range;

use offlane_channel::{CACHE_LINE, SharedMemory};
use offlane_report::findings::Recorder;

use super::tracked::CANARY;
use super::{explain, stack};

/// The size of each canary.
pub(crate) const CANARY_MARGIN: u64 = CACHE_LINE as u64;

const PATTERN: &[u8] = [CANARY; CANARY_MARGIN as usize / CANARY.len()].as_flattened();

pub(crate) struct Canaries {
    /// The offsets of the one before the block, and of the one after it.
    offsets: [usize; 2],
    size: u64,
    /// The host's stack at the allocation.
    calls: Vec<u64>,
}

impl Canaries {
    /// Writes the canaries around `block`. Returns `None` unless this is `offlane check`.
    pub(crate) fn around(memory: &SharedMemory, block: Range<u64>) -> Option<Self> {
        Recorder::current().ok()??;
        let offsets =
            [block.start - CANARY_MARGIN, block.end].map(|it| (it - memory.address()) as usize);
        offsets.into_iter().for_each(|offset| memory.write(offset, PATTERN));
        Some(Self { offsets, size: block.end - block.start, calls: stack::callers() })
    }

    pub(crate) fn inspect(&self, memory: &SharedMemory) {
        for (offset, side) in self.offsets.into_iter().zip(["before the start", "past the end"]) {
            let mut found = [0; PATTERN.len()];
            memory.read(offset, &mut found);
            if found != PATTERN {
                explain::report(explain::shared_overrun(side, self.size, &self.calls));
            }
        }
    }
}
