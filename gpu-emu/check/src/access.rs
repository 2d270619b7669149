//! An access to memory that waves share, as the rules for races see it.

use offlane_arch::Atomic;
use offlane_isa::ir::{Access, Action};
use offlane_isa::{Addresses, Context, LANES, LaneAddresses, Vector, WaveView};

use crate::hooks;

/// The lanes of one instruction that go to one kind of memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SharedAccess<'a> {
    /// What they do there.
    pub(crate) kind: AccessKind,
    /// Whether `addresses` are offsets into LDS.
    pub(crate) is_lds: bool,
    /// Whether they lie in the private memory of the group's waves.
    pub(crate) is_stack: bool,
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

/// Whether what it leaves in memory is a copy of its data.
#[inline(always)]
pub(crate) fn is_swap(access: &Access) -> bool {
    use Atomic::{CompareSwap, CompareSwapFloat, Swap};
    matches!(access.action, Action::Store | Action::Update(Swap | CompareSwap | CompareSwapFloat))
}

/// The lanes that reach global memory, and those that reach LDS, each after whether it is LDS.
#[inline(always)]
pub(crate) fn parts(addresses: &Addresses) -> [(bool, u64); 2] {
    [(false, addresses.global), (true, addresses.lds & !addresses.beyond_lds)]
}

/// The access, as yet without lanes.
#[inline(always)]
pub(crate) fn part<'a>(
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
        // Much code runs in the first lane alone, and no lane of a narrow wave is in the upper half.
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
