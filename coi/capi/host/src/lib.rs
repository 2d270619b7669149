//! `libcoi_host.so.0`: the library that a host program links. The headers in `../include/source`
//! document it.
//!
//! Invariants:
//! - A handle is a number that is never reused, so a null or stale handle gives an error.
//! - Any other pointer is checked for null, and is otherwise trusted to be what the header says.
//! - No lock of this crate is held while the program's callbacks run.

#![allow(non_snake_case, reason = "the names are COI's")]
#![allow(unsafe_code)]

mod buffer;
mod engine;
mod event;
mod handles;
mod pipeline;
mod process;
