//! The device side of the offload engine: its tables, its start-up hook and a generic executable.
//!
//! Linking this crate makes an executable able to be a device, and a `cdylib` a device image. Each
//! such module has its own tables of [`KERNELS`], [`variables`] and [`state`]. Most programs use all this
//! through `offload_engine::kernel`; here is what that expands to:
//!
//! ```
#![doc = include_str!("../examples/by_hand.rs")]
//! ```

mod hook;
mod image;
mod kernels;
mod pinning;
mod place;
pub mod services;
pub mod state;
pub mod variables;

pub use coi::device::Invocation;
pub use hook::{ROLE, SILENT, can_serve};
pub use kernels::{KERNELS, Kernel};
#[doc(hidden)]
pub use linkme;
pub use place::Place;
