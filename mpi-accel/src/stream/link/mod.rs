//! A *link*: one end of a stream that has moved to the region. Nothing here blocks.
//!
//! Each direction moves when its writer learns that the handshake has succeeded. The writer then
//! publishes how many bytes it has sent over TCP. The reader takes that many from the socket, and
//! the rest from the ring. After those bytes, the socket carries only wake-ups and whatever
//! [overflows](overflow) the ring.
//!
//! Invariants:
//! - The real socket is never shut down, since it must carry wake-ups both ways. So when it ends,
//!   the peer has closed it or died.
//! - The peer's shutdown flags are read before its ring, so the end of a stream never overtakes its
//!   bytes.
//! - Once the slot has held an impossible value, its rings are not touched again.

mod bytes;
mod direction;
mod overflow;
mod readiness;
mod sealing;
mod wakeups;

use std::net::{Shutdown, SocketAddr};
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, compiler_fence};
use std::time::Duration;

use offlane_channel::{ByteConsumer, ByteProducer, Corrupt};
use rustix::io::Errno;
use rustix::net::sockopt;

use super::ending::Ending;
use super::handshake::Agreement;
use super::wakeup::Sleepers;
use crate::Events;
use crate::interrupt::cancel;
use crate::region::Lease;
use crate::region::layout::{Control, EndStatus, Side, Totals};
use crate::sys::{Fd, Result};
use crate::tally::Counts;
use crate::x86_64::{MICROSECOND, Ticks};
use direction::{Direction, Flags};
pub(super) use overflow::Grace;
use overflow::Stall;

// The bits of `EndStatus::endings`.
const WRITE_SHUT: u64 = 1;
const READ_SHUT: u64 = 2;
const CLOSED: u64 = 4;
const ABORTED: u64 = 8;
/// It has a linger time of zero, so its socket will end with a reset.
const WILL_ABORT: u64 = 16;

/// How long a caller that never sleeps may go without asking the kernel whether its peer lives.
pub(crate) const LOOK_EVERY: u64 = 100 * MICROSECOND;

const DAMAGED: &str = "its part of the region is damaged";
const BYPASSED: &str = "the peer wrote to it without the C library, as io_uring does";

pub(super) struct Link {
    lease: Lease,
    control: &'static Control,
    ticket: u64,
    peer: SocketAddr,
    pub(super) peer_rank: Option<u32>,
    outgoing: ByteProducer<&'static [AtomicU64]>,
    incoming: ByteConsumer<&'static [AtomicU64]>,
    outbound: Direction,
    inbound: Direction,
    stall: Option<Stall>,
    /// The peer's wake-ups that have been taken from the socket.
    wakeups_taken: u64,
    /// Over TCP and the rings together.
    total: Counts,
    /// What has gone through the rings and is not in any process's tally yet.
    pub(super) uncounted: Counts,
    /// The bytes that this end sent over TCP.
    sent_early: u64,
    /// The bytes that the peer sent over TCP, once it has said.
    due_early: Option<u64>,
    /// How often the ring has been found full.
    stalls: u64,
    peer_endings: u64,
    ending: Ending,
    peer_is_gone: bool,
    socket_has_ended: bool,
    /// This end sealed the rings after the peer had finished, which the peer will not repeat on TCP.
    has_sealed_after_end: bool,
    is_broken: bool,
    /// Set during a copy. If a call finds it set, a process was killed while it moved a cursor.
    is_copying: bool,
    looked: Ticks,
    pub(super) sleepers: Sleepers,
}

impl Link {
    pub(super) fn new(
        Agreement { lease, ticket, peer_rank }: Agreement,
        peer: SocketAddr,
        total: Counts,
        sleepers: Sleepers,
    ) -> Self {
        let (slot, side) = (lease.slot(), lease.side);
        let [outgoing, incoming] = [side, side.other()].map(|side| &slot.rings[side as usize][..]);
        let direction =
            |side: Side| Direction::new(&slot.control.status[side as usize].direction, ticket);
        let link = Self {
            lease,
            control: &slot.control,
            ticket,
            peer,
            peer_rank,
            outgoing: ByteProducer::new(outgoing).expect("the layout's rings are valid"),
            incoming: ByteConsumer::new(incoming).expect("the layout's rings are valid"),
            outbound: direction(side),
            inbound: direction(side.other()),
            stall: None,
            wakeups_taken: 0,
            total,
            uncounted: Counts::default(),
            sent_early: total.sent,
            due_early: None,
            stalls: 0,
            peer_endings: 0,
            ending: Ending::default(),
            peer_is_gone: false,
            socket_has_ended: false,
            has_sealed_after_end: false,
            is_broken: false,
            is_copying: false,
            looked: Ticks::default(),
            sleepers,
        };
        if link.holds_slot() {
            link.totals().sent.store(total.sent, Relaxed);
            link.totals().received.store(total.received, Relaxed);
            link.status().moved_after.store(total.sent + 1, SeqCst);
        }
        link
    }

