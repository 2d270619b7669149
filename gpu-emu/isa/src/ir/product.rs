//! A matrix product, with its layout worked out.

use offlane_arch::{MatrixOp, Place};

/// `D = A * B + C`, in every lane whether it is active or not.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Product {
    /// Its shape and formats.
    pub op: MatrixOp,
    /// How many elements of A, of B and of D each lane holds.
    pub elements: [u32; 3],
    /// Where each stored column of A lies, block after block.
    pub a: Vec<Place>,
    /// The location of each stored column of A, block after block.
    pub b: Vec<Place>,
    /// The location of each row of B, block after block.
    pub result: Vec<Place>,
    /// The location of each row of C and D, block after block.
    pub b_groups: [u8; 4],
    /// Whether A, B and C are negated.
    pub negates: [bool; 3],
    /// Whether denormal sources and results count as zero.
    pub flushes: bool,
    /// The first bit that is used of the fourth and of the fifth source. If A is sparse, the fourth
    /// source has its indices. Otherwise the two sources have the scales of A and B, where each
    /// scale covers 32 values of `k`.
    pub shifts: [u8; 2],
    /// Whether it has scales.
    pub is_scaled: bool,
}
