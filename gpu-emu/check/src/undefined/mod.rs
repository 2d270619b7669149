//! Following undefined data through one wave's registers and private memory.
//!
//! Copying such data is no mistake, since structures have padding. It is reported when it decides a
//! branch or an address, or when a value that was computed from it is stored where others can see it.

mod idle;
mod probe;
mod taint;
mod wave;

pub(crate) use idle::{Followed, Shuffles};
pub(crate) use wave::{Computed, Undefined, Use};
