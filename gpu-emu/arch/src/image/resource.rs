//! The descriptor of an image: eight words, whose fields each family places in its own way.

use super::format::{Swizzle, TexelFormat};
use crate::op::Dimension;
use crate::target::Family;

/// The first bit of a field, and its width.
#[derive(Clone, Copy)]
struct Bits(usize, usize);

impl Bits {
    fn get(self, words: &[u32; 8]) -> u64 {
        let pair = u64::from(words[self.0 / 32]) | u64::from(words[self.0 / 32 + 1]) << 32;
        pair >> (self.0 % 32) & ((1 << self.1) - 1)
    }

    fn set(self, words: &mut [u32; 8], value: u64) {
        let pair = (value & ((1 << self.1) - 1)) << (self.0 % 32);
        words[self.0 / 32] |= pair as u32;
        words[self.0 / 32 + 1] |= (pair >> 32) as u32;
    }
}

/// The image's address, in units of [`ImageResource::ALIGNMENT`].
const BASE: Bits = Bits(0, 40);
const DST_SEL: Bits = Bits(96, 12);
const SW_MODE: Bits = Bits(116, 5);
const TYPE: Bits = Bits(124, 4);
/// The types below this one are buffers.
const FIRST_TYPE: u64 = 8;

/// The fields whose positions depend on the family. Each size is stored minus one.
struct Fields {
    format: Bits,
    size: [Bits; 3],
    /// On RDNA the pitch shares its bits with the depth, so only an image of one slice has a pitch.
    pitch: Bits,
    last_level: Bits,
    base_array: Bits,
}

impl Fields {
    fn of(family: Family) -> Self {
        let rdna = Self {
            format: Bits(52, 8),
            size: [Bits(62, 14), Bits(78, 14), Bits(128, 13)],
            pitch: Bits(128, 14),
            last_level: Bits(112, 4),
            base_array: Bits(144, 13),
        };
        match family {
            Family::Gfx9 => Self {
                format: Bits(52, 10),
                size: [Bits(64, 14), Bits(78, 14), Bits(128, 13)],
                pitch: Bits(141, 16),
                base_array: Bits(160, 13),
                ..rdna
            },
            Family::Gfx10 => Self { format: Bits(52, 9), ..rdna },
            Family::Gfx11 => rdna,
            Family::Gfx12 => Self {
                format: Bits(49, 8),
                size: [Bits(62, 16), Bits(78, 16), Bits(128, 14)],
                pitch: Bits(128, 16),
                last_level: Bits(111, 5),
                ..rdna
            },
        }
    }
}

/// An image without mipmaps, which is stored row after row and slice after slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageResource {
    /// The address of its first texel.
    pub base: u64,
    /// Its shape.
    pub dimension: Dimension,
    /// The width and the height in texels, and the number of slices or layers.
    pub size: [u32; 3],
    /// The texels from one row to the next.
    pub pitch: u32,
    /// The format of its texels.
    pub format: TexelFormat,
    /// Which channel each component of a result comes from.
    pub swizzle: Swizzle,
}

impl ImageResource {
    /// An image's address is a multiple of this many bytes. So is the length of a row, unless the
    /// descriptor gives a pitch.
    pub const ALIGNMENT: u32 = 256;

    /// The pitch of an image whose descriptor gives none.
    pub fn usual_pitch(width: u32, format: TexelFormat) -> u32 {
        width.next_multiple_of(Self::ALIGNMENT / u32::from(format.size()))
    }

    /// Reads a descriptor, or returns `None` if it is bound to no image. An error names the feature
    /// that this type cannot describe.
    pub fn read(words: &[u32; 8], family: Family) -> Result<Option<Self>, &'static str> {
        let fields = Fields::of(family);
        let (kind, code) = (TYPE.get(words), fields.format.get(words) as u32);
        if kind < FIRST_TYPE || code == 0 {
            return Ok(None);
        }
        let dimension = Dimension::from_code(kind as u32);
        let format = TexelFormat::from_code(code, family).filter(|it| it.size().is_power_of_two());
        let format = format.ok_or("a compressed or unknown format")?;
        if !dimension.is_plain() {
            return Err("a cube or a multisampled image");
        } else if fields.last_level.get(words) != 0 {
            return Err("a mipmap");
        } else if SW_MODE.get(words) != 0 || fields.base_array.get(words) != 0 {
            return Err("a tiled layout or a part of an array");
        }
        let [width, height, depth] = fields.size.map(|field| field.get(words) as u32 + 1);
        let is_flat = matches!(dimension, Dimension::D1 | Dimension::D2);
        let pitch = fields.pitch.get(words) as u32 + 1;
        let has_pitch = (is_flat || !family.is_rdna()) && pitch >= width;
        Ok(Some(Self {
            base: BASE.get(words) * u64::from(Self::ALIGNMENT),
            dimension,
            size: [
                width,
                if dimension.axes() > 1 { height } else { 1 },
                if is_flat { 1 } else { depth },
            ],
            pitch: if has_pitch { pitch } else { Self::usual_pitch(width, format) },
            format,
            swizzle: Swizzle::from_bits(DST_SEL.get(words) as u32),
        }))
    }

    /// The image's descriptor, if `family` can describe the image exactly.
    pub fn words(&self, family: Family) -> Option<[u32; 8]> {
        let (fields, mut words) = (Fields::of(family), [0; 8]);
        BASE.set(&mut words, self.base / u64::from(Self::ALIGNMENT));
        DST_SEL.set(&mut words, self.swizzle.bits().into());
        TYPE.set(&mut words, FIRST_TYPE + self.dimension as u64);
        fields.format.set(&mut words, self.format.code(family)?.into());
        for (field, size) in fields.size.into_iter().zip(self.size) {
            field.set(&mut words, size.checked_sub(1)?.into());
        }
        if !family.is_rdna() || matches!(self.dimension, Dimension::D1 | Dimension::D2) {
            fields.pitch.set(&mut words, self.pitch.checked_sub(1)?.into());
        }
        (Self::read(&words, family) == Ok(Some(*self))).then_some(words)
    }

    /// The address of the texel at `position`, if the image has one there.
    #[inline]
    pub fn address(&self, position: [u32; 3]) -> Option<u64> {
        let ([x, y, z], [width, height, depth]) =
            (position.map(u64::from), self.size.map(u64::from));
        let texels = || (z * height + y) * u64::from(self.pitch) + x;
        (x < width && y < height && z < depth)
            .then(|| self.base + texels() * u64::from(self.format.size()))
    }
}
