//! A link's wake-ups. Both ends count them, so that they can be distinguished from the stream's own
//! bytes on the socket.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use offlane_channel::{Doorbell, Wakeup};

use super::direction::Flags;
use super::{BYPASSED, Link};
use crate::stream::wakeup;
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
            self.send_wakeup(socket);
        }
    }

    #[cold]
    fn send_wakeup(&mut self, socket: Fd) {
        self.inbound.refresh();
        if self.awaits_overflow() || self.still_overflows() {
            return;
        }
        if self.outbound.set(Flags::RINGING, true) {
            self.status().wakeups.fetch_add(wakeup::send(socket).into(), SeqCst);
            self.outbound.set(Flags::RINGING, false);
        }
    }

    /// The wake-ups that the peer has counted, and this end has not taken from the socket.
    pub(super) fn wakeups_owed(&self) -> usize {
        self.peer_status().wakeups.load(SeqCst).saturating_sub(self.wakeups_taken) as usize
    }

    /// Clears the socket of wake-ups, even if a sleeper will miss one, since the process is leaving.
    pub(in crate::stream) fn clear_all_wakeups(&mut self, socket: Fd) {
        self.refresh(socket);
        if self.owed_by_tcp() == 0 && !self.socket_has_ended {
            self.clear_wakeups(socket);
        }
    }

    /// Clears the socket of wake-ups.
    pub(super) fn clear_wakeups(&mut self, socket: Fd) {
        let seen = socket.queued();
        // Some of those bytes may belong to an overflow that has only just begun.
        self.refresh(socket);
        if !self.is_returning() {
            let most = if self.inbound.overflows() { self.wakeups_owed() } else { usize::MAX };
            self.drop_wakeups(socket, seen.min(most));
        }
    }

    /// Drops the wake-ups in front of an overflow, and returns whether they are all gone.
    pub(super) fn drop_counted_wakeups(&mut self, socket: Fd) -> bool {
        let owed = self.wakeups_owed();
        self.drop_wakeups(socket, owed) == owed
    }

    fn drop_wakeups(&mut self, socket: Fd, most: usize) -> usize {
        let count = wakeup::take(socket, most).unwrap_or_else(|| {
            self.break_off(socket, BYPASSED);
            0
        });
        self.wakeups_taken += count as u64;
        count
    }
}
