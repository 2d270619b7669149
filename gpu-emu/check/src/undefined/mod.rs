//! Tracks undefined data through one wave's registers and private memory. The record of a
//! register's undefined bits is its *taint*.
//!
//! Copying undefined data is not a mistake, since structures have padding. The data is reported
//! when it decides a branch or an address, or when a value that was computed from it is stored
//! where other waves can see it.

mod idle;
mod probe;
mod taint;
mod wave;

pub(crate) use idle::{Shuffles, TrackedPatterns};
pub(crate) use wave::{ComputedInLds, Undefined, UndefinedUse};
