//! Vectors, which have a word for each lane of a wave, and masks, which have a bit for each lane.
//!
//! A vector always has room for 64 lanes. Handlers work on one [`Half`] at a time, and skip the
//! upper half when none of its lanes is active, which is always the case in a wave of 32.

use std::ops::{Deref, DerefMut};

use bytemuck::{Pod, Zeroable};

/// The most lanes that a wave has.
pub const LANES: usize = 64;
pub(crate) const HALF: usize = 32;
/// The number of lanes in one AVX2 register.
pub(crate) const ROW: usize = 8;

/// A word for each lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Vector(pub [u32; LANES]);

/// A word for each of 32 lanes.
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(C, align(64))]
pub(crate) struct Half(pub(crate) [u32; HALF]);

impl Vector {
    /// Zero in every lane.
    pub const ZERO: Self = Self([0; LANES]);

    /// Builds a vector by calling `word` with each lane's number.
    #[inline(always)]
    pub fn from_fn(mut word: impl FnMut(usize) -> u32) -> Self {
        let mut vector = Self::ZERO;
        for lane in 0..LANES {
            vector[lane] = word(lane);
        }
        vector
    }

    /// A bit for each lane that is not zero.
    pub fn nonzero(&self) -> u64 {
        let byte = |row: &[u32; ROW]| (0..ROW).map(|lane| u8::from(row[lane] != 0) << lane).sum();
        u64::from_le_bytes(self.rows().each_ref().map(byte))
    }

    /// Copies `lanes` from `other`, and leaves the remaining lanes unchanged.
    #[inline(always)]
    pub fn blend(&mut self, other: &Self, lanes: u64) {
        // GCC runs most of its code in lane 0 alone.
        self.blend_rows::<0, 1>(other, lanes);
        if lanes >> ROW != 0 {
            self.blend_rows::<1, { HALF / ROW }>(other, lanes);
            if lanes >> HALF != 0 {
                self.blend_rows::<{ HALF / ROW }, { LANES / ROW }>(other, lanes);
            }
        }
    }

    #[inline(always)]
    fn blend_rows<const START: usize, const END: usize>(&mut self, other: &Self, lanes: u64) {
        for index in START..END {
            let (old, new, mask) =
                (self.rows()[index], other.rows()[index], row_mask(lanes, index));
            self.rows_mut()[index] =
                std::array::from_fn(|lane| old[lane] ^ (old[lane] ^ new[lane]) & mask[lane]);
        }
    }

    #[inline(always)]
    pub(crate) fn rows(&self) -> &[[u32; ROW]; LANES / ROW] {
        bytemuck::must_cast_ref(self)
    }

    #[inline(always)]
    pub(crate) fn rows_mut(&mut self) -> &mut [[u32; ROW]; LANES / ROW] {
        bytemuck::must_cast_mut(self)
    }

    #[inline(always)]
    pub(crate) fn halves(&self) -> &[Half; 2] {
        bytemuck::must_cast_ref(self)
    }

    #[inline(always)]
    pub(crate) fn halves_mut(&mut self) -> &mut [Half; 2] {
        bytemuck::must_cast_mut(self)
    }
}

impl Half {
    pub(crate) const ZERO: Self = Self([0; HALF]);

    /// All ones for each of `lanes`.
    #[inline(always)]
    pub(crate) fn of_mask(lanes: u32) -> Self {
        let mut half = Self::ZERO;
        for (index, row) in half.rows_mut().iter_mut().enumerate() {
            *row = row_mask(lanes.into(), index);
        }
        half
    }

    #[inline(always)]
    pub(crate) fn rows(&self) -> &[[u32; ROW]; HALF / ROW] {
        bytemuck::must_cast_ref(self)
    }

    #[inline(always)]
    pub(crate) fn rows_mut(&mut self) -> &mut [[u32; ROW]; HALF / ROW] {
        bytemuck::must_cast_mut(self)
    }
}

impl Deref for Vector {
    type Target = [u32; LANES];

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Vector {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

/// All ones for each lane of one row that is among `lanes`.
#[inline(always)]
fn row_mask(lanes: u64, row: usize) -> [u32; ROW] {
    #[repr(align(32))]
    struct Masks([[u32; ROW]; 256]);
    static MASKS: Masks = {
        let mut masks = [[0; ROW]; 256];
        let mut index = 0;
        while index < 256 * ROW {
            let (bits, lane) = (index / ROW, index % ROW);
            masks[bits][lane] = ((bits >> lane) as u32 & 1).wrapping_neg();
            index += 1;
        }
        Masks(masks)
    };
    MASKS.0[usize::from((lanes >> (row * ROW)) as u8)]
}

/// The numbers of the lanes in a mask, lowest first.
#[inline(always)]
pub fn each_lane(mut lanes: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (lanes != 0).then(|| lanes.trailing_zeros() as usize % LANES)?;
        lanes &= lanes - 1;
        Some(lane)
    })
}
