//! What a checker is told about a work-group as it runs.

use crate::registers::LANES;

/// Follows one work-group, and remembers which bytes of global memory and LDS are undefined.
///
/// A mask of undefined bytes has a bit for each byte of a lane's item. The emulator follows them
/// through registers and private memory, and says when they matter.
pub trait Observer {
    /// A store or an update is about to happen, and leaves these bytes undefined.
    fn write(&mut self, at: Site<'_>, access: &Access<'_>, undefined: &[u64; LANES]);
    /// A load has happened, or an update is about to. Sets the bits of the bytes that are undefined.
    fn read(&mut self, at: Site<'_>, access: &Access<'_>, undefined: &mut [u64; LANES]);
    /// Anything else.
    fn notice(&mut self, at: Site<'_>, event: Event<'_>);
}

/// Where a wave stands.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Site<'a> {
    /// The address of the instruction.
    pub pc: u64,
    /// The calls that led there, outermost first.
    pub callers: &'a [u64],
    /// The wave's number within its group.
    pub wave: u32,
}

/// The lanes of one instruction that go to one kind of memory.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Access<'a> {
    /// What they do there.
    pub kind: AccessKind,
    /// Whether `addresses` are offsets into LDS.
    pub is_lds: bool,
    /// Whether the scalar unit made it. It counts as lane 0.
    pub is_scalar: bool,
    /// Whether it is an update that swaps a value in, as the operations of a lock do.
    pub is_swap: bool,
    /// The bytes of each lane's item.
    pub size: u32,
    /// A bit for each lane that takes part.
    pub lanes: u64,
    /// Those that write something else than is there.
    pub changing: u64,
    /// For each lane, a hash of what it writes.
    pub digests: &'a [u32; LANES],
    /// The first byte of each item, which is in live memory. The rest may not be.
    pub addresses: &'a [u64; LANES],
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

/// What a wave does besides accesses.
#[derive(Clone, Copy)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants say what each field is")]
pub enum Event<'a> {
    /// It has waited until its stores to global memory are visible.
    Drained,
    /// An exchange has returned.
    Exchanged { is_lds: bool },
    /// It has read the time.
    Timed,
    /// It waits at a barrier, without the `absent` lanes of those that it began with.
    Arrived { absent: u64 },
    /// It goes on from a barrier, and so do all that have not ended.
    Released,
    /// It sleeps, or its time is up. `state` hashes its registers and private memory.
    Paused { state: &'a dyn Fn() -> u64 },
    /// It has ended.
    Ended,
    /// It has made the fault that ends the group.
    Faulted,
    /// Undefined data, which came from `origin`, has mattered to `lane`.
    Undefined { misuse: Misuse, lane: u32, origin: Origin },
}

/// How undefined data can matter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Misuse {
    /// It decides a branch, or which lanes run.
    Branch,
    /// It decides an address.
    Address,
    /// A value that is stored has been computed from it.
    Value,
}

/// The load that brought undefined data into a wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin {
    /// The address of the instruction.
    pub pc: u64,
    /// The first undefined byte that it read.
    pub address: u64,
    /// Whether `address` is an offset into LDS.
    pub is_lds: bool,
}
