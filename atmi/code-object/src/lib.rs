//! Reads AMDGPU code objects of versions 2 to 6, finds them in bundles and programs, and packs the
//! arguments of their kernels.
//!
//! ```no_run
//! use offlane_code_object::{Explicit, Hidden, select};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let file = std::fs::read("saxpy")?;
//! let found = select(&file, &"gfx906:sramecc+:xnack-".parse()?)?;
//! let object = found.parse()?;
//! let kernel = object.kernel("scale").ok_or("no such kernel")?;
//!
//! let mut block = vec![0; kernel.block_size()];
//! let values = [Explicit::Bytes(&2_f32.to_le_bytes()), Explicit::Local(1024)];
//! let lds = kernel.pack(values, &Hidden::new([4096, 1, 1], [256, 1, 1]), &mut block)?;
//! # Ok(()) }
//! ```
//!
//! Every byte is treated as untrusted. A file that is truncated, damaged or too deeply nested gives
//! an [`Error`] with the offset, and time and memory use grow no faster than the input. Metadata
//! keys and kinds of argument that this crate does not know are kept.

mod descriptor;
mod elf;
mod error;
mod input;
mod kernarg;
mod kernel;
mod load;
mod metadata;
mod notes;
mod object;
mod printf;
pub mod raw;
mod scan;
mod symbol;
mod target;

pub use descriptor::Descriptor;
pub use error::{Error, ErrorKind};
pub use kernarg::{Explicit, Hidden, PackError};
pub use kernel::{Argument, ArgumentKind, Kernel};
pub use load::{LoadError, Relocation, Segment};
pub use metadata::{Map, Value};
pub use object::CodeObject;
pub use printf::PrintfFormat;
pub use scan::{Container, Found, Scan, SelectError, scan, select, targets};
pub use symbol::{Function, Symbol, SymbolKind};
pub use target::{BadTargetId, Mismatch, TargetId};
