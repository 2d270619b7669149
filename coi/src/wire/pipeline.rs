//! The layout of the memory that a pipeline shares with the device thread that runs its calls.
//!
//! Calls are written to a ring. They finish in order, so one counter says which are done, and any
//! host thread can read it without consuming anything. A call's reply goes to a [`ReplyCell`] that
//! the host chooses. If the caller is waiting, that is the *mailbox*, which lies in the same cache
//! line as the counter. Otherwise it is a cell in the arena. So the device never waits for the host
//! to collect a reply.

#![allow(unsafe_code)]

use std::ops::{Deref, Range};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::time::Duration;

use offlane_channel::{Atomics, Doorbell, RING_HEADER_WORDS};

/// A thread that sleeps while its peer is busy wakes this often, in case a stray write has erased
/// its wake-up. A device with nothing to do sleeps without a limit.
pub(crate) const AUDIT_PERIOD: Duration = Duration::from_millis(100);

/// Where the mailbox is in a pipeline's memory, and the most that its reply may hold.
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

/// A number that is stored scrambled, so that zeros and other likely garbage decode to a value that
/// is out of range.
#[repr(transparent)]
pub(crate) struct Scrambled(AtomicU64);

impl Scrambled {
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

/// A value with two cache lines to itself, since CPUs fetch lines in pairs.
#[repr(C, align(128))]
pub(crate) struct Padded<T>(T);

impl<T> Deref for Padded<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

#[repr(C)]
pub(crate) struct Header {
    /// Where the device thread sleeps.
    pub(crate) work: Padded<Doorbell>,
    /// Where those who wait for `finished` sleep.
    pub(crate) progress: Padded<Doorbell>,
    pub(crate) host_status: Padded<HostStatus>,
    /// The index of the running function plus one, or else [`idle_after`]. The host reads it only
    /// after a death. So the device can also check it cheaply, to detect stray writes.
    pub(crate) running: Padded<AtomicU64>,
    /// How many calls have finished. Calls are numbered from one.
    pub(crate) finished: Scrambled,
    pub(crate) mailbox: ReplyCell,
}

/// The value of `running` between call number `call` and the next.
#[inline]
pub(crate) fn idle_after(call: u64) -> u64 {
    1 << 63 | call
}

/// What the host tells a device thread that has run out of work.
#[repr(C)]
pub(crate) struct HostStatus {
    /// At least this many calls have been pushed. If they are not in the ring, it is corrupt.
    pub(crate) pushed: Scrambled,
    /// Zero, or [`CLOSED`] when no more calls will come.
    pub(crate) closed: Scrambled,
    /// The id of the device's thread. This is the only field here that the device writes.
    pub(crate) thread: AtomicU32,
}

/// The head of a reply. Its bytes follow.
#[repr(C)]
pub(crate) struct ReplyCell {
    /// An encoded [`Status`].
    pub(crate) status: AtomicU64,
    /// For a gated call: one of the `GATE_` constants.
    pub(crate) gate: Scrambled,
    /// Room for the times at which the call started and ended.
    _timestamps: [AtomicU64; 2],
}

// States differ in every byte, so that no short stray write turns one into another.
pub(crate) const GATE_SHUT: u64 = 0;
pub(crate) const GATE_OPEN: u64 = 0x1111_1111_1111_1111;
pub(crate) const GATE_SKIP: u64 = 0x2222_2222_2222_2222;
pub(crate) const CLOSED: u64 = 0x3333_3333_3333_3333;

/// Every reply has at least this much room, which is enough to hold the offset of a longer reply in
/// the outbox.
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
    /// The reply was lost, because there was no room for it. Its length follows the cell.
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
