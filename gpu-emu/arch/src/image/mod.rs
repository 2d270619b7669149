//! The descriptors of images and samplers, and the formats of texels.
//!
//! A runtime writes a descriptor, and both instructions and ROCm's device library read it. So each
//! field lies where the hardware has it, and one table serves for writing and for reading.

mod format;
mod resource;
mod sampler;

pub use format::{ChannelKind, Select, Swizzle, TexelFormat};
pub use resource::ImageResource;
pub use sampler::{AddressMode, Sampler};
