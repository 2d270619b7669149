//! HSA's extension for images and samplers.

use std::sync::Arc;

use hsa_sys::*;
use offlane_arch::{AddressMode, Family, ImageResource, Sampler};

use super::boundary::{Destination, In, Info, Out, Source};
use crate::copies::Move;
use crate::image::{Format, Image, Layout, MAX_BUFFER, MAX_LAYERS, MAX_SIDE};
use crate::memory::{Extent, Pointer};
use crate::runtime::Runtime;
use crate::status::{Result, refuse, require, tell_once};
use crate::topology::Agent;

super::enter! {
    hsa_ext_image_get_capability: capability,
    hsa_ext_image_get_capability_with_layout: capability_with_layout,
    hsa_ext_image_data_get_info: data_info,
    hsa_ext_image_data_get_info_with_layout: data_info_with_layout,
    hsa_ext_image_create: create,
    hsa_ext_image_create_with_layout: create_with_layout,
    hsa_ext_image_destroy: destroy,
    hsa_ext_image_copy: copy,
    hsa_ext_image_import: import,
    hsa_ext_image_export: export,
    hsa_ext_image_clear: clear,
    hsa_ext_sampler_create: create_sampler,
    hsa_ext_sampler_create_v2: create_sampler_v2,
    hsa_ext_sampler_destroy: destroy_sampler,
    hsa_amd_image_get_info_max_dim: limit_of_agent,
}

const LINEAR: u32 = HSA_EXT_IMAGE_DATA_LAYOUT_LINEAR;

/// The extension's own table. Its first version ends after ten functions.
pub(super) fn extension_table() -> [usize; 14] {
    let api = crate::api();
    [
        api.hsa_ext_image_get_capability as usize,
        api.hsa_ext_image_data_get_info as usize,
        api.hsa_ext_image_create as usize,
        api.hsa_ext_image_destroy as usize,
        api.hsa_ext_image_copy as usize,
        api.hsa_ext_image_import as usize,
        api.hsa_ext_image_export as usize,
        api.hsa_ext_image_clear as usize,
        api.hsa_ext_sampler_create as usize,
        api.hsa_ext_sampler_destroy as usize,
        api.hsa_ext_image_get_capability_with_layout as usize,
        api.hsa_ext_image_data_get_info_with_layout as usize,
        api.hsa_ext_image_create_with_layout as usize,
        api.hsa_ext_sampler_create_v2 as usize,
    ]
}

/// Answers an agent's attribute of this extension. As with AMD's runtime, those are words of 32 bits,
/// and an agent without images has the extension, with limits of zero.
pub(super) fn limit(agent: &Agent, attribute: hsa_agent_info_t, value: &Info) -> Result {
    let words: &[u32] = match attribute {
        HSA_EXT_AGENT_INFO_IMAGE_1D_MAX_ELEMENTS | HSA_EXT_AGENT_INFO_IMAGE_1DA_MAX_ELEMENTS => {
            &[MAX_SIDE]
        }
        HSA_EXT_AGENT_INFO_IMAGE_1DB_MAX_ELEMENTS => &[MAX_BUFFER],
        HSA_EXT_AGENT_INFO_IMAGE_2D_MAX_ELEMENTS
            ..=HSA_EXT_AGENT_INFO_IMAGE_2DADEPTH_MAX_ELEMENTS => &[MAX_SIDE; 2],
        HSA_EXT_AGENT_INFO_IMAGE_3D_MAX_ELEMENTS => &[MAX_SIDE, MAX_SIDE, MAX_LAYERS],
        HSA_EXT_AGENT_INFO_IMAGE_ARRAY_MAX_LAYERS => &[MAX_LAYERS],
        HSA_EXT_AGENT_INFO_MAX_IMAGE_RD_HANDLES => &[128],
        HSA_EXT_AGENT_INFO_MAX_IMAGE_RORW_HANDLES => &[64],
        HSA_EXT_AGENT_INFO_MAX_SAMPLER_HANDLERS => &[16],
        HSA_EXT_AGENT_INFO_IMAGE_LINEAR_ROW_PITCH_ALIGNMENT => &[ImageResource::ALIGNMENT],
        _ => return Err(HSA_STATUS_ERROR_INVALID_ARGUMENT),
    };
    value.cast().put_all(words.iter().map(|&word| if has_images(agent) { word } else { 0 }))
}

