//! Each family's numbers for the instructions on images and typed buffers that compute kernels use.

use crate::op::Half::Low;
use crate::op::ImageAction::{self, *};
use crate::op::ImageOp;
use crate::op::Level::{self, *};
use crate::opcode::Opcode;
use crate::tables::row::{load_format, rows, store_format};

const fn image(action: ImageAction, level: Level) -> ImageOp {
    ImageOp { action, level }
}

/// The image opcodes of gfx9 and gfx10. CDNA 2 keeps only one that samples, and CDNA 3 has no
/// images.
pub(super) const GFX9: &[Opcode] = rows! { Mimg:
    0 image_load unless CDNA3 = image(Load, Implied);
    1 image_load_mip unless CDNA3 = image(Load, Given);
    8 image_store unless CDNA3 = image(Store, Implied);
    9 image_store_mip unless CDNA3 = image(Store, Given);
    14 image_get_resinfo unless CDNA3 = image(Size, Given);
    32 image_sample unless CDNA3 = image(Sample, Implied);
    34 image_sample_d unless CDNA2 = image(Sample, Gradients);
    36 image_sample_l unless CDNA2 = image(Sample, Given);
    39 image_sample_lz unless CDNA2 = image(Sample, Implied);
    64 image_gather4 unless CDNA2 = image(Gather, Implied);
    68 image_gather4_l unless CDNA2 = image(Gather, Given);
    71 image_gather4_lz unless CDNA2 = image(Gather, Implied);
};

pub(super) const GFX10: &[Opcode] = rows! { Mimg:
    162 image_sample_d_g16 = image(Sample, HalfGradients);
};

/// The image opcodes of gfx11 and gfx12.
pub(super) const GFX11: &[Opcode] = rows! { Mimg:
    0 image_load = image(Load, Implied);
    1 image_load_mip = image(Load, Given);
    6 image_store = image(Store, Implied);
    7 image_store_mip = image(Store, Given);
    23 image_get_resinfo = image(Size, Given);
    27 image_sample = image(Sample, Implied);
    28 image_sample_d = image(Sample, Gradients);
    29 image_sample_l = image(Sample, Given);
    31 image_sample_lz = image(Sample, Implied);
    47 image_gather4 = image(Gather, Implied);
    48 image_gather4_l = image(Gather, Given);
    50 image_gather4_lz = image(Gather, Implied);
    57 image_sample_d_g16 = image(Sample, HalfGradients);
};

/// The opcodes for typed buffers that every family has.
pub(super) const TYPED: &[Opcode] = rows! { Mtbuf:
    0 tbuffer_load_format_x = load_format(1, None);
    1 tbuffer_load_format_xy = load_format(2, None);
    2 tbuffer_load_format_xyz = load_format(3, None);
    3 tbuffer_load_format_xyzw = load_format(4, None);
    4 tbuffer_store_format_x = store_format(1, None);
    5 tbuffer_store_format_xy = store_format(2, None);
    6 tbuffer_store_format_xyz = store_format(3, None);
    7 tbuffer_store_format_xyzw = store_format(4, None);
};

/// The d16 opcodes for typed buffers of gfx9 and gfx10.
pub(super) const GFX9_TYPED_D16: &[Opcode] = rows! { Mtbuf:
    8 tbuffer_load_format_d16_x = load_format(1, Some(Low));
    9 tbuffer_load_format_d16_xy = load_format(2, Some(Low));
    10 tbuffer_load_format_d16_xyz = load_format(3, Some(Low));
    11 tbuffer_load_format_d16_xyzw = load_format(4, Some(Low));
    12 tbuffer_store_format_d16_x = store_format(1, Some(Low));
    13 tbuffer_store_format_d16_xy = store_format(2, Some(Low));
    14 tbuffer_store_format_d16_xyz = store_format(3, Some(Low));
    15 tbuffer_store_format_d16_xyzw = store_format(4, Some(Low));
};

/// The d16 opcodes for typed buffers of gfx11 and gfx12.
pub(super) const GFX11_TYPED_D16: &[Opcode] = rows! { Mtbuf:
    8 tbuffer_load_d16_format_x = load_format(1, Some(Low));
    9 tbuffer_load_d16_format_xy = load_format(2, Some(Low));
    10 tbuffer_load_d16_format_xyz = load_format(3, Some(Low));
    11 tbuffer_load_d16_format_xyzw = load_format(4, Some(Low));
    12 tbuffer_store_d16_format_x = store_format(1, Some(Low));
    13 tbuffer_store_d16_format_xy = store_format(2, Some(Low));
    14 tbuffer_store_d16_format_xyz = store_format(3, Some(Low));
    15 tbuffer_store_d16_format_xyzw = store_format(4, Some(Low));
};
