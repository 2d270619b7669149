//! What all of Offlane's C libraries do at their boundary: read the caller's pointers, give objects
//! numeric handles, and catch panics.
//!
//! Each library has its own status codes, so it converts this crate's results to those.
//!
//! Invariants:
//! - No panic unwinds into C.
//! - A null pointer and an unknown handle are errors. Any other pointer is trusted to be what the
//!   library's header says.
//! - A handle is never issued twice, so a stale one cannot name a newer object.

mod argument;
mod handles;
mod panic;

pub use argument::{ArrayError, Out, Text, array};
pub use handles::{Counter, HandleKind, Handles};
pub use panic::catch;
