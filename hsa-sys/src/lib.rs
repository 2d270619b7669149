//! Raw declarations of the HSA runtime and AMD's extensions to it, for x86-64.
//!
//! Nothing is linked. Calls go through an [`Api`], a table that [`Api::load`] fills from a shared
//! library, or that a runtime written in Rust fills itself. [`functions!`] is the list behind it.
//!
//! Names are those of the C headers, except that fields are in snake case and `type` is `kind`.
//! An enumeration is an integer with constants, since a newer runtime may return any value. A
//! union is its first member. The meaning of it all is in the
//! [HSA Runtime Programmer's Reference Manual](https://hsafoundation.com/standards/).

#![allow(non_camel_case_types, non_upper_case_globals, reason = "the names are C's")]
#![allow(missing_docs, reason = "fields and constants are documented with their type")]

mod agent;
mod api;
mod executable;
mod functions;
mod image;
mod loader;
mod memory;
mod queue;
mod rocm6;
mod rocm7;
mod signal;
mod status;

#[doc(no_inline)]
pub use std::ffi::{c_char, c_int, c_void};

pub use {
    agent::*, api::*, executable::*, image::*, loader::*, memory::*, queue::*, rocm6::*, rocm7::*,
    signal::*, status::*,
};