fn limit_of_agent(
    runtime: &Runtime,
    agent: hsa_agent_t,
    attribute: hsa_agent_info_t,
    value: Info,
) -> Result {
    limit(runtime.topology.agent(agent)?, attribute, &value)
}

fn has_images(agent: &Agent) -> bool {
    agent.target.is_some_and(|it| it.has_images())
}

/// The GPU family of `agent`, which must support images.
fn family(runtime: &Runtime, agent: hsa_agent_t) -> Result<Family> {
    let target = runtime.topology.agent(agent)?.target.ok_or(HSA_STATUS_ERROR_INVALID_AGENT)?;
    if !target.has_images() {
        tell_once("images", format_args!("a {target} has no textures, surfaces or images"));
        return Err(HSA_STATUS_ERROR_INVALID_AGENT);
    }
    Ok(target.family)
}

fn given<T: Copy>(argument: &In<T>) -> Result<T> {
    argument.get().ok_or(HSA_STATUS_ERROR_INVALID_ARGUMENT)
}

fn capability(
    runtime: &Runtime,
    agent: hsa_agent_t,
    geometry: u32,
    format: In<hsa_ext_image_format_t>,
    mask: Out<u32>,
) -> Result {
    let agent = runtime.topology.agent(agent)?;
    require(geometry <= HSA_EXT_IMAGE_GEOMETRY_2DADEPTH)?;
    let format = Format::new(given(&format)?, geometry).filter(|_| has_images(agent));
    mask.put(format.map_or(HSA_EXT_IMAGE_CAPABILITY_NOT_SUPPORTED, |it| it.capabilities))
}

fn capability_with_layout(
    runtime: &Runtime,
    agent: hsa_agent_t,
    geometry: u32,
    format: In<hsa_ext_image_format_t>,
    layout: u32,
    mask: Out<u32>,
) -> Result {
    require(layout == LINEAR)?;
    capability(runtime, agent, geometry, format, mask)
}

fn data_info(
    runtime: &Runtime,
    agent: hsa_agent_t,
    descriptor: In<hsa_ext_image_descriptor_t>,
    access: hsa_access_permission_t,
    info: Out<hsa_ext_image_data_info_t>,
) -> Result {
    data_info_with_layout(runtime, agent, descriptor, access, LINEAR, 0, 0, info)
}

fn data_info_with_layout(
    runtime: &Runtime,
    agent: hsa_agent_t,
    descriptor: In<hsa_ext_image_descriptor_t>,
    access: hsa_access_permission_t,
    layout: u32,
    row_pitch: usize,
    slice_pitch: usize,
    info: Out<hsa_ext_image_data_info_t>,
) -> Result {
    let family = family(runtime, agent)?;
    require(layout == LINEAR)?;
    info.put(
        Layout::new(&given(&descriptor)?, access, [row_pitch, slice_pitch], family)?.data_info(),
    )
}

fn create(
    runtime: &Runtime,
    agent: hsa_agent_t,
    descriptor: In<hsa_ext_image_descriptor_t>,
    data: Source,
    access: hsa_access_permission_t,
    image: Out<hsa_ext_image_t>,
) -> Result {
    create_with_layout(runtime, agent, descriptor, data, access, LINEAR, 0, 0, image)
}

fn create_with_layout(
    runtime: &Runtime,
    agent: hsa_agent_t,
    descriptor: In<hsa_ext_image_descriptor_t>,
    data: Source,
    access: hsa_access_permission_t,
    layout: u32,
    row_pitch: usize,
    slice_pitch: usize,
    handle: Out<hsa_ext_image_t>,
) -> Result {
    let family = family(runtime, agent)?;
    require(layout == LINEAR && data.0.address() != 0)?;
    let layout = Layout::new(&given(&descriptor)?, access, [row_pitch, slice_pitch], family)?;
    let image = Image { layout, data: data.0 };
    handle.put_with(|| {
        let handle =
            runtime.memory().add_object("descriptor of an image", &image.descriptor(family)?)?;
        runtime.images.insert(handle, Arc::new(image));
        Ok(hsa_ext_image_t { handle })
    })
}

