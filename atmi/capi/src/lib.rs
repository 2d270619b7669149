//! `libatmi_runtime.so.0`: ATMI 0.7 over the `atmi` crate. The headers in `../include` document it.
//!
//! Invariants:
//! - A handle is a number that is never reused, so a stale one is found out, not followed.
//! - Any other pointer is checked for null, and otherwise taken to be what the header says it is.
//! - No lock of this crate is held while a task runs, or is waited for.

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
