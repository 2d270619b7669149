//! What an image instruction does, and how the words of its address are laid out.

/// An operation on an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct ImageOp {
    pub action: ImageAction,
    pub level: Level,
}

/// What is done with an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ImageAction {
    /// Reads the texel at integer coordinates.
    Load,
    /// Writes the texel at integer coordinates.
    Store,
    /// Gives the image's sizes, and its number of levels.
    Size,
    /// Reads the image through a sampler.
    Sample,
    /// Gives one component of each of the four texels that a bilinear sample would read.
    Gather,
}

/// How an address chooses the level of a mipmap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// The address does not give a level.
    Implied,
    /// The level follows the coordinates.
    Given,
    /// The address has gradients, which come before the coordinates.
    Gradients,
    /// Like `Gradients`, but each gradient has 16 bits.
    HalfGradients,
}

/// The shape of an image, in the order of the field `dim`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Dimension {
    D1,
    D2,
    D3,
    Cube,
    D1Array,
    D2Array,
    D2Msaa,
    D2MsaaArray,
}

impl Dimension {
    /// From the three lowest bits.
    pub(crate) fn from_code(code: u32) -> Self {
        use Dimension::*;
        [D1, D2, D3, Cube, D1Array, D2Array, D2Msaa, D2MsaaArray][code as usize % 8]
    }

    /// The number of axes along which the image is filtered.
    pub fn axes(self) -> u8 {
        match self {
            Self::D1 | Self::D1Array => 1,
            Self::D3 => 3,
            _ => 2,
        }
    }

    /// The number of a texel's coordinates: one for each axis, and then its layer, face or sample.
    pub fn coordinates(self) -> u8 {
        match self {
            Self::D1 | Self::D2 | Self::D3 => self.axes(),
            Self::D2MsaaArray => 4,
            _ => self.axes() + 1,
        }
    }

    /// Whether it is neither a cube nor multisampled.
    pub fn is_plain(self) -> bool {
        !matches!(self, Self::Cube | Self::D2Msaa | Self::D2MsaaArray)
    }
}

impl ImageOp {
    /// Whether it takes a sampler, and coordinates that are floats.
    pub fn has_sampler(self) -> bool {
        matches!(self.action, ImageAction::Sample | ImageAction::Gather)
    }

    /// The words of its address that come before the coordinates.
    pub fn gradient_words(self, dimension: Dimension) -> u8 {
        match self.level {
            Level::Gradients => 2 * dimension.axes(),
            Level::HalfGradients => 2 * dimension.axes().div_ceil(2),
            Level::Implied | Level::Given => 0,
        }
    }

    /// The number of words in the address. With `a16`, two coordinates share one word.
    pub(crate) fn address_words(self, dimension: Dimension, a16: bool) -> u8 {
        let coordinates =
            if self.action == ImageAction::Size { 0 } else { dimension.coordinates() };
        let count = coordinates + u8::from(self.level == Level::Given);
        self.gradient_words(dimension) + if a16 { count.div_ceil(2) } else { count }
    }
}
