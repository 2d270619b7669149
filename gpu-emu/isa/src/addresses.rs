//! The addresses that the lanes of a memory access use, as instruments see them.

use crate::lanes::{LANES, Vector};

/// A bit that is set in no host address. A span may have this bit set in its addresses. The
/// emulator clears the bit before it accesses memory, so such a span is an alias of host memory.
pub const MIRROR: u64 = 1 << 47;

/// The addresses of the lanes of one access. A scalar access counts as lane 0.
///
/// No lane is in more than one of the masks `global`, `lds`, `private` and `scratch`. A lane that
/// is out of a buffer's range is in none of them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Addresses {
    /// The first byte that each lane accesses. The masks below say which address space that is in.
    pub of: LaneAddresses,
    /// The lanes that have a host address.
    pub global: u64,
    /// The lanes that have an offset into LDS.
    pub lds: u64,
    /// The lanes of `lds` whose offset is beyond the group's LDS. They read zero and write nothing.
    pub beyond_lds: u64,
    /// The lanes that have an offset into their own private memory.
    pub private: u64,
    /// The lanes that access the group's private memory by its host address, as GCC's stacks do.
    pub scratch: u64,
    /// The lanes of a store or an update that would change the value in memory. Unless a hook has
    /// asked for [`CHANGES`](crate::Hooks::CHANGES), all bits are set.
    pub changing: u64,
}

/// An address for each lane that takes part in an access.
///
/// Usually the addresses are *near*, which means that each is stored as a 32-bit distance from the
/// lowest one. Two accesses with the same pattern then have equal distances, whatever their base
/// addresses are and whatever their inactive lanes hold.
#[derive(Clone, Debug)]
pub struct LaneAddresses {
    pub(crate) origin: u64,
    /// The greatest distance, if the addresses are near.
    extent: u32,
    lows: Vector,
    highs: Option<Vector>,
}

impl LaneAddresses {
    /// Takes the entries of `addresses` that belong to `lanes`.
    pub fn new(addresses: &[u64; LANES], lanes: u64) -> Self {
        let [lows, highs] =
            [0, 32].map(|at| Vector::from_fn(|lane| (addresses[lane] >> at) as u32));
        let mut of = Addresses::none().of;
        of.set_pairs(0, &lows, &highs, lanes);
        of
    }

    /// The address of one lane.
    #[inline(always)]
    pub fn lane(&self, lane: usize) -> u64 {
        let high = self.highs.as_ref().map_or(0, |highs| highs[lane]);
        self.origin.wrapping_add(u64::from(high) << 32 | u64::from(self.lows[lane])) & !MIRROR
    }

    /// If the addresses are near, returns the lowest one and each lane's distance from it.
    #[inline(always)]
    pub fn near(&self) -> Option<(u64, &Vector)> {
        self.highs.is_none().then_some((self.origin & !MIRROR, &self.lows))
    }

    /// The low 32 bits of each address.
    #[inline(always)]
    pub fn low_words(&self) -> Vector {
        Vector::from_fn(
            #[inline(always)]
            |lane| self.lows[lane].wrapping_add(self.origin as u32),
        )
    }

    /// Inclusive lower and upper bounds for all the addresses.
    #[inline(always)]
    pub fn bounds(&self) -> (u64, u64) {
        match self.near() {
            Some((least, _)) => (least, least.saturating_add(self.extent.into())),
            None => (0, u64::MAX),
        }
    }

    /// Sets the address of each of `lanes` to `origin + (own[lane] + shift)`, where the inner sum
    /// wraps at 32 bits.
    #[inline(always)]
    pub(crate) fn set_words(&mut self, origin: u64, own: &Vector, shift: u32, lanes: u64) {
        if lanes & lanes.wrapping_sub(1) == 0 {
            let only = own[lanes.trailing_zeros() as usize % LANES].wrapping_add(shift);
            self.origin = origin.wrapping_add(only.into());
            return;
        }
        let mut filled;
        let own = if lanes == u64::MAX {
            own
        } else {
            filled = Vector([own[lanes.trailing_zeros() as usize % LANES]; LANES]);
            filled.blend(own, lanes);
            &filled
        };
        let (mut least, mut greatest) = (u32::MAX, 0);
        for word in &own.0 {
            (least, greatest) =
                (least.min(word.wrapping_add(shift)), greatest.max(word.wrapping_add(shift)));
        }
        for lane in 0..LANES {
            self.lows[lane] = own[lane].wrapping_add(shift.wrapping_sub(least));
        }
        (self.origin, self.extent) = (origin.wrapping_add(least.into()), greatest - least);
    }

    /// Sets the address of each of `lanes` to `origin` plus the lane's 64-bit value in `lows` and
    /// `highs`.
    #[inline(always)]
    pub(crate) fn set_pairs(&mut self, origin: u64, lows: &Vector, highs: &Vector, lanes: u64) {
        match common(highs, lanes) {
            Some(high) => {
                self.set_words(origin.wrapping_add(u64::from(high) << 32), lows, 0, lanes)
            }
            None => (self.origin, self.lows, self.highs) = (origin, *lows, Some(*highs)),
        }
    }
}

/// The word that all of `lanes` have, if there is one.
#[inline(always)]
pub(crate) fn common(words: &Vector, lanes: u64) -> Option<u32> {
    let first = words[lanes.trailing_zeros() as usize % LANES];
    let differ = |words: &Vector| words.iter().fold(0, |all, word| all | word ^ first) != 0;
    if lanes & lanes.wrapping_sub(1) != 0 && differ(words) {
        let mut filled = Vector([first; LANES]);
        filled.blend(words, lanes);
        return (!differ(&filled)).then_some(first);
    }
    Some(first)
}

impl Addresses {
    #[inline(always)]
    pub(crate) fn none() -> Self {
        Self {
            of: LaneAddresses { origin: 0, extent: 0, lows: Vector::ZERO, highs: None },
            global: 0,
            lds: 0,
            beyond_lds: 0,
            private: 0,
            scratch: 0,
            changing: u64::MAX,
        }
    }
}
