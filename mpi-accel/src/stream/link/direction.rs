//! The word in which a writer says where its next bytes go: into the ring, or onto the socket.
//!
//! Invariants:
//! - Every change is a compare-and-swap. The reader makes only one kind of change, which is to
//!   *seal* the ring. After that, this direction uses plain TCP for good.
//! - A word that lacks the stream's tag is corrupt, and is read as the initial state.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(super) struct Flags: u8 {
        /// What follows the ring's bytes is on the socket, behind the wake-ups.
        const OVERFLOWS = 1;
        /// The writer is sending a wake-up, and has not counted it yet.
        const RINGING = 2;
        /// The writer has called `shutdown`. This makes a reader who missed that look again.
        const SHUT = 4;
        /// The ring is sealed, but where it ends has not been settled.
        const SEALING = 8;
        const SEALED = 16;
        /// It was sealed before the writer had moved, so none of its bytes count.
        const UNUSED = 32;
    }
}

const TAG: u64 = !0 << 40;

/// One direction's word, as this end saw it last.
pub(super) struct Direction {
    word: &'static AtomicU64,
    tag: u64,
    seen: u64,
    pub(super) flags: Flags,
}

impl Direction {
    pub(super) fn new(word: &'static AtomicU64, ticket: u64) -> Self {
        Self { word, tag: ticket & TAG, seen: 0, flags: Flags::empty() }
    }

    /// Reads the word again, and returns whether it has changed.
    #[inline]
    pub(super) fn refresh(&mut self) -> bool {
        let word = self.word.load(SeqCst);
        let has_changed = word != self.seen;
        if has_changed {
            self.note(word);
        }
        has_changed
    }

    fn note(&mut self, word: u64) {
        self.seen = word;
        self.flags = Flags::from_bits_truncate(if word & TAG == self.tag { word as u8 } else { 0 });
    }

    /// A value that changes whenever the word does.
    pub(super) fn version(&self) -> u64 {
        self.seen
    }

    #[inline]
    pub(super) fn overflows(&self) -> bool {
        self.flags.contains(Flags::OVERFLOWS)
    }

    #[inline]
    pub(super) fn is_sealed(&self) -> bool {
        self.flags.intersects(Flags::SEALING | Flags::SEALED)
    }

    /// The low half of the offset in the stream at which the ring's bytes end, once it overflows
    /// or is sealed.
    pub(super) fn ring_end(&self) -> u32 {
        (self.seen >> 8) as u32
    }

    /// Fails, and reads the word again, if the other end has changed it.
    fn replace(&mut self, flags: Flags, ring_end: u32) -> bool {
        let new = self.tag | u64::from(ring_end) << 8 | u64::from(flags.bits());
        let result = self.word.compare_exchange(self.seen, new, SeqCst, SeqCst);
        self.note(result.err().unwrap_or(new));
        result.is_ok()
    }

    /// Fails if the ring is sealed, or the word has changed since it was seen.
    pub(super) fn set(&mut self, flag: Flags, value: bool) -> bool {
        let flags = if value { self.flags | flag } else { self.flags - flag };
        !self.is_sealed() && self.replace(flags, self.ring_end())
    }

    /// Fails as [`set`](Self::set) does.
    pub(super) fn begin_overflow(&mut self, sent: u64) -> bool {
        !self.is_sealed() && self.replace(self.flags | Flags::OVERFLOWS, sent as u32)
    }

    /// Settles that the ring ends at `sent`, unless that is settled. `None` says that it is unused.
    pub(super) fn seal(&mut self, sent: Option<u64>) {
        // The other end can change the word at most twice, unless the region is being corrupted.
        for _ in 0..3 {
            let (flags, ring_end) = match sent {
                _ if self.flags.contains(Flags::SEALED) => return,
                _ if self.overflows() => (Flags::SEALED, self.ring_end()),
                Some(sent) => (Flags::SEALED, sent as u32),
                None => (Flags::SEALED | Flags::UNUSED, 0),
            };
            self.replace(flags, ring_end);
        }
    }
}
