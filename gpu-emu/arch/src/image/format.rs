//! The formats of texels: how their bits are divided into channels, what each channel means, and
//! which component of a result it becomes.

use std::fmt;

use crate::target::Family;

/// What the bits of each channel mean. The numbers are those of gfx9's `NUM_FORMAT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChannelKind {
    /// A float from 0 to 1.
    Unorm = 0,
    /// A float from -1 to 1.
    Snorm = 1,
    /// An unsigned integer that is read as a float.
    Uscaled = 2,
    /// A signed integer that is read as a float.
    Sscaled = 3,
    /// An unsigned integer.
    Uint = 4,
    /// A signed integer.
    Sint = 5,
    /// A float.
    Float = 7,
    /// As `Unorm`, but the first three channels have sRGB's gamma.
    Srgb = 9,
}

use ChannelKind::*;

const KINDS: [ChannelKind; 8] = [Unorm, Snorm, Uscaled, Sscaled, Uint, Sint, Float, Srgb];
const FIXED: &[ChannelKind] = &[Unorm, Snorm, Uscaled, Sscaled, Uint, Sint];
const ANY: &[ChannelKind] = &[Unorm, Snorm, Uscaled, Sscaled, Uint, Sint, Float];
const WIDE: &[ChannelKind] = &[Uint, Sint, Float];

/// Indexed by gfx9's `DATA_FORMAT`. Each entry has the width of each channel, from the lowest bits
/// on, and then the kinds that gfx10 and gfx11 support with those widths. RDNA numbers its formats
/// in this order, from 1.
const LAYOUTS: [([u8; 4], [&[ChannelKind]; 2]); 18] = [
    ([0; 4], [&[]; 2]),
    ([8, 0, 0, 0], [FIXED; 2]),
    ([16, 0, 0, 0], [ANY; 2]),
    ([8, 8, 0, 0], [FIXED; 2]),
    ([32, 0, 0, 0], [WIDE; 2]),
    ([16, 16, 0, 0], [ANY; 2]),
    ([11, 11, 10, 0], [ANY, &[Float]]),
    ([10, 11, 11, 0], [ANY, &[Float]]),
    ([2, 10, 10, 10], [FIXED, &[Unorm, Snorm, Uint, Sint]]),
    ([10, 10, 10, 2], [FIXED; 2]),
    ([8; 4], [FIXED; 2]),
    ([32, 32, 0, 0], [WIDE; 2]),
    ([16; 4], [ANY; 2]),
    ([32, 32, 32, 0], [WIDE; 2]),
    ([32; 4], [WIDE; 2]),
    ([0; 4], [&[]; 2]),
    ([5, 6, 5, 0], [&[]; 2]),
    ([5, 5, 5, 1], [&[]; 2]),
];

/// The formats that only images have, with their numbers on gfx10 and on gfx11.
const IMAGE_FORMATS: [(TexelFormat, [u32; 2]); 3] = [
    (TexelFormat { layout: 10, kind: Srgb }, [130, 66]),
    (TexelFormat { layout: 16, kind: Unorm }, [133, 68]),
    (TexelFormat { layout: 17, kind: Unorm }, [134, 69]),
];

/// The format of an image's texels or a buffer's elements. It displays as its widths, such as `2_10_10_10`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TexelFormat {
    layout: u8,
    /// What its channels mean.
    pub kind: ChannelKind,
}

impl TexelFormat {
    /// The format whose channels have these widths, from the lowest bits on.
    pub fn new(widths: [u8; 4], kind: ChannelKind) -> Option<Self> {
        let layout = LAYOUTS.iter().position(|it| it.0 == widths).filter(|_| widths[0] != 0)?;
        Some(Self { layout: layout as u8, kind })
    }

    /// The format that an image's descriptor names with `code`. On gfx9, the code has `NUM_FORMAT`
    /// above the six bits of `DATA_FORMAT`.
    pub fn from_code(code: u32, family: Family) -> Option<Self> {
        if family.is_rdna() {
            return Self::numbered(family).find(|it| it.1 == code).map(|it| it.0);
        }
        let (layout, kind) =
            (code as u8 & 63, KINDS.into_iter().find(|&it| it as u32 == code >> 6)?);
        LAYOUTS.get(usize::from(layout)).filter(|it| it.0[0] != 0).map(|_| Self { layout, kind })
    }

