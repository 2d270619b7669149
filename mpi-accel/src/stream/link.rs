//! One end of a stream that has moved. Nothing here blocks.
//!
//! Each direction moves when its writer learns of the agreement. The writer then publishes how many
//! bytes it has sent over TCP: the reader takes those from the socket, and the rest from the ring.
//! What follows them on the socket is wake-ups.
//!
//! Invariants:
//! - The real socket is never shut down, since it must carry wake-ups both ways. So when it ends,
//!   the peer has closed it or died.
//! - The peer's endings are read before its ring, so the end of a stream never overtakes its bytes.
//! - Once the slot has shown something impossible, its rings are not touched again.

use std::io::{IoSlice, IoSliceMut};
use std::net::{Shutdown, SocketAddr};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU64, compiler_fence};
use std::time::Duration;

use offlane_channel::{ByteConsumer, ByteProducer, Corrupt};
use rustix::io::Errno;
use rustix::net::sockopt;

use super::Readiness;
use super::bell::Sleepers;
use super::ending::Ending;
use super::handshake::Agreement;
use crate::Events;
use crate::region::Lease;
use crate::region::layout::{Control, Signs, Totals};
use crate::sys::{Fd, Result};
use crate::tally::Counts;
use crate::x86_64::{MICROSECOND, Ticks};

// The bits of `Signs::endings`.
const WRITE_SHUT: u64 = 1;
const READ_SHUT: u64 = 2;
const CLOSED: u64 = 4;
const ABORTED: u64 = 8;
/// It has a linger time of zero, so its socket will end with a reset.
const WILL_ABORT: u64 = 16;

/// How long a caller that never sleeps may go without asking the kernel whether its peer lives.
pub(crate) const LOOK_EVERY: u64 = 100 * MICROSECOND;

const DAMAGED: &str = "its part of the region is damaged";
const BYPASSED: &str = "the peer wrote to it by exec, stdio, io_uring or a passed descriptor";

