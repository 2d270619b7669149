//! Reads AMDGPU code objects of versions 2 to 6, and packs the arguments of their kernels.
//!
//! Every byte is input. What is cut short, damaged or absurdly nested gives an [`Error`] with its
//! offset, and time and memory grow no faster than the input. Keys and kinds of argument that this
//! crate does not know are kept.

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
pub use symbol::{Function, Symbol, SymbolKind};
pub use target::{BadTargetId, Mismatch, TargetId};
