//! Images: where their texels lie, and the descriptors through which kernels find them.
//!
//! Every layout is linear, also the one that HSA calls opaque. The handle of an image or a sampler is
//! the address of its descriptor, since clients copy that and pass it to kernels.

mod format;

use hsa_sys::*;
use offlane_arch::{Dimension, Family, ImageResource};

pub(crate) use self::format::Format;
use crate::memory::{Extent, Memory, Pointer};
use crate::status::{Result, ensure, refuse, require};

/// The most texels along a side.
pub(crate) const MAX_SIDE: u32 = 16384;
/// The most layers or slices.
pub(crate) const MAX_LAYERS: u32 = 8192;
/// The most texels of an image that is a buffer.
pub(crate) const MAX_BUFFER: u32 = 1 << 27;

/// The shape and the format of an image, which have been checked, and its place in memory.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    /// The hardware's description of the image, with a base address of zero.
    resource: ImageResource,
    is_buffer: bool,
    /// As the client has named it.
    pub(crate) format: hsa_ext_image_format_t,
}

pub(crate) struct Image {
    pub(crate) layout: Layout,
    pub(crate) data: Pointer,
}

impl Layout {
    /// `pitches` are the bytes from row to row and from slice to slice. A pitch of zero is chosen
    /// by the runtime.
    pub(crate) fn new(
        descriptor: &hsa_ext_image_descriptor_t,
        access: hsa_access_permission_t,
        [row_pitch, slice_pitch]: [usize; 2],
        family: Family,
    ) -> Result<Self> {
        let &hsa_ext_image_descriptor_t { geometry, width, height, depth, array_size, format } =
            descriptor;
        let (dimension, size) = match geometry {
            HSA_EXT_IMAGE_GEOMETRY_1D | HSA_EXT_IMAGE_GEOMETRY_1DB => {
                (Dimension::D1, [width, 1, 1])
            }
            HSA_EXT_IMAGE_GEOMETRY_2D | HSA_EXT_IMAGE_GEOMETRY_2DDEPTH => {
                (Dimension::D2, [width, height, 1])
            }
            HSA_EXT_IMAGE_GEOMETRY_3D => (Dimension::D3, [width, height, depth]),
            HSA_EXT_IMAGE_GEOMETRY_1DA => (Dimension::D1Array, [width, 1, array_size]),
            HSA_EXT_IMAGE_GEOMETRY_2DA | HSA_EXT_IMAGE_GEOMETRY_2DADEPTH => {
                (Dimension::D2Array, [width, height, array_size])
            }
            _ => return Err(HSA_STATUS_ERROR_INVALID_ARGUMENT),
        };
        let needed = match access {
            // Clients ask for read and write access by default, even for a format that can only be
            // read.
            HSA_ACCESS_PERMISSION_RO | HSA_ACCESS_PERMISSION_RW => {
                HSA_EXT_IMAGE_CAPABILITY_READ_ONLY
            }
            HSA_ACCESS_PERMISSION_WO => HSA_EXT_IMAGE_CAPABILITY_WRITE_ONLY,
            _ => return Err(HSA_STATUS_ERROR_INVALID_ARGUMENT),
        };
        let Format { texel, swizzle, .. } = Format::new(format, geometry)
            .filter(|it| it.capabilities & needed != 0)
            .ok_or(HSA_EXT_STATUS_ERROR_IMAGE_FORMAT_UNSUPPORTED)?;
        let is_buffer = geometry == HSA_EXT_IMAGE_GEOMETRY_1DB;
        let limits = [if is_buffer { MAX_BUFFER } else { MAX_SIDE }, MAX_SIDE, MAX_LAYERS];
        let fits = size.into_iter().zip(limits).all(|(size, limit)| size <= limit as usize);
        ensure(fits && width > 0, HSA_EXT_STATUS_ERROR_IMAGE_SIZE_UNSUPPORTED)?;
        let size = size.map(|it| it.max(1) as u32);

        let pitch = ImageResource::usual_pitch(size[0], texel);
        let resource = ImageResource { base: 0, dimension, size, pitch, format: texel, swizzle };
        let mut layout = Self { resource, is_buffer, format };
        // One row needs no pitch, and HIP gives one for it all the same.
        if dimension != Dimension::D1 {
            let texel_size = usize::from(texel.size());
            if row_pitch != 0 {
                layout.resource.pitch = u32::try_from(row_pitch / texel_size).unwrap_or(0);
            }
            let [_, area] = layout.pitches();
            let is_possible = row_pitch.is_multiple_of(texel_size)
                && [0, area].contains(&(slice_pitch as u64))
                && layout.resource.words(family).is_some();
            ensure(is_possible, HSA_EXT_STATUS_ERROR_IMAGE_PITCH_UNSUPPORTED)?;
        }
        Ok(layout)
    }

