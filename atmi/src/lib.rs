//! Task graphs across CPUs and AMD GPUs. With no GPU, kernels run on an emulated one.
//!
//! A task is a closure, which may borrow, or a [`Call`] of a [`Kernel`]. Launch tasks as you go in a
//! [scope](Runtime::scope), or describe a [`Graph`] and run it any number of times. A task that
//! fails takes down those that depend on it, and nothing else.
//!
//! ```
//! use atmi::{Launch, Runtime};
//!
//! let runtime = Runtime::new()?;
//! let saxpy = runtime.load(include_bytes!("../kernels/saxpy.hsaco"))?.kernel("saxpy")?;
//! let (x, y) = (runtime.zeros::<f32>(1000)?, runtime.upload(&[1.0_f32; 1000])?);
//! let mut sum = 0.0;
//! runtime.scope(|scope| {
//!     let filled = scope.spawn(|| x.with_mut(|x| x.fill(3.0)))?;
//!     // SAFETY: the kernel touches one element of each buffer for each work-item.
//!     let call = unsafe { saxpy.call(Launch::linear(1000), &[&2.0_f32, &x, &y]) }?;
//!     let scaled = scope.task().after([filled]).spawn(call)?;
//!     scope.task().after([scaled]).spawn(|| y.with(|y| sum = y.iter().sum()))
//! })?;
//! assert_eq!(sum, 7000.0);
//! # Ok::<(), atmi::Error>(())
//! ```
//!
//! For the emulator to be fast in a debug build too, add this to your workspace's `Cargo.toml`:
//!
//! ```toml
//! [profile.dev.package]
//! offlane-isa = { opt-level = 3, debug-assertions = false }
//! ```
//!
//! The module [`raw`] is for ATMI's C library, and may change in any release.

mod argument;
mod buffer;
mod builder;
mod call;
mod enqueue;
mod error;
mod gpu;
mod graph;
mod group;
mod kernel;
mod machine;
mod module;
pub mod raw;
mod record;
mod runtime;
mod scheduler;
mod service;
mod spread;
mod task;
mod types;
mod untyped;
mod work;

pub use argument::{Argument, Bytes, Local};
pub use buffer::Buffer;
pub use builder::{Backend, Builder, DependencyMode};
pub use call::{Call, Launch};
pub use enqueue::ENQUEUE_HEADER;
pub use error::{BoxError, Cause, Error, Failure, Result};
pub use graph::{Graph, Node, Repeatable};
pub use group::{Group, Scope, TaskBuilder};
pub use kernel::{Item, Kernel};
pub use machine::{Device, DeviceKind, Memory, Place};
pub use module::Module;
pub use offlane_hsa::{Fence, Grain, Variable};
pub use runtime::Runtime;
pub use spread::for_each;
pub use task::{Observer, Profile, State, Task, Times};
pub use work::{Outcome, Work};
pub use {offlane_code_object as code_object, offlane_hsa as hsa};
