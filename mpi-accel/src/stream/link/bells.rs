//! A link's wake-ups. Both ends count them, so that they can be told from the stream's own bytes.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use offlane_channel::{Doorbell, Wakeup};

use super::direction::Flags;
use super::{BYPASSED, Link};
use crate::stream::bell;
use crate::sys::Fd;

/// Whether a doorbell had a sleeper.
#[derive(Default)]
struct HasSleeper(Cell<bool>);

impl Wakeup for HasSleeper {
    /// Callers sleep in `poll`, on all their sockets at once.
    fn sleep(&self, _: &AtomicU32, _: u32, _: Option<Duration>) {}

    fn wake(&self, _: &AtomicU32) {
        self.0.set(true);
    }
}

impl Link {
    /// Wakes the peer if it sleeps on `doorbell`. It includes a full fence.
    #[inline]
    pub(super) fn ring(&mut self, socket: Fd, doorbell: &Doorbell) {
        let has_sleeper = HasSleeper::default();
        doorbell.ring(&has_sleeper);
        if has_sleeper.0.get() {
            self.send_bell(socket);
        }
    }

    #[cold]
    fn send_bell(&mut self, socket: Fd) {
        self.inbound.refresh();
        if self.awaits_overflow() || self.still_overflows() {
            return;
        }
        if self.outbound.set(Flags::RINGING, true) {
            self.signs().bells.fetch_add(bell::send(socket).into(), SeqCst);
            self.outbound.set(Flags::RINGING, false);
        }
    }

    /// The wake-ups that the peer has counted, and this end has not taken from the socket.
    pub(super) fn bells_owed(&self) -> usize {
        self.peer_signs().bells.load(SeqCst).saturating_sub(self.bells_taken) as usize
    }

    /// Clears the socket of wake-ups, even if a sleeper will miss one, since the process is leaving.
    pub(in crate::stream) fn clear_all_bells(&mut self, socket: Fd) {
        self.refresh(socket);
        if self.owed_by_tcp() == 0 && !self.socket_has_ended {
            self.clear_bells(socket);
        }
    }

    /// Clears the socket of wake-ups.
    pub(super) fn clear_bells(&mut self, socket: Fd) {
        let seen = socket.queued();
        // Some of those bytes may belong to an overflow that has only just begun.
        self.refresh(socket);
        if !self.is_returning() {
            let most = if self.inbound.overflows() { self.bells_owed() } else { usize::MAX };
            self.drop_bells(socket, seen.min(most));
        }
    }

    /// Drops the wake-ups in front of an overflow, and returns whether they are all gone.
    pub(super) fn drop_counted_bells(&mut self, socket: Fd) -> bool {
        let owed = self.bells_owed();
        self.drop_bells(socket, owed) == owed
    }

    fn drop_bells(&mut self, socket: Fd, most: usize) -> usize {
        let count = bell::take(socket, most).unwrap_or_else(|| {
            self.break_off(socket, BYPASSED);
            0
        });
        self.bells_taken += count as u64;
        count
    }
}
