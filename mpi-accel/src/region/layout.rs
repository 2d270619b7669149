//! The layout of a region, which all of its users must agree on.
//!
//! A region is a [`Table`] followed by as many *slots* as fit. A slot carries one stream, and is a
//! [`Control`] followed by two rings. The initial state of everything is all zeros, so nobody has
//! to initialise a region or wait for that.
//!
//! Changing the table or the size of a slot needs a new [`VERSION`]. A slot's contents matter only
//! to its two ends, so changing them needs only a new [`PROTOCOL`].

#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU32, AtomicU64};

use offlane_channel::{Atomics, Doorbell, PAGE, RING_HEADER_WORDS};

use super::owners::Owners;

/// The first seven bytes of a region. The eighth is the version.
pub(super) const MAGIC: [u8; 7] = *b"offlane";
pub(super) const VERSION: u8 = 1;

/// How two ends use their slot. It is part of a row's key, so ends that differ stay on TCP.
pub(crate) const PROTOCOL: u8 = 2;

/// The connections that can be waiting for their other end at once.
pub(super) const ROWS: usize = 1024;
pub(super) const MAX_SLOTS: usize = 4096;

/// The bytes in flight in each direction of a stream.
const RING_BYTES: usize = 256 << 10;
const RING_WORDS: usize = RING_HEADER_WORDS + RING_BYTES / size_of::<u64>();

pub(super) const TABLE_BYTES: usize = size_of::<Table>().next_multiple_of(PAGE);
pub(super) const SLOT_BYTES: usize = size_of::<Slot>().next_multiple_of(PAGE);

/// Which end of a connection this is. It indexes whatever each end has one of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    Client,
    Server,
}

impl Side {
    pub(crate) fn other(self) -> Self {
        if self == Self::Client { Self::Server } else { Self::Client }
    }
}

#[repr(C)]
pub(super) struct Table {
    pub(super) signature: AtomicU64,
    /// Of the whole region, as its first user saw it.
    pub(super) size: AtomicU64,
    pub(super) rows: [Row; ROWS],
    /// Who holds each slot.
    pub(super) slots: [Owners; MAX_SLOTS],
}

/// Where the two ends of one connection find each other. They release it once the handshake has
/// ended.
#[repr(C, align(64))]
pub(crate) struct Row {
    pub(crate) owners: Owners,
    /// A random ticket, with the handshake's step in its low byte.
    pub(crate) state: AtomicU64,
    /// A digest of the connection's addresses.
    pub(crate) key: AtomicU64,
    pub(crate) challenge: AtomicU64,
    pub(crate) answer: AtomicU64,
    pub(crate) slot: AtomicU32,
    /// The server's UDP port, for the answer.
    pub(crate) port: AtomicU32,
    /// Each end's rank plus one, or zero. Only reports use them.
    pub(crate) ranks: [AtomicU32; 2],
}

#[repr(C)]
pub(crate) struct Slot {
    pub(crate) control: Control,
    /// By the side that writes it.
    pub(crate) rings: [[AtomicU64; RING_WORDS]; 2],
}

#[repr(C)]
pub(crate) struct Control {
    /// The handshake's ticket. Any other value means that the slot is no longer this stream's.
    pub(crate) ticket: AtomicU64,
    pub(crate) status: [EndStatus; 2],
    pub(crate) totals: [Totals; 2],
}

/// The words that an end rarely writes, and that its peer reads in every call.
#[repr(C, align(128))]
pub(crate) struct EndStatus {
    /// One more than the bytes that it sent over TCP before it moved. Zero until then.
    pub(crate) moved_after: AtomicU64,
    /// Flags that say how it has shut down or closed the stream.
    pub(crate) endings: AtomicU64,
    /// Where it sleeps for something to read.
    pub(crate) data: Doorbell,
    /// Where it sleeps for room to write.
    pub(crate) room: Doorbell,
    /// Whether its next bytes go into the ring or onto the socket.
    pub(crate) direction: AtomicU64,
    /// The wake-ups that it has sent.
    pub(crate) wakeups: AtomicU64,
}

/// What an end writes in every call, and its peer rarely reads. Both include the bytes over TCP.
#[repr(C, align(128))]
pub(crate) struct Totals {
    pub(crate) sent: AtomicU64,
    pub(crate) received: AtomicU64,
}

// SAFETY: atomic integers throughout, aligned to at most two lines.
unsafe impl Atomics for Table {}
// SAFETY: as above.
unsafe impl Atomics for Slot {}

const _: () = assert!(VERSION == 1 && TABLE_BYTES == 132 << 10 && SLOT_BYTES == 516 << 10);
