//! The messages about events that the host and the device exchange.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

/// The values of one event are cut short when they reach this many bytes together.
pub(super) const VALUE_BYTES: usize = 64 << 10;

/// Leaves as much again for names.
pub(super) const MESSAGE_BYTES: usize = 2 * VALUE_BYTES;

/// The last level that each crate is to send: from 1 for errors to 5 for traces, or 0 for none.
#[derive(Clone, Copy, Default, PartialEq, Eq, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub(super) struct Levels {
    pub(super) log: u8,
    pub(super) tracing: u8,
}

/// The descriptors are the device's, and stay open for as long as it lives.
#[derive(Serialize, Deserialize)]
pub(super) struct Setup {
    pub(super) socket: i32,
    pub(super) count: i32,
    pub(super) levels: Levels,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Source {
    Log,
    Tracing,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Message<'a> {
    pub(super) source: Source,
    #[serde(borrow)]
    pub(super) site: Site<'a>,
    /// One for each of the site's fields.
    pub(super) values: Vec<Option<Value>>,
}

/// What is the same each time that an event happens.
#[derive(Serialize, Deserialize)]
pub(super) struct Site<'a> {
    pub(super) level: u8,
    pub(super) name: &'a str,
    pub(super) target: &'a str,
    pub(super) module: Option<&'a str>,
    pub(super) file: Option<&'a str>,
    pub(super) line: Option<u32>,
    pub(super) fields: Vec<&'a str>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Value {
    Bool(bool),
    Signed(i64),
    Unsigned(u64),
    Float(f64),
    Text(String),
    /// Any other value, as it formats itself.
    Formatted(String),
}
