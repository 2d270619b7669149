//! Where the lanes of an access go, as instruments see it.

use crate::lanes::{LANES, Vector};

/// A bit that no host address has. A span whose addresses have it is the memory that lies without it.
pub const MIRROR: u64 = 1 << 47;

/// Where the lanes of one access go. The scalar unit counts as lane 0.
///
/// No lane is in two of `global`, `lds`, `private` and `scratch`. One that is out of a buffer's range is in none.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Addresses {
    /// For each lane, the first byte of its item. The masks say what that means.
    pub of: LaneAddresses,
    /// The lanes that have an address of the host's.
    pub global: u64,
    /// The lanes that have an offset into LDS.
    pub lds: u64,
    /// Those of `lds` that are beyond what the group has, and so read zero and write nothing.
    pub beyond_lds: u64,
    /// The lanes that have an offset into their own private memory.
    pub private: u64,
    /// The lanes that have the host's address of some of the group's private memory, as GCC's stacks do.
    pub scratch: u64,
    /// The lanes of a store or an update that would change what is there now. Unless a hook has asked
    /// for [`CHANGES`](crate::Hooks::CHANGES), that is taken to be all of them.
    pub changing: u64,
}

/// An address for each lane that takes part in an access.
///
/// As a rule they are *near*: each is a word's distance from the least. Two accesses of the same shape
/// then have equal distances, wherever they go and whatever their idle lanes hold.
#[derive(Clone, Debug)]
pub struct LaneAddresses {
    pub(crate) origin: u64,
    /// The greatest distance, if they are near.
    extent: u32,
    lows: Vector,
    highs: Option<Vector>,
}

impl LaneAddresses {
    /// Those of `lanes`, among any `addresses`.
    pub fn new(addresses: &[u64; LANES], lanes: u64) -> Self {
        let [lows, highs] =
            [0, 32].map(|at| Vector::from_fn(|lane| (addresses[lane] >> at) as u32));
        let mut of = Addresses::none().of;
        of.set_pairs(0, &lows, &highs, lanes);
        of
    }

    /// That of one lane.
    #[inline(always)]
    pub fn lane(&self, lane: usize) -> u64 {
        let high = self.highs.as_ref().map_or(0, |highs| highs[lane]);
        self.origin.wrapping_add(u64::from(high) << 32 | u64::from(self.lows[lane])) & !MIRROR
    }

    /// If they are near, the least of them and each lane's distance from it.
    #[inline(always)]
    pub fn near(&self) -> Option<(u64, &Vector)> {
        self.highs.is_none().then_some((self.origin & !MIRROR, &self.lows))
    }

    /// The low word of each.
    #[inline(always)]
    pub fn low_words(&self) -> Vector {
        Vector::from_fn(
            #[inline(always)]
            |lane| self.lows[lane].wrapping_add(self.origin as u32),
        )
    }

    /// A range that holds them all.
    #[inline(always)]
    pub fn bounds(&self) -> (u64, u64) {
        match self.near() {
            Some((least, _)) => (least, least.saturating_add(self.extent.into())),
            None => (0, u64::MAX),
        }
    }

    /// Each of `lanes` gets `origin` plus the sum of its `own` word and `shift`, which wraps.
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

    /// Each of `lanes` gets `origin` plus its own pair of words.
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
