//! The memory that a pipeline shares with the device thread that serves it.
//!
//! Calls go down a ring. They finish in order, so one counter says which are done, and any host
//! thread can read it without consuming anything. A call's reply goes to a [`ReplyCell`] that the
//! host picks: the mailbox beside the counter if the caller is waiting, so that both arrive in one
//! cache line, and otherwise one from the arena. The device therefore never waits for the host.

#![allow(unsafe_code)]

use std::ops::{Deref, Range};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::time::Duration;

use offlane_channel::{Atomics, Doorbell, RING_HEADER_WORDS};

/// A thread that sleeps on a busy peer looks around this often, in case a stray write has erased
/// its wake-up. A device with nothing to do sleeps without a limit.
pub(crate) const AUDIT_PERIOD: Duration = Duration::from_millis(100);

/// Where the mailbox is in a lane's memory, and the most that its reply may hold.
pub(crate) const MAILBOX_AT: usize = std::mem::offset_of!(Header, mailbox);
pub(crate) const MAILBOX_ROOM: usize = 1024;

/// Pages of the outbox past this offset go back to the system instead of being reused.
pub(crate) const WARM_BYTES: u64 = 128 << 20;

/// Where the first ring is. It holds 512 calls with few arguments.
pub(crate) const RING: Range<usize> = 1920..1920 + ring_bytes(4096);
const _: () = assert!(size_of::<Header>() + MAILBOX_ROOM <= RING.start);

pub(crate) const fn ring_bytes(data_words: usize) -> usize {
    8 * (RING_HEADER_WORDS + data_words)
}

/// A number that is stored scrambled, so that zeros and other likely garbage read as absurd.
#[repr(transparent)]
pub(crate) struct Salted(AtomicU64);

impl Salted {
    const SALT: u64 = 0x9e37_79b9_7f4a_7c15;

    #[inline]
    pub(crate) fn load(&self) -> u64 {
        self.0.load(Ordering::Acquire) ^ Self::SALT
    }

    #[inline]
    pub(crate) fn store(&self, value: u64) {
        self.0.store(value ^ Self::SALT, Ordering::Release);
    }
}

/// Two cache lines to itself, since CPUs fetch them in pairs.
#[repr(C, align(128))]
pub(crate) struct Apart<T>(T);

impl<T> Deref for Apart<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

#[repr(C)]
pub(crate) struct Header {
    /// Where the device thread sleeps.
    pub(crate) work: Apart<Doorbell>,
    /// Where those who wait for `finished` sleep.
    pub(crate) progress: Apart<Doorbell>,
    pub(crate) notices: Apart<Notices>,
    /// The index of the running function plus one, or else [`idle_after`]. The host reads it only
    /// after a death, which also makes it a cheap canary for the device.
    pub(crate) running: Apart<AtomicU64>,
    /// How many calls have finished. Calls are numbered from one.
    pub(crate) finished: Salted,
    pub(crate) mailbox: ReplyCell,
}

/// What a lane is running between call number `call` and the next.
#[inline]
pub(crate) fn idle_after(call: u64) -> u64 {
    1 << 63 | call
}

/// What the host tells a device thread that has run out of work.
#[repr(C)]
pub(crate) struct Notices {
    /// At least this many calls have been pushed. If they are not in the ring, it is corrupt.
    pub(crate) pushed: Salted,
    /// Zero, or [`CLOSED`] when no more calls will come.
    pub(crate) closed: Salted,
    /// The other way: the id of the device's thread.
    pub(crate) thread: AtomicU32,
}

/// The head of a reply. Its bytes follow.
#[repr(C)]
pub(crate) struct ReplyCell {
    /// An encoded [`Status`].
    pub(crate) status: AtomicU64,
    /// For a gated call: one of the `GATE_` constants.
    pub(crate) gate: Salted,
    /// Room for the times at which the call started and ended.
    _timestamps: [AtomicU64; 2],
}

// States differ in every byte, so that no short stray write turns one into another.
pub(crate) const GATE_SHUT: u64 = 0;
pub(crate) const GATE_OPEN: u64 = 0x1111_1111_1111_1111;
pub(crate) const GATE_SKIP: u64 = 0x2222_2222_2222_2222;
pub(crate) const CLOSED: u64 = 0x3333_3333_3333_3333;

/// Every reply has at least this much room: enough to say where a longer one is.
pub(crate) const MIN_ROOM: usize = 8;

// SAFETY: atomic integers and doorbells only, aligned to 128.
unsafe impl Atomics for Header {}
// SAFETY: atomic integers only.
unsafe impl Atomics for ReplyCell {}

/// What the bytes of a reply are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Value,
    /// A serialised [`Panic`](crate::Panic).
    Panic,
    /// A reason, in UTF-8.
    Refusal,
    /// None: there was no room for them. How many there were follows the cell.
    Undelivered,
}

/// An empty value encodes as zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Status {
    pub(crate) outcome: Outcome,
    /// The bytes are in the outbox, at the offset that follows the cell.
    pub(crate) spilled: bool,
    pub(crate) length: usize,
}

impl Status {
    #[inline]
    pub(crate) fn encode(self) -> u64 {
        self.outcome as u64 | u64::from(self.spilled) << 2 | (self.length as u64) << 32
    }

    #[inline]
    pub(crate) fn decode(word: u64) -> Option<Self> {
        let outcome = *[Outcome::Value, Outcome::Panic, Outcome::Refusal, Outcome::Undelivered]
            .get((word as u32 & !4) as usize)?;
        let length = (word >> 32) as usize;
        (length <= crate::limits::MESSAGE_BYTES).then_some(Self {
            outcome,
            spilled: word & 4 != 0,
            length,
        })
    }
}
