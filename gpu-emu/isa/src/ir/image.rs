//! The operations around the accesses to an image or a formatted buffer.
//!
//! Only a descriptor says how large a texel is, but an [`Access`](super::Access) has one size. So an
//! instruction has an access for each size, and no lane is active in those that do not apply. Faults,
//! and all that an observer is told of memory, are then those of any other access.

use offlane_arch::{Dimension, Family, ImageOp, TexelFormat};

/// The sizes that a texel can have. Only a buffer has the last.
pub(crate) const TEXEL_SIZES: [u8; 6] = [1, 2, 4, 8, 16, 12];

/// The words of a *tap*, which is one texel that a lane reaches: its address, and then its weight as a
/// float. The address is zero if it lies outside the image, or has no weight.
pub(crate) const TAP_WORDS: u8 = 3;

/// Where the load of `size` bytes puts its words, among those of all sizes.
pub(crate) fn loaded_at(size: u8) -> u8 {
    TEXEL_SIZES.iter().take_while(|&&it| it != size).map(|it| it.div_ceil(4)).sum()
}

/// One stage of an access to an image. Each says what its sources are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Image {
    /// The format and the swizzle of a descriptor, as one scalar that the other stages take.
    Format(FormatOf),
    /// The taps of each lane, from its address, the descriptor and any sampler.
    Locate(Locate),
    /// Those of some lanes that access this many bytes, from the lanes, the format and any tap.
    Lanes(u8),
    /// Four components, from the format, what each size has loaded, and any tap. It adds them by the
    /// tap's weight to any earlier sum. A last source is the sampler, for the colour of the border.
    Unpack,
    /// The words of a texel, from the format and four components.
    Pack,
    /// Each component as a half, from the format and four components.
    Narrow,
    /// The reverse.
    Widen,
    /// An image's three sizes and its number of levels, from a level and the descriptor.
    Size(Family),
}

/// What has a format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FormatOf {
    /// The descriptor of an image.
    Image(Family),
    /// That of a buffer.
    Buffer(Family),
    /// The instruction, which is for a typed buffer.
    Instruction(TexelFormat),
}

/// How an instruction's address is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "they are the instruction's fields")]
#[non_exhaustive]
pub struct Locate {
    pub op: ImageOp,
    pub family: Family,
    pub dim: Option<Dimension>,
    pub da: bool,
    pub unorm: bool,
    pub a16: bool,
    /// Along how many axes it may reach two texels. Each doubles its taps.
    pub filtered_axes: u8,
}
