//! What `libcoi_host` and `libcoi_device` both have: status codes, events by value, library images,
//! and the functions that describe the machine.
//!
//! This crate exports C symbols, so nothing but those two libraries may depend on it.

#![allow(non_snake_case, reason = "the names are COI's")]

pub mod argument;
pub mod loading;
mod machine;
mod status;

pub use status::{Result, Status, guard};

/// `COI_DEVICE_KNL`. Every engine reports this type, because that card ran plain x86-64 code.
pub const DEVICE_TYPE: u32 = 5;

/// `COIEVENT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C)]
pub struct EventId {
    /// One of the constants here, or the handle of a pipeline.
    pub owner: u64,
    /// Counts the owner's events from one.
    pub serial: u64,
}

impl EventId {
    /// An event that has already succeeded, as has any event whose first word is zero.
    pub const DONE: Self = Self { owner: 0, serial: 0 };
    /// The owner of user events.
    pub const USER: u64 = 1;
    /// The owner of buffer operations.
    pub const HOST: u64 = 2;
}