fn destroy(runtime: &Runtime, agent: hsa_agent_t, image: hsa_ext_image_t) -> Result {
    runtime.topology.agent(agent)?;
    runtime.images.remove(image.handle).map(|_| runtime.memory().remove_object(image.handle))
}

fn find(runtime: &Runtime, agent: hsa_agent_t, image: hsa_ext_image_t) -> Result<Arc<Image>> {
    runtime.topology.agent(agent).and(runtime.images.get(image.handle))
}

fn triple(hsa_dim3_t { x, y, z }: hsa_dim3_t) -> [u64; 3] {
    [x, y, z].map(u64::from)
}

/// A rectangular region of an image, with its shape in bytes, rows and slices.
struct ImageRegion {
    extent: Extent,
    strides: [u64; 2],
    shape: [u64; 3],
}

impl ImageRegion {
    /// `None` if it has no texels.
    fn of(
        runtime: &Runtime,
        image: &Image,
        region: hsa_ext_image_region_t,
    ) -> Result<Option<Self>> {
        let [width, rows, slices] = triple(region.range);
        if [width, rows, slices].contains(&0) {
            return Ok(None);
        }
        let (extent, strides) =
            image.part(runtime.memory(), triple(region.offset), [width, rows, slices])?;
        Ok(Some(Self { extent, strides, shape: [width * image.layout.texel_size(), rows, slices] }))
    }

    /// A region of the same shape in plain memory. If a pitch is too small, the rows or slices are
    /// packed without gaps.
    fn like(&self, runtime: &Runtime, pointer: Pointer, [pitch, area]: [usize; 2]) -> Result<Self> {
        let [width, rows, slices] = self.shape;
        let pitch = width.max(pitch as u64);
        let area = pitch.saturating_mul(rows).max(area as u64);
        let length = area.saturating_mul(slices - 1).saturating_add(pitch.saturating_mul(rows - 1));
        let extent = runtime.memory().extent(pointer, 0, length.saturating_add(width))?;
        Ok(Self { extent, strides: [pitch, area], shape: self.shape })
    }

    fn copy_from(self, source: Self) {
        let strides = [self.strides, source.strides];
        Move::new(self.extent, source.extent, self.shape, strides).run();
    }
}

fn copy(
    runtime: &Runtime,
    agent: hsa_agent_t,
    from: hsa_ext_image_t,
    from_offset: In<hsa_dim3_t>,
    to: hsa_ext_image_t,
    to_offset: In<hsa_dim3_t>,
    range: In<hsa_dim3_t>,
) -> Result {
    let (from, to, range) =
        (find(runtime, agent, from)?, find(runtime, agent, to)?, given(&range)?);
    let [ours, theirs] =
        [&from, &to].map(|it| (it.layout.format.channel_order, it.layout.format.channel_type));
    if ours != theirs {
        let reason = format!(
            "cannot copy between images whose channel orders and types are {ours:?} and {theirs:?}; give both one format"
        );
        return Err(refuse(HSA_STATUS_ERROR_INVALID_ARGUMENT, reason));
    }
    let part = |image, offset| {
        ImageRegion::of(runtime, image, hsa_ext_image_region_t { offset: given(offset)?, range })
    };
    if let Some((to, from)) = part(&to, &to_offset)?.zip(part(&from, &from_offset)?) {
        to.copy_from(from);
    }
    Ok(())
}

fn import(
    runtime: &Runtime,
    agent: hsa_agent_t,
    from: Source,
    row_pitch: usize,
    slice_pitch: usize,
    image: hsa_ext_image_t,
    region: In<hsa_ext_image_region_t>,
) -> Result {
    let Some(to) = ImageRegion::of(runtime, &*find(runtime, agent, image)?, given(&region)?)?
    else {
        return Ok(());
    };
    to.like(runtime, from.0, [row_pitch, slice_pitch]).map(|from| to.copy_from(from))
}

fn export(
    runtime: &Runtime,
    agent: hsa_agent_t,
    image: hsa_ext_image_t,
    to: Destination,
    row_pitch: usize,
    slice_pitch: usize,
    region: In<hsa_ext_image_region_t>,
) -> Result {
    let Some(from) = ImageRegion::of(runtime, &*find(runtime, agent, image)?, given(&region)?)?
    else {
        return Ok(());
    };
    from.like(runtime, to.0, [row_pitch, slice_pitch]).map(|to| to.copy_from(from))
}

