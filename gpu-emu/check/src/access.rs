//! An access to memory that waves share, as the rules for races see it.

use offlane_isa::LANES;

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
    /// For each lane, a hash of what it writes.
    pub(crate) digests: &'a [u32; LANES],
    /// The first byte of each item.
    pub(crate) addresses: &'a [u64; LANES],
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
