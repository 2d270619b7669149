//! What a link is ready for, and how a caller asks to be woken when that changes.

use super::{Grace, Link};
use crate::Events;
use crate::region::layout::EndStatus;
use crate::stream::Readiness;
use crate::sys::Fd;

impl Link {
    /// The bytes that a read could take now.
    pub(in crate::stream) fn available(&mut self, socket: Fd) -> usize {
        let (version, overflowed) = (self.inbound.version(), self.inbound.overflows());
        let queued = if self.owed_by_tcp() > 0 || overflowed { socket.queued() } else { 0 };
        self.refresh(socket);
        let owed = self.owed_by_tcp();
        if queued < owed || self.is_broken {
            return queued.min(owed);
        }
        if self.inbound.overflows() {
            let queued = if self.inbound.version() == version { queued } else { socket.queued() };
            return self.available_with_overflow(socket, queued);
        }
        (self.unread() as usize).max(owed + self.with_rings(socket, |link| link.incoming.at_hand()))
    }

    #[inline]
    pub(in crate::stream) fn readiness(
        &mut self,
        socket: Fd,
        wanted: Events,
        grace: Grace,
    ) -> Readiness {
        let mut readiness = Readiness::default();
        let mut in_flight = false;
        if wanted.intersects(Events::READABLE) {
            let is_on_socket = self.owed_by_tcp() > 0 || self.inbound.overflows();
            let at_hand = if is_on_socket || wanted.contains(Events::EDGE) {
                self.available(socket)
            } else {
                self.with_rings(socket, |link| link.incoming.at_hand())
            };
            in_flight = at_hand == 0 && self.owed_by_tcp() > 0 && !self.socket_has_ended;
            readiness.events = Events::READABLE.when(at_hand > 0);
            readiness.arrivals = self.total.received.wrapping_add(at_hand as u64);
        }
        if wanted.intersects(Events::WRITABLE) {
            let roomy = self.has_room(socket) || self.can_overflow(socket, grace);
            self.stalls += u64::from(!roomy);
            readiness.events |= Events::WRITABLE.when(roomy);
            readiness.stalls = self.stalls;
        }
        let mut ending = self.ending.events();
        if !ending.is_empty() && !self.ending.read_shut {
            ending -= Events::WAKEUP_OR_END.when(in_flight);
            let is_behind_overflow = self.awaits_overflow()
                && !self.socket_has_ended
                && (self.available(socket) as u64) < self.unread();
            ending -= (Events::WAKEUP_OR_END | Events::HUNG_UP).when(is_behind_overflow);
        }
        readiness.ending = ending;
        readiness.events = (readiness.events | ending) & (wanted | Events::ALWAYS);
        readiness
    }

    #[inline]
    fn has_room(&mut self, socket: Fd) -> bool {
        self.peer_is_gone
            || !self.still_overflows() && self.with_rings(socket, |link| link.outgoing.is_roomy())
    }

    /// Whether a sleeper must look again soon, since it may get no wake-up or may have to overflow.
    pub(in crate::stream) fn needs_short_sleeps(&mut self, socket: Fd, wanted: Events) -> bool {
        self.still_overflows() || wanted.intersects(Events::WRITABLE) && !self.has_room(socket)
    }

    /// Asks to be woken for `wanted`. Returns what to wait for on the socket, if it can say any more.
    pub(in crate::stream) fn arm(&mut self, socket: Fd, wanted: Events) -> Option<Events> {
        self.audit(socket);
        if self.socket_has_ended {
            return None;
        }
        if wanted.intersects(Events::WAKEUP_OR_END) {
            self.status().data.arm();
        }
        if wanted.intersects(Events::WRITABLE) {
            self.status().room.arm();
        }
        // The caller would not notice a wake-up that lies behind bytes which it is not going to
        // read.
        let hidden = (self.owed_by_tcp() > 0 || self.awaits_overflow())
            && !wanted.intersects(Events::READABLE);
        Some(Events::PEER_DONE | Events::READABLE.when(!hidden))
    }

    pub(in crate::stream) fn peer_shares_cpu(&self, wanted: Events) -> bool {
        let EndStatus { data, room, .. } = self.status();
        if wanted.intersects(Events::READABLE) { data } else { room }.ringer_shares_cpu()
    }
}
