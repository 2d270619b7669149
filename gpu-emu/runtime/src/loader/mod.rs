//! The loader: code objects as they are read, and the executables that they are loaded into.

mod executable;
mod object;

use hsa_sys::*;

pub(crate) use executable::Executable;
pub(crate) use object::{Kernel, Object, Segment, Source, Symbol};

use crate::handles::Handles;

#[derive(Default)]
pub(crate) struct Loader {
    pub(crate) readers: Handles<Source, HSA_STATUS_ERROR_INVALID_CODE_OBJECT_READER>,
    /// The code objects of the deprecated interface, each with its symbols.
    pub(crate) code_objects: Handles<Deserialized, HSA_STATUS_ERROR_INVALID_CODE_OBJECT>,
    pub(crate) code_symbols: Handles<Symbol, HSA_STATUS_ERROR_INVALID_CODE_SYMBOL>,
    pub(crate) executables: Handles<Executable, HSA_STATUS_ERROR_INVALID_EXECUTABLE>,
    pub(crate) objects: Handles<Object, HSA_STATUS_ERROR_INVALID_CODE_OBJECT>,
    pub(crate) symbols: Handles<Symbol, HSA_STATUS_ERROR_INVALID_EXECUTABLE_SYMBOL>,
}

/// A code object that has been parsed, but not loaded at an address.
pub(crate) struct Deserialized {
    pub(crate) source: std::sync::Arc<Source>,
    pub(crate) symbols: Vec<std::sync::Arc<Symbol>>,
}
