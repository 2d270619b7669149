//! Describes a wave's access to shared memory in the form that the shadow memory needs.
//!
//! *Shared* memory is any that several waves can reach: global memory, LDS, and GCC's stacks. An
//! *item* is the bytes that one lane accesses.

use offlane_arch::Atomic;
use offlane_isa::ir::{Access, Action};
use offlane_isa::{Addresses, Context, LANES, LaneAddresses, Vector, WaveView};

use crate::hooks;

/// The lanes of one instruction that access one kind of memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SharedAccess<'a> {
    /// What the lanes do.
    pub(crate) kind: AccessKind,
    /// Whether `addresses` are offsets into LDS.
    pub(crate) is_lds: bool,
    /// Whether `addresses` lie in the private memory of the group's waves.
    pub(crate) is_stack: bool,
    /// Whether the scalar unit made the access, which then counts as lane 0.
    pub(crate) is_scalar: bool,
    /// Whether the access puts its data in memory unchanged. The atomics of a lock do so.
    pub(crate) is_swap: bool,
    /// The size of each item, in bytes.
    pub(crate) size: u32,
    /// A bit for each lane that takes part.
    pub(crate) lanes: u64,
    /// The lanes that write a value which differs from the one in memory.
    pub(crate) changing: u64,
    /// For each lane of a store, a hash of what it writes and where.
    pub(crate) digests: Option<&'a Vector>,
    /// The address of each lane's item.
    pub(crate) addresses: &'a LaneAddresses,
    /// The wave's number within its group.
    pub(crate) wave: u32,
    /// The address of the instruction.
    pub(crate) pc: u64,
}

/// The undefined bytes of an access. There are almost never any, so that case costs one test.
pub(crate) struct UndefinedBytes {
    is_empty: bool,
    /// For each lane, a bit for each byte of its item.
    lanes: [u64; LANES],
}

impl Default for UndefinedBytes {
    fn default() -> Self {
        Self { is_empty: true, lanes: [0; LANES] }
    }
}

impl UndefinedBytes {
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

    /// The first lane whose item of `size` bytes is undefined in every byte.
    pub(crate) fn whole(&self, size: u8) -> Option<usize> {
        self.lanes.iter().position(|&bytes| bytes == (1 << size) - 1)
    }
}

/// The purpose of an access, as far as machine code shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AccessKind {
    /// An ordinary load.
    Load,
    /// A load that expects other waves to write: it bypasses the cache, a loop repeats it, or a
    /// fence follows it.
    Poll,
    /// A store. An atomic store cannot be told from an ordinary one.
    Store,
    /// An atomic update that does not return the old value.
    Update,
    /// An atomic update that returns the old value.
    Exchange,
}

#[inline(always)]
pub(crate) fn kind(wave: &Context<'_>, access: &Access) -> AccessKind {
    match access.action {
        Action::Load if wave.tag() & hooks::POLLS != 0 => AccessKind::Poll,
        Action::Load => AccessKind::Load,
        Action::Store => AccessKind::Store,
        Action::Update(_) if access.dst.words() == 0 => AccessKind::Update,
        Action::Update(_) => AccessKind::Exchange,
    }
}

/// Whether the access puts its data in memory unchanged, as a store or a swap does.
#[inline(always)]
pub(crate) fn is_swap(access: &Access) -> bool {
    use Atomic::{CompareSwap, CompareSwapFloat, Swap};
    matches!(access.action, Action::Store | Action::Update(Swap | CompareSwap | CompareSwapFloat))
}

/// The lanes that access global memory, and then those that access LDS, as `(is_lds, lanes)`.
#[inline(always)]
pub(crate) fn lanes_by_memory(addresses: &Addresses) -> [(bool, u64); 2] {
    [(false, addresses.global), (true, addresses.lds & !addresses.beyond_lds)]
}

/// Describes `access` with no lanes. The caller fills in the lanes and their kind of memory.
#[inline(always)]
pub(crate) fn without_lanes<'a>(
    wave: &Context<'_>,
    access: &Access,
    addresses: &'a Addresses,
) -> SharedAccess<'a> {
    SharedAccess {
        kind: kind(wave, access),
        is_lds: false,
        is_stack: false,
        is_scalar: access.space.is_scalar(),
        is_swap: is_swap(access),
        size: access.size.into(),
        lanes: 0,
        changing: addresses.changing,
        digests: None,
        addresses: &addresses.of,
        wave: wave.number(),
        pc: wave.pc(),
    }
}

/// For each lane, a hash of what it writes and where.
#[inline(always)]
pub(crate) fn digests(wave: &WaveView<'_>, access: &Access, addresses: &Addresses) -> Vector {
    let (mut digests, mask) = (addresses.of.low_words(), u32::MAX >> (32 - 8 * access.size.min(4)));
    for word in 0..access.size.div_ceil(4) {
        let data = wave.value(access.data[0].part(word, 1));
        let mix = |digest: u32, data: u32| {
            let mixed = digest.wrapping_mul(0x9e37_79b9) ^ data & mask;
            let mixed = (mixed ^ mixed >> 15).wrapping_mul(0x85eb_ca6b);
            mixed ^ mixed >> 13
        };
        // Lane 0 often runs alone, and a wave of 32 lanes has no upper half to hash.
        let lanes = addresses.global | addresses.lds | addresses.scratch;
        if lanes == 1 {
            digests[0] = mix(digests[0], data[0]);
            continue;
        }
        for lane in 0..LANES / 2 {
            digests[lane] = mix(digests[lane], data[lane]);
        }
        if lanes >> (LANES / 2) != 0 {
            for lane in LANES / 2..LANES {
                digests[lane] = mix(digests[lane], data[lane]);
            }
        }
    }
    digests
}