    /// The reverse of [`Self::from_code`], if the family has this format.
    pub fn code(self, family: Family) -> Option<u32> {
        match family.is_rdna() {
            true => Self::numbered(family).find(|it| it.0 == self).map(|it| it.1),
            false => Some(u32::from(self.layout) | (self.kind as u32) << 6),
        }
    }

    /// The format that the last `word` of a buffer's descriptor names.
    pub fn of_buffer(word: u32, family: Family) -> Option<Self> {
        let code = match family {
            Family::Gfx9 => word >> 15 & 15 | (word >> 12 & 7) << 6,
            Family::Gfx10 => word >> 12 & 127,
            _ => word >> 12 & 63,
        };
        Self::from_code(code, family)
    }

    /// The format's bits in the last word of a buffer's descriptor, if buffers can have this
    /// format.
    pub fn in_buffer(self, family: Family) -> Option<u32> {
        let code = self.code(family)?;
        let word = if family.is_rdna() { code << 12 } else { (code & 63) << 15 | code >> 6 << 12 };
        (Self::of_buffer(word, family) == Some(self)).then_some(word)
    }

    fn numbered(family: Family) -> impl Iterator<Item = (Self, u32)> {
        let column = usize::from(family >= Family::Gfx11);
        let layouts = (0..).zip(&LAYOUTS);
        let formats = layouts.flat_map(move |(layout, it)| {
            it.1[column].iter().map(move |&kind| Self { layout, kind })
        });
        formats.zip(1..).chain(IMAGE_FORMATS.map(|(format, codes)| (format, codes[column])))
    }

    /// The width in bits of each channel, from the lowest on. A channel that the format lacks has
    /// zero.
    pub fn widths(self) -> [u8; 4] {
        LAYOUTS[usize::from(self.layout)].0
    }

    /// The bytes of a texel.
    pub fn size(self) -> u8 {
        self.widths().iter().sum::<u8>() / 8
    }

    /// Whether registers hold its channels as integers.
    pub fn is_integer(self) -> bool {
        matches!(self.kind, Uint | Sint)
    }
}

impl fmt::Display for TexelFormat {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widths = self.widths().into_iter().rev().filter(|&width| width != 0);
        out.write_str(&Vec::from_iter(widths.map(|width| width.to_string())).join("_"))
    }
}

/// What one component of a result is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Select {
    Zero,
    One,
    /// A channel of the texel, by its index.
    Channel(u8),
}

/// `DST_SEL`: the source of each of a result's four components. A store applies it in reverse.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Swizzle(pub [Select; 4]);

impl Swizzle {
    /// Each component is the channel that has its index.
    pub const IDENTITY: Self = Self::named(b"xyzw");

    /// From a name such as `zyx1`.
    pub const fn named(name: &[u8; 4]) -> Self {
        const fn select(letter: u8) -> Select {
            match letter {
                b'1' => Select::One,
                b'x'..=b'z' => Select::Channel(letter - b'x'),
                b'w' => Select::Channel(3),
                _ => Select::Zero,
            }
        }
        Self([select(name[0]), select(name[1]), select(name[2]), select(name[3])])
    }

    /// From the twelve lowest bits of a descriptor's fourth word.
    pub fn from_bits(bits: u32) -> Self {
        Self([0, 3, 6, 9].map(|shift| match bits >> shift & 7 {
            1 => Select::One,
            code @ 4.. => Select::Channel(code as u8 - 4),
            _ => Select::Zero,
        }))
    }

    /// The reverse of [`Self::from_bits`].
    pub fn bits(self) -> u32 {
        self.0.iter().rev().fold(0, |bits, select| match *select {
            Select::Zero => bits << 3,
            Select::One => bits << 3 | 1,
            Select::Channel(index) => bits << 3 | 4 | u32::from(index & 3),
        })
    }
}
