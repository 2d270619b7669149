//! Sets of the bytes of one *granule*, which is 256 aligned bytes. A set fits one AVX register.

use std::ops::{BitAnd, BitOr, Not};

pub(crate) const GRANULE: u64 = 256;

/// A bit for each byte of a granule.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Bytes([u64; 4]);

/// `FIRST[n]` is the set of the first `n` bytes.
static FIRST: [Bytes; GRANULE as usize + 1] = {
    let mut sets = [Bytes::NONE; GRANULE as usize + 1];
    let mut last = 0;
    while last < GRANULE as usize {
        sets[last + 1] = sets[last];
        sets[last + 1].0[last / 64] |= 1 << (last % 64);
        last += 1;
    }
    sets
};

impl Bytes {
    pub(crate) const NONE: Self = Self([0; 4]);

    /// The `length` bytes from `start` on, as far as they lie in the granule.
    #[inline(always)]
    pub(crate) fn range(start: u64, length: u64) -> Self {
        let first = |count: u64| FIRST[count.min(GRANULE) as usize];
        first(start + length) & !first(start)
    }

    /// The bytes of the 4-byte words that have a bit in `words`.
    pub(crate) fn of_words(words: u64) -> Self {
        let widen =
            |bits: u64| (0..16).fold(0, |all, word| all | ((bits >> word & 1) * 0xf) << (4 * word));
        match words {
            0 => Self::NONE,
            _ => Self([0, 16, 32, 48].map(|first| widen(words >> first))),
        }
    }

    #[inline(always)]
    pub(crate) fn is_empty(self) -> bool {
        self.0[0] | self.0[1] | self.0[2] | self.0[3] == 0
    }

    #[inline(always)]
    pub(crate) fn count(self) -> u32 {
        self.0.iter().map(|word| word.count_ones()).sum()
    }

    /// The number of consecutive bytes that the set has from the start of the granule.
    pub(crate) fn leading(self) -> u64 {
        let full = self.0.iter().take_while(|&&word| word == u64::MAX).count();
        64 * full as u64 + self.0.get(full).map_or(0, |word| word.trailing_ones().into())
    }

    pub(crate) fn has(self, offset: u64) -> bool {
        self.0.get(offset as usize / 64).is_some_and(|word| word >> (offset % 64) & 1 != 0)
    }

    pub(crate) fn offsets(self) -> impl Iterator<Item = u64> {
        (0..if self.is_empty() { 0 } else { GRANULE }).filter(move |&offset| self.has(offset))
    }
}

impl BitAnd for Bytes {
    type Output = Self;

    #[inline(always)]
    fn bitand(self, other: Self) -> Self {
        let (Self(a), Self(b)) = (self, other);
        Self([a[0] & b[0], a[1] & b[1], a[2] & b[2], a[3] & b[3]])
    }
}

impl BitOr for Bytes {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        let (Self(a), Self(b)) = (self, other);
        Self([a[0] | b[0], a[1] | b[1], a[2] | b[2], a[3] | b[3]])
    }
}

impl Not for Bytes {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        Self([!self.0[0], !self.0[1], !self.0[2], !self.0[3]])
    }
}

#[test]
fn a_range_has_its_bytes_and_no_others() {
    for (start, length) in (0..GRANULE).flat_map(|at| [0, 1, 64, 200].map(|length| (at, length))) {
        assert!(Bytes::range(start, length).offsets().eq(start..GRANULE.min(start + length)));
    }
}
