//! *Sealing*: how a moved stream returns to TCP, when the program does something that needs the
//! bytes to go through the kernel.
//!
//! One end seals both rings by itself, since the other end may not make a call for a long time. The
//! other end sees the seal before its next write. If it was in the middle of a write, it sees the
//! seal afterwards, and sends the bytes beyond the seal again over TCP.

use std::net::Shutdown;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use super::Link;
use super::direction::Flags;
use crate::Events;
use crate::stream::remainder::Remainder;
use crate::stream::wakeup::Sleepers;
use crate::sys::{self, Fd};

/// How long the peer may take to send one wake-up.
const RINGING_TIME: Duration = Duration::from_secs(2);

impl Link {
    /// Whether the rings are sealed, so that only the socket can say how the stream ends.
    #[inline]
    pub(in crate::stream) fn is_returning(&self) -> bool {
        self.outbound.is_sealed() && !self.is_broken
    }

    /// Seals both rings, unless the stream has ended in a way that the socket would not show.
    pub(in crate::stream) fn begin_return(&mut self, socket: Fd) {
        let start = Instant::now();
        while start.elapsed() < RINGING_TIME {
            self.handle_socket_events(socket, Events::WAKEUP_OR_END.ask(socket));
            // From here on, a shutdown by the peer makes the seal fail.
            self.inbound.refresh();
            let version = self.inbound.version();
            self.refresh(socket);
            if self.is_returning() || self.is_broken || self.ending.is_reset() {
                return;
            }
            if self.ending.finished && (self.available(socket) as u64) < self.unread() {
                return;
            }
            if self.inbound.flags.contains(Flags::RINGING) && !self.socket_has_ended {
                sys::short_sleep(Duration::from_micros(50));
            } else if self.inbound.version() == version && self.inbound.set(Flags::SEALING, true) {
                self.has_sealed_after_end = self.ending.finished;
                return self.outbound.seal(Some(self.total.sent));
            }
        }
    }

    /// Of the `count` bytes that were just written, takes back those beyond the seal, and returns
    /// how many remain.
    #[cold]
    pub(super) fn cut_at_seal(&mut self, count: usize) -> usize {
        self.outbound.seal(Some(self.total.sent));
        let beyond = match self.outbound.flags.contains(Flags::UNUSED) {
            true => count,
            false => {
                count.min((self.total.sent as u32).wrapping_sub(self.outbound.ring_end()) as usize)
            }
        };
        self.total.sent -= beyond as u64;
        self.uncounted.sent -= beyond as u64;
        count - beyond
    }

    /// What is left to read of a link that [is returning](Self::is_returning), and its sleepers.
    #[cold]
    pub(in crate::stream) fn into_remainder(mut self, socket: Fd) -> (Remainder, Sleepers) {
        self.outbound.seal(Some(self.total.sent));
        self.inbound.refresh();
        self.inbound.set(Flags::SEALING, true);
        self.due_early =
            self.due_early.or(self.peer_status().moved_after.load(SeqCst).checked_sub(1));
        let sent = self.peer_totals().sent.load(SeqCst).max(self.total.received);
        self.inbound.seal(self.due_early.map(|_| sent));
        // The peer may have moved and settled the seal just now.
        self.due_early =
            self.due_early.or(self.peer_status().moved_after.load(SeqCst).checked_sub(1));
        let (early, in_ring) = match self.inbound.flags.contains(Flags::UNUSED) {
            true => (0, 0),
            false => (self.owed_by_tcp(), self.left_in_ring(socket)),
        };
        if self.ending.write_shut {
            let _ = socket.shut_down(Shutdown::Write);
        }
        let read_shut = self.ending.read_shut || self.has_sealed_after_end;
        if read_shut {
            let _ = socket.shut_down(Shutdown::Read);
        }
        let (wakeups, sleepers) = (self.wakeups_owed(), std::mem::take(&mut self.sleepers));
        let remainder = Remainder {
            lease: self.lease,
            incoming: self.incoming,
            // If nothing lies behind the early bytes, they can be read like any later bytes on the
            // socket.
            early: if in_ring + wakeups == 0 { 0 } else { early },
            in_ring,
            wakeups,
            read_shut,
            own_linger: None,
            received: self.total.received,
            stalls: self.stalls,
        };
        (remainder, sleepers)
    }
}
