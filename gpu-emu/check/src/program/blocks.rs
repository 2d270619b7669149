//! The *blocks* into which a memory pool has divided one allocation. Kernels may use no other part
//! of that allocation.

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
    /// Whether the block has been returned to the pool.
    pub is_freed: bool,
}

/// Blocks by their start addresses. No two overlap, and a freed block is kept until another takes
/// its place.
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

    /// Frees the block that begins at `start` and returns its range, unless there is no such block
    /// or it was already freed.
    pub(crate) fn free(&mut self, start: u64) -> Option<Range<u64>> {
        let block = self.0.get_mut(&start)?;
        (!std::mem::replace(&mut block.is_freed, true)).then(|| block.range.clone())
    }

    /// The block that holds `address`, or else the one before it, since most overruns go forwards.
    pub(crate) fn near(&self, address: u64) -> Option<&Block> {
        self.0.range(..=address).next_back().or_else(|| self.0.iter().next()).map(|it| it.1)
    }

    /// The `lanes` whose items do not lie within a block that is in use.
    pub(crate) fn lanes_outside(&self, access: &SharedAccess<'_>, lanes: u64) -> u64 {
        // Compilers widen scalar loads, so only the first byte of one is checked.
        let (size, mut allowed) = (if access.is_scalar { 1 } else { access.size.into() }, 0..0);
        let is_outside = |&lane: &usize| {
            let address = access.addresses.lane(lane);
            if !allowed.contains(&address) {
                let block = self.near(address).filter(|it| !it.is_freed);
                allowed = block.map_or(0..0, |it| it.range.clone());
            }
            address < allowed.start || address + size > allowed.end
        };
        each_lane(lanes).filter(is_outside).fold(0, |all, lane| all | 1 << lane)
    }
}
