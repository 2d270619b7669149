//! The descriptor of a sampler, which has four words. The fields that matter without mipmaps lie in
//! the same bits in every family.

macro_rules! address_modes {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// What a coordinate beyond the image means. The numbers are the hardware's.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum AddressMode {
            $($(#[$doc])* $name,)*
        }

        /// Every mode, indexed by its number.
        const ADDRESS_MODES: [AddressMode; 8] = [$(AddressMode::$name),*];
    };
}

address_modes! {
    /// The image repeats.
    Wrap,
    /// The image repeats, and every other copy is mirrored.
    Mirror,
    /// The texels at the image's edge are repeated.
    ClampLastTexel,
    /// Like `ClampLastTexel`, for the coordinate's absolute value.
    MirrorOnceLastTexel,
    /// The coordinate stops at the edge, where a filter takes half of the border's colour.
    ClampHalfBorder,
    /// Like `ClampHalfBorder`, for the coordinate's absolute value.
    MirrorOnceHalfBorder,
    /// Everything beyond the image has the border's colour.
    ClampBorder,
    /// Like `ClampBorder`, for the coordinate's absolute value.
    MirrorOnceBorder,
}

// The fields of the first word, after three bits for each address mode.
const FORCE_UNNORMALIZED: u32 = 1 << 15;
const TRUNC_COORD: u32 = 1 << 27;
// The positions of the third word's fields. Each filter has two bits.
const XY_MAG_FILTER: u32 = 20;
const XY_MIN_FILTER: u32 = 22;
const Z_FILTER: u32 = 24;
// The position of the fourth word's field.
const BORDER_COLOR_TYPE: u32 = 30;

/// How an image is sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sampler {
    /// One for each axis.
    pub address_modes: [AddressMode; 3],
    /// Whether coordinates run from 0 to 1, instead of counting texels.
    pub is_normalized: bool,
    /// For each axis, whether two texels are blended. The first two axes always agree.
    pub is_linear: [bool; 3],
    /// Whether the nearest texel is found without rounding the coordinate first.
    pub truncates: bool,
    /// Whether the border's colour is white, and whether it is opaque. It is `None` if the colour
    /// comes from a table.
    pub border: Option<[bool; 2]>,
}

impl Sampler {
    /// Reads a descriptor.
    pub fn read([first, _, third, fourth]: [u32; 4]) -> Self {
        let is_linear = third >> XY_MAG_FILTER & 1 != 0;
        // Without a filter of its own, the third axis has that of the others.
        let z_filter = third >> Z_FILTER & 3;
        let border = fourth >> BORDER_COLOR_TYPE;
        Self {
            address_modes: [0, 3, 6].map(|shift| ADDRESS_MODES[(first >> shift) as usize % 8]),
            is_normalized: first & FORCE_UNNORMALIZED == 0,
            is_linear: [is_linear, is_linear, z_filter == 2 || z_filter == 0 && is_linear],
            truncates: first & TRUNC_COORD != 0,
            border: (border < 3).then_some([border == 2, border != 0]),
        }
    }

    /// The descriptor of a sampler whose border is transparent black, and that has one filter for all axes.
    pub fn words(
        address_modes: [AddressMode; 3],
        is_normalized: bool,
        is_linear: bool,
    ) -> [u32; 4] {
        let modes = address_modes.iter().rev().fold(0, |bits, &mode| bits << 3 | mode as u32);
        let filter = u32::from(is_linear);
        [
            modes | if is_normalized { 0 } else { FORCE_UNNORMALIZED },
            0,
            filter << XY_MAG_FILTER | filter << XY_MIN_FILTER,
            0,
        ]
    }
}
