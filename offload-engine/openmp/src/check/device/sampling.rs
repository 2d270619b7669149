//! Recording some of one launch's accesses to a block, so that the host can compare it with another launch.
//!
//! The pages and the number of accesses on each depend only on the block's size. So two kernels that go
//! through the same elements record the same ones, whatever the timing.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::check::protocol::{PAGE, Sample, append, length};
use crate::check::stack;
use crate::check::x86_64::{Faulted, LoadUse};

/// So many pages are sampled at most, and they share so many steps.
const BOUNDS: (u64, u64) = (16, 1024);

#[derive(Debug, Default)]
pub(super) struct Sampling {
    /// The pages that are still being sampled, each with the steps that it has left.
    pages: BTreeMap<u64, u64>,
    /// By the instruction and by whether it writes. `None` is a load whose bytes the program may not need.
    samples: BTreeMap<(u64, bool), Option<Sample>>,
}

impl Sampling {
    /// Samples `pages`: evenly spaced ones from the first to the last, or all if the cost is not bounded.
    pub(super) fn new(pages: &Range<u64>, is_bounded: bool) -> Self {
        let all = length(pages) / PAGE;
        let (count, steps) = if is_bounded {
            (all.min(BOUNDS.0), BOUNDS.1 / all.clamp(1, BOUNDS.0))
        } else {
            (all, u64::MAX)
        };
        let page = |index: u64| pages.start + index * (all - 1) / (count - 1).max(1) * PAGE;
        Self {
            pages: (0..count).map(|index| (page(index), steps)).collect(),
            samples: BTreeMap::new(),
        }
    }

    pub(super) fn pages(&self) -> impl Iterator<Item = u64> {
        self.pages.keys().copied()
    }

    pub(super) fn has_page(&self, page: u64) -> bool {
        self.pages.contains_key(&page)
    }

    /// Records the instruction at `position`, which has faulted on `page`. `block` has the bytes that count.
    /// Returns whether the page was being sampled.
    pub(super) fn record(
        &mut self,
        page: u64,
        position: u64,
        faulted: &Faulted,
        block: &Range<u64>,
    ) -> bool {
        let Some(steps) = self.pages.get_mut(&page) else { return false };
        *steps -= 1;
        if *steps == 0 {
            self.pages.remove(&page);
        }
        let touches =
            faulted.touches.iter().filter(|it| it.is_exact && block.contains(&it.bytes.start));
        for touch in touches.filter(|_| !faulted.is_atomic()) {
            let sample = self.samples.entry((position, touch.writes)).or_insert_with(|| {
                let is_needed = touch.writes
                    || matches!(faulted.load_use(), LoadUse::Computed | LoadUse::Copied);
                is_needed.then(|| Sample {
                    writes: touch.writes,
                    stack: stack::of_kernel(position),
                    bytes: Vec::new(),
                })
            });
            sample.iter_mut().for_each(|sample| append(&mut sample.bytes, touch.bytes.clone()));
        }
        true
    }

    pub(super) fn into_samples(self) -> impl Iterator<Item = Sample> {
        self.samples.into_values().flatten()
    }
}
