//! The operations around the accesses to an image or a formatted buffer.
//!
//! The size of a texel is known only at run time, from a descriptor, but an
//! [`Access`](super::Access) has a fixed size. An instruction is therefore lowered to one access
//! for each possible size, and no lane is active in the accesses that do not apply. Faults and
//! observers then work as for any other access.

use offlane_arch::{Dimension, Family, ImageOp, TexelFormat};

/// The sizes in bytes that a texel can have. Only buffers have texels of 12 bytes.
pub(crate) const TEXEL_SIZES: [u8; 6] = [1, 2, 4, 8, 16, 12];

/// The number of words in a *tap*, which describes one texel that a lane accesses: its 64-bit
/// address, and then its weight as a float. The address is zero if the texel lies outside the image
/// or has no weight.
pub(crate) const TAP_WORDS: u8 = 3;

/// The loads of all sizes share one tuple of temporaries. Returns the index of the first word for
/// the load of `size` bytes.
pub(crate) fn loaded_at(size: u8) -> u8 {
    TEXEL_SIZES.iter().take_while(|&&it| it != size).map(|it| it.div_ceil(4)).sum()
}

/// One stage of an access to an image. Each says what its sources are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Image {
    /// Packs the format and the swizzle of a descriptor into one scalar, which the other stages
    /// take as "the format".
    Format(FormatOf),
    /// Computes each lane's taps, from the lane's address, the descriptor and the sampler, if there
    /// is one.
    Locate(Locate),
    /// Computes the mask of the lanes that access this many bytes, from the active lanes, the
    /// format and the tap, if there is one.
    Lanes(u8),
    /// Computes four components, from the format, the words that the loads of all sizes gave, and
    /// optionally a tap. It multiplies them by the tap's weight and adds them to the earlier sum,
    /// if there is one. The last source is the sampler, which gives the border's colour.
    Unpack,
    /// The words of a texel, from the format and four components.
    Pack,
    /// Converts each component to 16 bits, from the format and four components.
    Narrow,
    /// The inverse of `Narrow`.
    Widen,
    /// An image's three sizes and its number of levels, from a level and the descriptor.
    Size(Family),
}

/// Where an access takes its format from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FormatOf {
    /// The descriptor of an image.
    Image(Family),
    /// The descriptor of a buffer.
    Buffer(Family),
    /// The instruction itself, for an access to a typed buffer.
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
    /// The number of axes along which filtering may read two texels. Each such axis doubles the
    /// number of taps.
    pub filtered_axes: u8,
}