    fn status(&self) -> &'static EndStatus {
        &self.control.status[self.lease.side as usize]
    }

    fn peer_status(&self) -> &'static EndStatus {
        &self.control.status[self.lease.side.other() as usize]
    }

    fn totals(&self) -> &'static Totals {
        &self.control.totals[self.lease.side as usize]
    }

    fn peer_totals(&self) -> &'static Totals {
        &self.control.totals[self.lease.side.other() as usize]
    }

    fn holds_slot(&self) -> bool {
        self.control.ticket.load(Relaxed) == self.ticket
    }

    /// Reads what the peer has published in the slot. Every call starts with this.
    #[inline]
    pub(super) fn refresh(&mut self, socket: Fd) {
        if !self.holds_slot() || self.is_copying {
            return self.break_off(socket, DAMAGED);
        }
        let endings = self.peer_status().endings.load(Acquire);
        self.inbound.refresh();
        self.outbound.refresh();
        if self.due_early.is_none() {
            self.due_early = self.peer_status().moved_after.load(SeqCst).checked_sub(1);
        }
        if endings != self.peer_endings {
            self.note_endings(socket, endings);
        }
    }

    #[cold]
    fn note_endings(&mut self, socket: Fd, endings: u64) {
        if endings >= 2 * WILL_ABORT || self.peer_endings & !endings != 0 {
            return self.break_off(socket, DAMAGED);
        }
        self.peer_endings = endings;
        if endings & WRITE_SHUT != 0 {
            self.ending.finish();
        }
        if endings & (CLOSED | ABORTED) != 0 {
            self.lose_peer(endings & ABORTED != 0);
        }
    }

    /// As on TCP, a peer that leaves bytes unread resets the stream.
    fn lose_peer(&mut self, aborted: bool) {
        let read = match self.due_early {
            Some(_) => self.peer_totals().received.load(Acquire),
            None => self.sent_early,
        };
        let is_abrupt = read != self.total.sent || self.peer_endings & WILL_ABORT != 0;
        if aborted || is_abrupt && !self.peer_is_gone {
            self.ending.reset();
        }
        self.ending.finish();
        self.peer_is_gone = true;
    }

    #[cold]
    fn break_off(&mut self, socket: Fd, why: &str) {
        if !std::mem::replace(&mut self.is_broken, true) {
            let _uncancellable = cancel::Disabled::new();
            offlane_report::tell(format_args!("the stream with {} is reset: {why}", self.peer));
            self.ending.fail(Errno::CONNRESET);
            self.announce(ABORTED);
            let _ = socket.shut_down(Shutdown::Both);
            self.socket_has_ended = true;
        }
    }

    fn announce(&self, endings: u64) {
        if self.holds_slot() {
            self.status().endings.fetch_or(endings, SeqCst);
        }
    }

    /// Runs `work` on the rings, unless they are damaged or it finds them so.
    #[inline(always)]
    fn with_rings<T: Default>(
        &mut self,
        socket: Fd,
        work: impl FnOnce(&mut Self) -> Result<T, Corrupt>,
    ) -> T {
        if self.is_broken {
            return T::default();
        }
        work(self).unwrap_or_else(|_| {
            self.break_off(socket, DAMAGED);
            T::default()
        })
    }

    #[inline(always)]
    fn mark_copying(&mut self, is_copying: bool) {
        compiler_fence(SeqCst);
        self.is_copying = is_copying;
        compiler_fence(SeqCst);
    }

    /// The bytes that are still to be taken from the socket, or the most if that is not known.
    #[inline]
    pub(super) fn owed_by_tcp(&self) -> usize {
        match self.due_early {
            _ if self.is_broken => 0,
            Some(due) => due.saturating_sub(self.total.received) as usize,
            None => usize::MAX,
        }
    }

    /// The bytes that the peer has sent and this end has not read. The count lags by an instant.
    #[inline]
    fn unread(&self) -> u64 {
        self.peer_totals().sent.load(Acquire).saturating_sub(self.total.received)
    }

    #[inline]
    fn look_if_due(&mut self, socket: Fd) {
        let now = Ticks::now();
        if now.since(self.looked) > LOOK_EVERY && !self.socket_has_ended {
            self.looked = now;
            self.handle_socket_events(socket, Events::WAKEUP_OR_END.ask(socket));
            self.audit(socket);
        }
    }

    /// Acts on the events that the kernel has reported for the socket.
    pub(super) fn handle_socket_events(&mut self, socket: Fd, socket_events: Events) {
        self.refresh(socket);
        if self.is_returning() {
            return;
        }
        let ended =
            socket_events.intersects(Events::PEER_DONE | Events::ALWAYS) && !self.socket_has_ended;
        // Reading would take the error away.
        let error = ended.then(|| sockopt::socket_error(socket).ok()?.err()).flatten();
        if socket_events.intersects(Events::READABLE)
            && self.owed_by_tcp() == 0
            && !self.socket_has_ended
            && self.sleepers.may_clear()
        {
            self.clear_wakeups(socket);
        }
        if ended {
            self.note_socket_end(error);
        }
    }

    fn note_socket_end(&mut self, error: Option<Errno>) {
        if self.is_returning() || std::mem::replace(&mut self.socket_has_ended, true) {
            return;
        }
        match error {
            // An unread wake-up resets a socket too, so that means something only before the move.
            None | Some(Errno::CONNRESET | Errno::PIPE) => {
                self.lose_peer(error.is_some() && self.due_early.is_none());
                self.lease.evict_peer();
            }
            Some(error) => self.ending.fail(error),
        }
    }

    /// Fails the stream if the peer has sent more than the ring shows, which means that its next
    /// record has been erased.
    pub(super) fn audit(&mut self, socket: Fd) {
        let missing = self.owed_by_tcp() == 0
            && self.unread() > 0
            && self.with_rings(socket, |link| link.incoming.at_hand()) == 0;
        if !missing || self.is_broken {
            return;
        }
        self.refresh(socket);
        match self.inbound.overflows() {
            _ if self.is_returning() => {}
            false => self.break_off(socket, DAMAGED),
            true if self.socket_has_ended && self.available(socket) == 0 => self.lose_bytes(),
            true => {}
        }
    }

    /// The socket has ended without bytes that the peer sent over it.
    fn lose_bytes(&mut self) {
        self.ending.fail(Errno::CONNRESET);
        self.is_broken = true;
    }

    pub(super) fn has_ended_for_sending(&self) -> bool {
        self.ending.events().contains(Events::WRITABLE)
    }

    pub(super) fn take_error(&mut self, socket: Fd) -> Option<Errno> {
        self.look_if_due(socket);
        self.ending.error.take()
    }

    pub(super) fn shut_down(&mut self, socket: Fd, how: Shutdown) -> Result<()> {
        self.look_if_due(socket);
        let was_closed = self.ending.is_closed();
        let (reading, writing) = (how != Shutdown::Write, how != Shutdown::Read);
        self.ending.read_shut |= reading;
        self.ending.write_shut |= writing;
        if was_closed {
            return Err(Errno::NOTCONN);
        }
        self.announce(if reading { READ_SHUT } else { 0 } | if writing { WRITE_SHUT } else { 0 });
        if writing {
            // If the peer has sealed the ring without seeing that, the socket is shut down instead.
            self.outbound.set(Flags::SHUT, true);
            self.ring(socket, &self.peer_status().data);
        }
        Ok(())
    }

    /// To be called just before a process closes the socket. The last to do so leaves the slot.
    pub(super) fn close(&mut self, socket: Fd, is_last: bool) {
        // An unread wake-up would make the kernel drop what it has yet to send.
        self.handle_socket_events(socket, Events::WAKEUP_OR_END.ask(socket));
        if is_last {
            self.clear_all_wakeups(socket);
        }
        let aborts = sockopt::socket_linger(socket) == Ok(Some(Duration::ZERO));
        self.announce(if aborts { WILL_ABORT } else { 0 } | if is_last { CLOSED } else { 0 });
        // A broken end has shut its socket down, so its side of the slot may have been given to
        // another stream.
        if is_last && self.holds_slot() {
            self.lease.end();
        }
    }
}
