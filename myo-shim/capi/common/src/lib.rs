//! What `libmyo-client` and `libmyo-service` both have. `../include/myo.h` documents it.
//!
//! This crate exports C symbols, so nothing but those two libraries may depend on it.
//!
//! Invariants:
//! - Every failure is explained on standard error, since many of MYO's functions return nothing.
//! - Handles and pointers into the heap are checked. Any other pointer is checked for null, and
//!   otherwise taken to be what the header says it is.

#![allow(non_snake_case, reason = "the names are MYO's")]
#![allow(unsafe_code)]

mod arenas;
pub mod argument;
pub mod loops;
mod memory;
pub mod protocol;
mod sanitizer;
mod status;
mod sync;
pub mod thunks;

use myo_shim::Heap;
pub use status::{Result, Status, guard, guard_or};

unsafe extern "Rust" {
    /// Each library defines this: the client makes the heap, and the service waits for it.
    safe fn offlane_obtain_heap() -> Result<Heap>;
}

/// The heap. Any function may be the first to need it, and then creates it or waits for it.
#[inline]
pub fn heap() -> Result<Heap> {
    match Heap::get() {
        Err(myo_shim::Error::NotOpen) => offlane_obtain_heap(),
        heap => Ok(heap?),
    }
}

/// `MYO_FEATURE_POST_LIB_INIT`.
const POST_LIB_INIT: i32 = 1;

#[unsafe(no_mangle)]
extern "C" fn myoiSupportsFeature(feature: i32) -> Status {
    if feature == POST_LIB_INIT { Status::Success } else { Status::NotImplemented }
}
