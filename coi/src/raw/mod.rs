//! What Offlane's other crates need beyond the stable interface. It may change in any release.
//!
//! The offload engine, the OpenMP library and COI's C libraries are built on it. A trait whose name
//! ends in `Ext` adds methods to the type that it is named after.

mod call;
mod device;
mod process;

pub use call::{EventExt, LaunchExt, PendingExt, PipelineExt};
pub use device::{Handler, InvocationExt, ServerExt, Table, TableOfLibrary};
pub use process::{CrashExt, FunctionExt, LibraryExt, ProcessExt, ProgramExt};

use crate::Error;
pub use crate::buffer::{Segment, SegmentMapping, Side};
pub use crate::device::holds::{hold, release};
pub use crate::device::notices::notify;
pub use crate::device::panics::catch as catch_panic;
pub use crate::device::x86_64::call_with_words;
pub use crate::long_wait::observe_long_waits;
pub use crate::memory::{FreeList, Heap};
pub use crate::pipeline::{Calls, HostSlice};
pub use crate::process::spawn_reader;

/// For `map_err`: makes the error which says that the system refused to do `action`.
pub fn os_error<E: Into<std::io::Error>>(action: &'static str) -> impl FnOnce(E) -> Error {
    Error::os(action)
}
