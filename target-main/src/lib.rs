//! The device side of the offload engine: its tables, its start-up hook and a generic executable.
//!
//! Linking this crate makes an executable able to be a device, and a `cdylib` a device image. Each
//! such module has its own tables of [`KERNELS`], variables and state. Most programs use all this
//! through `offload_engine::kernel`; here is what that expands to:
//!
//! ```
#![doc = include_str!("../examples/by_hand.rs")]
//! ```
//!
//! The module [`raw`] is for `offload-engine`, and may change in any release.

mod hook;
mod image;
mod kernels;
mod pinning;
pub mod raw;

pub use coi::device::Invocation;
pub use hook::{ROLE, can_serve};
pub use kernels::{KERNELS, Kernel};
pub use linkme;
