//! `libatmi_runtime.so.0`: ATMI 0.7, built on the `atmi` crate. The headers in `../include`
//! document it.
//!
//! Invariants:
//! - A handle is a number that is never reused, so a stale handle gives an error.
//! - Any other pointer is checked for null, and is otherwise trusted to be what the header says.
//! - No lock of this crate is held while a task runs or is waited for.

#![allow(unsafe_code)]

mod argument;
mod follower;
mod group;
mod interop;
mod item;
mod kernel;
mod machine;
mod memory;
mod module;
mod parameters;
mod place;
mod session;
mod status;
mod task;
mod x86_64;