fn clear(
    runtime: &Runtime,
    agent: hsa_agent_t,
    image: hsa_ext_image_t,
    data: In<c_void>,
    region: In<hsa_ext_image_region_t>,
) -> Result {
    let (image, region, mut components) = (find(runtime, agent, image)?, given(&region)?, [0; 4]);
    // The fill pattern of a depth image has only one component.
    let count =
        if image.layout.format.channel_order == HSA_EXT_IMAGE_CHANNEL_ORDER_DEPTH { 1 } else { 4 };
    for (component, bytes) in
        components.iter_mut().zip(data.bytes().slice(4 * count)?.as_chunks().0)
    {
        *component = u32::from_le_bytes(*bytes);
    }
    if let Some(ImageRegion { extent, strides: [pitch, area], shape: [_, rows, slices] }) =
        ImageRegion::of(runtime, &image, region)?
    {
        let row = image.layout.texel(components).repeat(region.range.x as usize);
        (0..rows * slices)
            .for_each(|index| extent.write(index / rows * area + index % rows * pitch, &row));
    }
    Ok(())
}

fn create_sampler(
    runtime: &Runtime,
    agent: hsa_agent_t,
    descriptor: In<hsa_ext_sampler_descriptor_t>,
    sampler: Out<hsa_ext_sampler_t>,
) -> Result {
    let hsa_ext_sampler_descriptor_t { coordinate_mode, filter_mode, address_mode } =
        given(&descriptor)?;
    let descriptor = hsa_ext_sampler_descriptor_v2_t {
        coordinate_mode,
        filter_mode,
        address_modes: [address_mode; 3],
    };
    sampler.put_with(|| add_sampler(runtime, agent, descriptor))
}

fn create_sampler_v2(
    runtime: &Runtime,
    agent: hsa_agent_t,
    descriptor: In<hsa_ext_sampler_descriptor_v2_t>,
    sampler: Out<hsa_ext_sampler_t>,
) -> Result {
    sampler.put_with(|| add_sampler(runtime, agent, given(&descriptor)?))
}

fn add_sampler(
    runtime: &Runtime,
    agent: hsa_agent_t,
    descriptor: hsa_ext_sampler_descriptor_v2_t,
) -> Result<hsa_ext_sampler_t> {
    family(runtime, agent)?;
    let hsa_ext_sampler_descriptor_v2_t { coordinate_mode, filter_mode, address_modes } =
        descriptor;
    require(
        coordinate_mode <= HSA_EXT_SAMPLER_COORDINATE_MODE_NORMALIZED
            && filter_mode <= HSA_EXT_SAMPLER_FILTER_MODE_LINEAR,
    )?;
    let [x, y, z] = address_modes.map(|mode| match mode {
        HSA_EXT_SAMPLER_ADDRESSING_MODE_UNDEFINED | HSA_EXT_SAMPLER_ADDRESSING_MODE_REPEAT => {
            Ok(AddressMode::Wrap)
        }
        HSA_EXT_SAMPLER_ADDRESSING_MODE_CLAMP_TO_EDGE => Ok(AddressMode::ClampLastTexel),
        HSA_EXT_SAMPLER_ADDRESSING_MODE_CLAMP_TO_BORDER => Ok(AddressMode::ClampBorder),
        HSA_EXT_SAMPLER_ADDRESSING_MODE_MIRRORED_REPEAT => Ok(AddressMode::Mirror),
        _ => Err(HSA_STATUS_ERROR_INVALID_ARGUMENT),
    });
    let words = Sampler::words(
        [x?, y?, z?],
        coordinate_mode == HSA_EXT_SAMPLER_COORDINATE_MODE_NORMALIZED,
        filter_mode == HSA_EXT_SAMPLER_FILTER_MODE_LINEAR,
    );
    let handle = runtime.memory().add_object("descriptor of a sampler", &words)?;
    runtime.samplers.insert(handle, Arc::default());
    Ok(hsa_ext_sampler_t { handle })
}

fn destroy_sampler(runtime: &Runtime, agent: hsa_agent_t, sampler: hsa_ext_sampler_t) -> Result {
    runtime.topology.agent(agent)?;
    runtime.samplers.remove(sampler.handle).map(|_| runtime.memory().remove_object(sampler.handle))
}
