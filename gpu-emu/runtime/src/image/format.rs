//! Translating HSA's image formats to the hardware's. The supported formats are those that AMD's
//! runtime offers.

use hsa_sys::*;
use offlane_arch::ChannelKind::*;
use offlane_arch::{Swizzle, TexelFormat};

/// A format that images of some geometry can have.
#[derive(Clone, Copy)]
pub(crate) struct Format {
    pub(crate) texel: TexelFormat,
    pub(crate) swizzle: Swizzle,
    /// What kernels may do with it.
    pub(crate) capabilities: hsa_ext_image_capability_t,
}

const READ_OR_WRITE: u32 = HSA_EXT_IMAGE_CAPABILITY_READ_ONLY | HSA_EXT_IMAGE_CAPABILITY_WRITE_ONLY;

impl Format {
    /// `None` if images of this geometry cannot have it.
    pub(crate) fn new(
        format: hsa_ext_image_format_t,
        geometry: hsa_ext_image_geometry_t,
    ) -> Option<Self> {
        let (texel, swizzle) = packed(format).or_else(|| by_channel(format))?;
        let is_depth = format.channel_order == HSA_EXT_IMAGE_CHANNEL_ORDER_DEPTH;
        let suits = match geometry {
            HSA_EXT_IMAGE_GEOMETRY_1DB => texel.in_buffer(offlane_arch::Family::Gfx9).is_some(),
            HSA_EXT_IMAGE_GEOMETRY_2DDEPTH | HSA_EXT_IMAGE_GEOMETRY_2DADEPTH => is_depth,
            _ => true,
        };
        let accesses = match texel.kind {
            Srgb => HSA_EXT_IMAGE_CAPABILITY_READ_ONLY,
            _ if is_depth => READ_OR_WRITE,
            _ => READ_OR_WRITE | HSA_EXT_IMAGE_CAPABILITY_READ_WRITE,
        };
        let capabilities = accesses | HSA_EXT_IMAGE_CAPABILITY_ACCESS_INVARIANT_DATA_LAYOUT;
        suits.then_some(Self { texel, swizzle: Swizzle::named(swizzle), capabilities })
    }
}

/// The formats whose type gives all channels at once.
fn packed(format: hsa_ext_image_format_t) -> Option<(TexelFormat, &'static [u8; 4])> {
    let widths = match format.channel_type {
        _ if format.channel_order != HSA_EXT_IMAGE_CHANNEL_ORDER_RGB => return None,
        HSA_EXT_IMAGE_CHANNEL_TYPE_UNORM_SHORT_555 => [5, 5, 5, 1],
        HSA_EXT_IMAGE_CHANNEL_TYPE_UNORM_SHORT_565 => [5, 6, 5, 0],
        HSA_EXT_IMAGE_CHANNEL_TYPE_UNORM_SHORT_101010 => [10, 10, 10, 2],
        _ => return None,
    };
    Some((TexelFormat::new(widths, Unorm)?, b"zyx1"))
}

fn by_channel(format: hsa_ext_image_format_t) -> Option<(TexelFormat, &'static [u8; 4])> {
    let (width, kind) = match format.channel_type {
        HSA_EXT_IMAGE_CHANNEL_TYPE_SNORM_INT8 => (8, Snorm),
        HSA_EXT_IMAGE_CHANNEL_TYPE_SNORM_INT16 => (16, Snorm),
        HSA_EXT_IMAGE_CHANNEL_TYPE_UNORM_INT8 => (8, Unorm),
        HSA_EXT_IMAGE_CHANNEL_TYPE_UNORM_INT16 => (16, Unorm),
        HSA_EXT_IMAGE_CHANNEL_TYPE_SIGNED_INT8 => (8, Sint),
        HSA_EXT_IMAGE_CHANNEL_TYPE_SIGNED_INT16 => (16, Sint),
        HSA_EXT_IMAGE_CHANNEL_TYPE_SIGNED_INT32 => (32, Sint),
        HSA_EXT_IMAGE_CHANNEL_TYPE_UNSIGNED_INT8 => (8, Uint),
        HSA_EXT_IMAGE_CHANNEL_TYPE_UNSIGNED_INT16 => (16, Uint),
        HSA_EXT_IMAGE_CHANNEL_TYPE_UNSIGNED_INT32 => (32, Uint),
        HSA_EXT_IMAGE_CHANNEL_TYPE_HALF_FLOAT => (16, Float),
        HSA_EXT_IMAGE_CHANNEL_TYPE_FLOAT => (32, Float),
        _ => return None,
    };
    let is_real = !matches!(kind, Sint | Uint);
    let (channels, swizzle, kind) = match format.channel_order {
        HSA_EXT_IMAGE_CHANNEL_ORDER_A => (1, b"000x", kind),
        HSA_EXT_IMAGE_CHANNEL_ORDER_R => (1, b"x001", kind),
        HSA_EXT_IMAGE_CHANNEL_ORDER_RG => (2, b"xy01", kind),
        HSA_EXT_IMAGE_CHANNEL_ORDER_RA => (2, b"x00y", kind),
        HSA_EXT_IMAGE_CHANNEL_ORDER_RGBA => (4, b"xyzw", kind),
        HSA_EXT_IMAGE_CHANNEL_ORDER_BGRA if width == 8 => (4, b"zyxw", kind),
        HSA_EXT_IMAGE_CHANNEL_ORDER_ARGB if width == 8 => (4, b"yzwx", kind),
        HSA_EXT_IMAGE_CHANNEL_ORDER_SRGBA if (width, kind) == (8, Unorm) => (4, b"xyzw", Srgb),
        HSA_EXT_IMAGE_CHANNEL_ORDER_INTENSITY if is_real => (1, b"xxxx", kind),
        HSA_EXT_IMAGE_CHANNEL_ORDER_LUMINANCE if is_real => (1, b"xxx1", kind),
        HSA_EXT_IMAGE_CHANNEL_ORDER_DEPTH if matches!((width, kind), (16, Unorm) | (32, Float)) => {
            (1, b"x000", kind)
        }
        _ => return None,
    };
    let widths = std::array::from_fn(|channel| if channel < channels { width } else { 0 });
    Some((TexelFormat::new(widths, kind)?, swizzle))
}
