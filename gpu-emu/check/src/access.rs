//! An access to memory that waves share, as the rules for races see it.

use offlane_isa::{LANES, LaneAddresses, Vector};

/// The lanes of one instruction that go to one kind of memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SharedAccess<'a> {
    /// What they do there.
    pub(crate) kind: AccessKind,
    /// Whether `addresses` are offsets into LDS.
    pub(crate) is_lds: bool,
    /// Whether the scalar unit made it. It counts as lane 0.
    pub(crate) is_scalar: bool,
    /// Whether it is an update that swaps a value in, as the operations of a lock do.
    pub(crate) is_swap: bool,
    /// The bytes of each lane's item.
    pub(crate) size: u32,
    /// A bit for each lane that takes part.
    pub(crate) lanes: u64,
    /// Those that write something else than is there.
    pub(crate) changing: u64,
    /// For each lane of a store, a hash of what it writes and where.
    pub(crate) digests: Option<&'a Vector>,
    /// The first byte of each item.
    pub(crate) addresses: &'a LaneAddresses,
    /// The number of the wave.
    pub(crate) wave: u32,
    /// The address of the instruction.
    pub(crate) pc: u64,
}

/// The undefined bytes of an access. There are almost never any, and then they cost one test.
pub(crate) struct Gaps {
    is_empty: bool,
    /// For each lane, a bit for each byte of its item.
    lanes: [u64; LANES],
}

impl Default for Gaps {
    fn default() -> Self {
        Self { is_empty: true, lanes: [0; LANES] }
    }
}

impl Gaps {
    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.is_empty
    }

    #[inline(always)]
    pub(crate) fn clear(&mut self) {
        if !self.is_empty {
            *self = Self::default();
        }
    }

    pub(crate) fn add(&mut self, lane: usize, byte: u64) {
        self.lanes[lane] |= 1 << byte;
        self.is_empty = false;
    }

    pub(crate) fn has(&self, lane: usize, byte: u64) -> bool {
        self.lanes[lane] >> byte & 1 != 0
    }

    /// The first lane whose whole item of `size` bytes is undefined.
    pub(crate) fn whole(&self, size: u8) -> Option<usize> {
        self.lanes.iter().position(|&bytes| bytes == (1 << size) - 1)
    }
}

/// As much of an access's intent as machine code shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AccessKind {
    /// An ordinary load.
    Load,
    /// A load that expects others to write: one past the cache, or one that a loop repeats.
    Poll,
    /// A store. An atomic one looks the same.
    Store,
    /// An atomic update whose wave does not see the old value.
    Update,
    /// An atomic update that returns the old value.
    Exchange,
}