    pub(crate) fn texel_size(&self) -> u64 {
        self.resource.format.size().into()
    }

    /// The bytes from row to row, and from slice to slice.
    fn pitches(&self) -> [u64; 2] {
        let row = u64::from(self.resource.pitch) * self.texel_size();
        [row, row * u64::from(self.resource.size[1])]
    }

    pub(crate) fn data_info(&self) -> hsa_ext_image_data_info_t {
        let size = self.pitches()[1] * u64::from(self.resource.size[2]);
        hsa_ext_image_data_info_t {
            size: size as usize,
            alignment: ImageResource::ALIGNMENT as usize,
        }
    }

    /// The bytes of the texel that holds four components, as a kernel would store them.
    pub(crate) fn texel(&self, components: [u32; 4]) -> Vec<u8> {
        let words =
            offlane_isa::pack_texel(self.resource.format, self.resource.swizzle, components);
        words.into_iter().flat_map(u32::to_le_bytes).take(self.texel_size() as usize).collect()
    }
}

impl Image {
    /// The hardware's descriptor, and then what ROCm's device library looks for after it.
    pub(crate) fn descriptor(&self, family: Family) -> Result<[u32; 11]> {
        let (Layout { resource, is_buffer, format }, base) = (self.layout, self.data.address());
        let hardware = match is_buffer {
            true => resource.format.in_buffer(family).map(|bits| {
                let second = (base >> 32) as u32 | u32::from(resource.format.size()) << 16;
                [base as u32, second, resource.size[0], bits | resource.swizzle.bits(), 0, 0, 0, 0]
            }),
            false => ImageResource { base, ..resource }.words(family),
        };
        let [a, b, c, d, e, f, g, h] = hardware.ok_or_else(|| {
            let alignment = ImageResource::ALIGNMENT;
            let reason =
                format!("an image cannot begin at {base:#x}; align its data to {alignment} bytes");
            refuse(HSA_STATUS_ERROR_INVALID_ARGUMENT, reason)
        })?;
        Ok([a, b, c, d, e, f, g, h, format.channel_type, format.channel_order, resource.size[0]])
    }

    /// The bytes from the first texel of a box to its last, and its strides. No side of it may be zero.
    pub(crate) fn part(
        &self,
        memory: &Memory,
        corner: [u64; 3],
        shape: [u64; 3],
    ) -> Result<(Extent, [u64; 2])> {
        let ([pitch, area], mut size) = (self.layout.pitches(), self.layout.resource.size);
        // HSA counts the layers of a one-dimensional array as rows.
        if self.layout.resource.dimension == Dimension::D1Array {
            size.swap(1, 2);
        }
        require((0..3).all(|axis| corner[axis] + shape[axis] <= size[axis].into()))?;
        let offset = |[x, y, z]: [u64; 3]| x * self.layout.texel_size() + y * pitch + z * area;
        let length = offset([shape[0], shape[1] - 1, shape[2] - 1]);
        Ok((memory.extent(self.data, offset(corner), length)?, [pitch, area]))
    }
}
