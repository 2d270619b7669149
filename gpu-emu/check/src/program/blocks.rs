//! The blocks that a pool has cut from one allocation. Kernels may use no other part of it.

use std::collections::BTreeMap;
use std::ops::Range;

use offlane_isa::each_lane;

use crate::access::SharedAccess;

/// A part of an allocation that a pool has handed out.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Block {
    /// The bytes that were asked for.
    pub range: Range<u64>,
    /// Whether it has gone back to the pool.
    pub is_freed: bool,
}

/// By their starts. No two overlap, and a freed one is kept until another takes its place.
#[derive(Default)]
pub(crate) struct Blocks(BTreeMap<u64, Block>);

impl Blocks {
    pub(crate) fn insert(&mut self, range: Range<u64>) {
        while let Some((&start, _)) =
            self.0.range(..range.end).next_back().filter(|(_, it)| it.range.end > range.start)
        {
            self.0.remove(&start);
        }
        self.0.insert(range.start, Block { range, is_freed: false });
    }

    /// Returns the bytes of the block that begins at `start`, unless there is none or it was freed before.
    pub(crate) fn free(&mut self, start: u64) -> Option<Range<u64>> {
        let block = self.0.get_mut(&start)?;
        (!std::mem::replace(&mut block.is_freed, true)).then(|| block.range.clone())
    }

    /// The block that holds `address`, or else the one before it, since most overruns go forwards.
    pub(crate) fn near(&self, address: u64) -> Option<&Block> {
        self.0.range(..=address).next_back().or_else(|| self.0.iter().next()).map(|it| it.1)
    }

    /// Those of `lanes` whose items are in no block that is in use.
    pub(crate) fn stray_lanes(&self, access: &SharedAccess<'_>, lanes: u64) -> u64 {
        // Compilers widen a scalar load.
        let (size, mut allowed) = (if access.is_scalar { 1 } else { access.size.into() }, 0..0);
        let is_stray = |&lane: &usize| {
            let address = access.addresses.lane(lane);
            if !allowed.contains(&address) {
                let block = self.near(address).filter(|it| !it.is_freed);
                allowed = block.map_or(0..0, |it| it.range.clone());
            }
            address < allowed.start || address + size > allowed.end
        };
        each_lane(lanes).filter(is_stray).fold(0, |all, lane| all | 1 << lane)
    }
}
