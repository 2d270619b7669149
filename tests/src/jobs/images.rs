//! Images and samplers as the arguments of jobs. They are described in HSA's terms.

use offlane_hsa::sys::*;

/// An image, with its texels side by side.
#[derive(Clone)]
pub struct Image {
    /// Its shape.
    pub geometry: hsa_ext_image_geometry_t,
    /// Its sizes as a region has them, so an array's layers follow its last axis.
    pub size: [usize; 3],
    /// The format of its texels.
    pub format: hsa_ext_image_format_t,
    /// What it starts as.
    pub bytes: Vec<u8>,
    /// Whether it is read back. It is not reset between the runs of one job.
    pub is_output: bool,
}

impl Image {
    /// Its width, height, depth and layers. Those that its shape lacks are zero.
    pub(super) fn extents(&self) -> [usize; 4] {
        let [x, y, z] = self.size;
        match self.geometry {
            HSA_EXT_IMAGE_GEOMETRY_2D => [x, y, 0, 0],
            HSA_EXT_IMAGE_GEOMETRY_3D => [x, y, z, 0],
            HSA_EXT_IMAGE_GEOMETRY_1DA => [x, 0, 0, y],
            HSA_EXT_IMAGE_GEOMETRY_2DA => [x, y, 0, z],
            _ => [x, 0, 0, 0],
        }
    }
}