pub(super) struct Link {
    lease: Lease,
    control: &'static Control,
    ticket: u64,
    peer: SocketAddr,
    pub(super) peer_rank: Option<u32>,
    outgoing: ByteProducer<&'static [AtomicU64]>,
    incoming: ByteConsumer<&'static [AtomicU64]>,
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
    is_broken: bool,
    /// Found set only if a process was killed while it moved a cursor.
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
        let link = Self {
            lease,
            control: &slot.control,
            ticket,
            peer,
            peer_rank,
            outgoing: ByteProducer::new(outgoing).expect("the layout's rings are valid"),
            incoming: ByteConsumer::new(incoming).expect("the layout's rings are valid"),
            total,
            uncounted: Counts::default(),
            sent_early: total.sent,
            due_early: None,
            stalls: 0,
            peer_endings: 0,
            ending: Ending::default(),
            peer_is_gone: false,
            socket_has_ended: false,
            is_broken: false,
            is_copying: false,
            looked: Ticks::default(),
            sleepers,
        };
        if link.holds_slot() {
            link.totals().sent.store(total.sent, Relaxed);
            link.totals().received.store(total.received, Relaxed);
            link.signs().moved_after.store(total.sent + 1, SeqCst);
        }
        link
    }

    fn signs(&self) -> &'static Signs {
        &self.control.signs[self.lease.side as usize]
    }

    fn peer_signs(&self) -> &'static Signs {
        &self.control.signs[self.lease.side.other() as usize]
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

    /// Takes in what the peer has announced. Every call starts with this.
    #[inline]
    pub(super) fn refresh(&mut self, socket: Fd) {
        if !self.holds_slot() || self.is_copying {
            return self.break_off(socket, DAMAGED);
        }
        let endings = self.peer_signs().endings.load(Acquire);
        if self.due_early.is_none() {
            self.due_early = self.peer_signs().moved_after.load(SeqCst).checked_sub(1);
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
            offlane_report::tell(format_args!("the stream with {} is reset: {why}", self.peer));
            self.ending.fail(Errno::CONNRESET);
            self.announce(ABORTED);
            let _ = rustix::net::shutdown(socket, rustix::net::Shutdown::Both);
            self.socket_has_ended = true;
        }
    }

    fn announce(&self, endings: u64) {
        if self.holds_slot() {
            self.signs().endings.fetch_or(endings, SeqCst);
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

    #[inline]
    fn look_if_due(&mut self, socket: Fd) {
        let now = Ticks::now();
        if now.since(self.looked) > LOOK_EVERY && !self.socket_has_ended {
            self.looked = now;
            self.hear(socket, Events::NEWS.ask(socket));
            self.audit(socket);
        }
    }

    /// Takes in what the kernel has said of the socket.
    pub(super) fn hear(&mut self, socket: Fd, news: Events) {
        self.refresh(socket);
        let ended = news.intersects(Events::PEER_DONE | Events::ALWAYS) && !self.socket_has_ended;
        // Reading would take the error away.
        let error = ended.then(|| sockopt::socket_error(socket).ok()?.err()).flatten();
        if news.intersects(Events::READABLE)
            && self.owed_by_tcp() == 0
            && !self.socket_has_ended
            && !self.sleepers.clear(socket)
        {
            self.break_off(socket, BYPASSED);
        }
        if ended {
            self.note_socket_end(error);
        }
    }

    fn note_socket_end(&mut self, error: Option<Errno>) {
        if std::mem::replace(&mut self.socket_has_ended, true) {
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

    /// Breaks off if the peer has sent more than the ring shows: its next record has been erased.
    pub(super) fn audit(&mut self, socket: Fd) {
        let missing = self.owed_by_tcp() == 0
            && self.peer_totals().sent.load(Acquire) > self.total.received
            && self.with_rings(socket, |link| link.incoming.at_hand()) == 0;
        if missing {
            self.break_off(socket, DAMAGED);
        }
    }

    pub(super) fn has_ended_for_sending(&self) -> bool {
        self.ending.events().contains(Events::WRITABLE)
    }

    #[inline]
    pub(super) fn send(&mut self, socket: Fd, parts: &[IoSlice], skip: usize) -> Result<usize> {
        self.look_if_due(socket);
        self.ending.check_send()?;
        let length = parts.iter().map(|part| part.len()).sum::<usize>() - skip;
        if length == 0 {
            return Ok(0);
        }
        if self.peer_is_gone || !self.peer_endings & (READ_SHUT | WRITE_SHUT) == 0 {
            // TCP takes these bytes, and only then hears that nobody wants them.
            self.ending.reset();
            self.announce(ABORTED);
            return Ok(length);
        }
        self.mark_copying(true);
        let count = self.with_rings(socket, |link| link.outgoing.write(parts, skip));
        self.total.sent += count as u64;
        self.uncounted.sent += count as u64;
        self.mark_copying(false);
        self.stalls += u64::from(count < length);
        if count == 0 {
            return self.ending.check_send().and(Err(Errno::AGAIN));
        }
        self.totals().sent.store(self.total.sent, Release);
        self.peer_signs().data.ring(&socket);
        Ok(count)
    }

    /// Accounts for a read of the socket, and returns how many of its bytes were the stream's.
    pub(super) fn absorb(&mut self, socket: Fd, read: Result<usize>, peek: bool) -> Result<usize> {
        self.refresh(socket);
        let owed = self.owed_by_tcp();
        match read {
            Ok(count @ 1..) => {
                // If the peer moved during the read, wake-ups may have come with it.
                let count = count.min(owed);
                if !peek && count > 0 {
                    self.total.received += count as u64;
                    self.totals().received.store(self.total.received, Release);
                }
                return Ok(count);
            }
            Err(Errno::AGAIN) if owed > 0 && !self.ending.read_shut => return read,
            Err(Errno::AGAIN) => return Ok(0),
            Err(Errno::FAULT | Errno::NOMEM) => return read,
            Ok(0) | Err(_) => self.note_socket_end(read.err()),
        }
        if self.due_early.is_some() && owed > 0 {
            self.ending.fail(Errno::CONNRESET);
            self.is_broken = true;
        }
        self.due_early.get_or_insert(self.total.received);
        Ok(0)
    }

    /// Reads from the ring. `early` bytes of this call came from the socket, and end at `skip`.
    #[inline]
    pub(super) fn receive(
        &mut self,
        socket: Fd,
        parts: &mut [IoSliceMut],
        (skip, early): (usize, usize),
        peek: bool,
    ) -> Result<usize> {
        let caught_up = self.owed_by_tcp() == if peek { early } else { 0 };
        let mut count = if caught_up { self.take(socket, parts, skip, peek) } else { 0 };
        if early + count == 0 && caught_up {
            // A peer that has died may have written in the meantime.
            self.look_if_due(socket);
            if !self.ending.events().is_empty() {
                self.audit(socket);
                count = self.take(socket, parts, skip, peek);
            }
        }
        if early + count == 0 { self.ending.empty_read() } else { Ok(early + count) }
    }

    #[inline]
    fn take(&mut self, socket: Fd, parts: &mut [IoSliceMut], skip: usize, peek: bool) -> usize {
        if peek {
            return self.with_rings(socket, |link| link.incoming.peek(parts, skip));
        }
        if self.with_rings(socket, |link| link.incoming.at_hand()) == 0 {
            return 0;
        }
        self.mark_copying(true);
        let count = self.with_rings(socket, |link| link.incoming.read(parts, skip));
        self.total.received += count as u64;
        self.uncounted.received += count as u64;
        self.mark_copying(false);
        if count > 0 {
            self.totals().received.store(self.total.received, Release);
            self.peer_signs().room.ring(&socket);
        }
        count
    }

    /// The bytes that a read could take now.
    pub(super) fn available(&mut self, socket: Fd) -> usize {
        let queued = |_| rustix::io::ioctl_fionread(socket).unwrap_or(0) as usize;
        let queued = Some(self.owed_by_tcp()).filter(|&owed| owed > 0).map_or(0, queued);
        self.refresh(socket);
        let owed = self.owed_by_tcp();
        if queued < owed || self.is_broken {
            return queued.min(owed);
        }
        // The total lags behind the ring by an instant.
        let announced = self.peer_totals().sent.load(Acquire).saturating_sub(self.total.received);
        (announced as usize).max(owed + self.with_rings(socket, |link| link.incoming.at_hand()))
    }

    #[inline]
    pub(super) fn readiness(&mut self, socket: Fd, wanted: Events) -> Readiness {
        let mut readiness = Readiness::default();
        let mut in_flight = false;
        if wanted.intersects(Events::READABLE) {
            let at_hand = if self.owed_by_tcp() > 0 || wanted.contains(Events::EDGE) {
                self.available(socket)
            } else {
                self.with_rings(socket, |link| link.incoming.at_hand())
            };
            in_flight = at_hand == 0 && self.owed_by_tcp() > 0 && !self.socket_has_ended;
            readiness.events = Events::READABLE.when(at_hand > 0);
            readiness.arrivals = self.total.received.wrapping_add(at_hand as u64);
        }
        if wanted.intersects(Events::WRITABLE) {
            let roomy =
                self.peer_is_gone || self.with_rings(socket, |link| link.outgoing.is_roomy());
            self.stalls += u64::from(!roomy);
            readiness.events |= Events::WRITABLE.when(roomy);
            readiness.stalls = self.stalls;
        }
        let ending = self.ending.events() - Events::NEWS.when(in_flight && !self.ending.read_shut);
        readiness.ending = ending;
        readiness.events = (readiness.events | ending) & (wanted | Events::ALWAYS);
        readiness
    }

    /// Asks to be woken for `wanted`. Returns what to wait for on the socket, if it can say any more.
    pub(super) fn arm(&mut self, socket: Fd, wanted: Events) -> Option<Events> {
        self.audit(socket);
        if self.socket_has_ended {
            return None;
        }
        if wanted.intersects(Events::NEWS) {
            self.signs().data.arm();
        }
        if wanted.intersects(Events::WRITABLE) {
            self.signs().room.arm();
        }
        // A wake-up cannot be seen behind bytes that the caller will not read.
        let hidden = self.owed_by_tcp() > 0 && !wanted.intersects(Events::READABLE);
        Some(Events::PEER_DONE | Events::READABLE.when(!hidden))
    }

    pub(super) fn peer_shares_cpu(&self, wanted: Events) -> bool {
        let Signs { data, room, .. } = self.signs();
        if wanted.intersects(Events::READABLE) { data } else { room }.ringer_shares_cpu()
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
            self.peer_signs().data.ring(&socket);
        }
        Ok(())
    }

    /// To be called just before a process closes the socket. The last to do so leaves the slot.
    pub(super) fn close(&mut self, socket: Fd, is_last: bool) {
        // An unread wake-up would make the kernel drop what it has yet to send.
        self.hear(socket, Events::NEWS.ask(socket));
        let aborts = sockopt::socket_linger(socket) == Ok(Some(Duration::ZERO));
        self.announce(if aborts { WILL_ABORT } else { 0 } | if is_last { CLOSED } else { 0 });
        // Having shut the socket down, a broken end may have lost its seat to another stream.
        if is_last && self.holds_slot() {
            self.lease.end();
        }
    }
}
