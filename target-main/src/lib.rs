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
//! What this documentation hides is for `offload-engine`, and may change in any release.

mod hook;
mod image;
mod kernels;
mod pinning;
mod place;
#[doc(hidden)]
pub mod services;
#[doc(hidden)]
pub mod state;
#[doc(hidden)]
pub mod variables;

pub use coi::device::Invocation;
#[doc(hidden)]
pub use hook::SILENT;
pub use hook::{ROLE, can_serve};
pub use kernels::{KERNELS, Kernel};
pub use linkme;
#[doc(hidden)]
pub use place::Place;
