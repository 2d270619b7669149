//! The programs and libraries that have offload code, and their images on a device.
//!
//! Registration only records a module. A device loads the new images at its next directive.

mod descriptor;
mod elf;
mod imports;
mod loaded;
pub(crate) mod registry;
pub(crate) mod sanitizer;

pub(crate) use descriptor::{Descriptor, Module, UNIFIED_SHARED_MEMORY, Variable};
pub(crate) use elf::Image;
pub(crate) use imports::Imports;
pub(crate) use loaded::Images;
