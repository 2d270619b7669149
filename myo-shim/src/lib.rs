//! A heap that the host and its devices have at one address: Intel's MYO as a safe Rust library.
//!
//! Build a graph, a tree or a hash table once. Any kernel can then walk it, change it and grow it
//! in place, with nothing serialised.
//!
//! ```
//! use myo_shim::{Box, Heap, Shareable, Shared};
//! use offload_engine::{Device, kernel};
//!
//! #[derive(Shareable)]
//! struct Node {
//!     value: u32,
//!     next: Option<Box<Node>>,
//! }
//!
//! #[kernel]
//! fn push(list: Shared<Option<Box<Node>>>, value: u32) -> myo_shim::Result<()> {
//!     let mut head = list.write()?; // acquire
//!     *head = Some(Box::new_in(Node { value, next: head.take() }, list.arena())?);
//!     Ok(()) // release
//! }
//!
//! // SAFETY: the only device is this program, whose kernels are safe Rust.
//! let heap = unsafe { Heap::open() }?;
//! let list = Shared::new_in(None, heap.default_arena())?;
//! Device::spawn()?.run(push(list.clone(), 7))??;
//! assert_eq!(list.read()?.as_ref().map(|node| node.value), Some(7));
//! # Ok::<(), myo_shim::Error>(())
//! ```
//!
//! Unlike with buffers, **devices are trusted** here: see [`Heap::open`]. They may still die at any
//! instant. Whoever waits for one then gets an error, and an arena that it was changing is
//! [poisoned](Arena::is_poisoned).

mod allocator;
mod arena;
mod argument;
mod collections;
mod devices;
mod directory;
mod error;
mod functions;
mod handshake;
mod heap;
mod lock;
mod members;
mod memory;
mod parallel;
pub mod raw;
mod remote;
mod shareable;
mod shared;
mod sync;
mod variables;

pub use arena::{Arena, Ownership};
pub use collections::{Box, HashMap, String, Vec};
pub use error::{Error, Result};
pub use functions::Thunk;
pub use heap::Heap;
/// Implements [`Shareable`](trait@Shareable) for a struct, enum or union whose fields all have it.
///
/// So a reference, a raw or function pointer, a `dyn`, or a container of the private heap is a
/// compile error:
///
/// ```compile_fail
/// #[derive(myo_shim::Shareable)]
/// struct Named(std::string::String);
/// ```
pub use offlane_myo_macros::Shareable;
/// Enters a kernel of one parameter in the function table, to call by name or through a [`Thunk`].
///
/// Its name there is the function's own, or what `#[remote(name = "..")]` says.
///
/// ```
/// # use myo_shim::{Remote, remote};
/// # use offload_engine::{Devices, kernel};
/// #[remote]
/// #[kernel]
/// fn double(number: u32) -> u32 {
///     2 * number
/// }
///
/// let remote = Remote::new(Devices::from_env()?);
/// assert_eq!(remote.run_named::<u32, u32>(0, "double", 21)?, 42);
/// # Ok::<(), myo_shim::Error>(())
/// ```
pub use offlane_myo_macros::remote;
pub use parallel::{LoopIndex, ParallelFor};
pub use remote::{Remote, RemoteCall};
pub use shareable::Shareable;
pub use shared::{ArenaGuard, ReadGuard, Shared, WriteGuard};
pub use sync::{Barrier, Mutex, MutexGuard, Semaphore};

/// What the macros' expansions refer to. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use offload_engine::raw::linkme;

    pub use crate::functions::{Builder, FUNCTIONS, Listed};

    /// Compiles only for a type that can be shared.
    pub fn require_shareable<T: crate::Shareable + ?Sized>() {}
}
