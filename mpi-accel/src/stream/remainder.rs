//! What an end has yet to read of a stream that has returned to TCP. Nothing here blocks.
//!
//! The end first reads the bytes that came over TCP before the move, then the bytes in the ring,
//! and then discards the wake-ups. After that, the socket holds just the rest of the stream. Writes
//! already go straight to the socket.

use std::io::IoSliceMut;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use offlane_channel::ByteConsumer;
use rustix::io::Errno;
use rustix::net::sockopt;

use super::{Readiness, wakeup};
use crate::Events;
use crate::region::Lease;
use crate::sys::{self, Fd, Result};

pub(super) struct Remainder {
    pub(super) lease: Lease,
    pub(super) incoming: ByteConsumer<&'static [AtomicU64]>,
    pub(super) early: usize,
    pub(super) in_ring: usize,
    pub(super) wakeups: usize,
    /// Whether the socket is shut down for reading, so that its end proves nothing.
    pub(super) read_shut: bool,
    /// The program's `SO_LINGER`, while ours stands in for it.
    pub(super) own_linger: Option<Option<Duration>>,
    /// These go on from the link's counts, for edge-triggered waits.
    pub(super) received: u64,
    pub(super) stalls: u64,
}

impl Remainder {
    fn drop_wakeups(&mut self, socket: Fd) {
        if self.early == 0 && self.wakeups > 0 {
            let has_ended = !self.read_shut && !Events::PEER_DONE.ask(socket).is_empty();
            match wakeup::take(socket, self.wakeups) {
                Some(count) => self.wakeups = if has_ended { 0 } else { self.wakeups - count },
                None => self.abort(socket),
            }
        }
    }

    /// Drops the wake-ups that have arrived, and returns whether the socket can take over.
    pub(super) fn advance(&mut self, socket: Fd) -> bool {
        self.drop_wakeups(socket);
        self.update_linger(socket);
        let is_done = self.early + self.in_ring + self.wakeups == 0;
        if is_done {
            self.lease.end();
        }
        is_done
    }

    /// Whether only wake-ups are left, which are on their way.
    pub(super) fn awaits_only_wakeups(&self) -> bool {
        self.early + self.in_ring == 0
    }

    /// As on TCP, closing the socket resets the stream for as long as the ring has unread bytes.
    fn update_linger(&mut self, socket: Fd) {
        if self.in_ring > 0 && self.own_linger.is_none() {
            self.own_linger = sockopt::socket_linger(socket).ok();
            let _ = sockopt::set_socket_linger(socket, Some(Duration::ZERO));
        } else if let Some(linger) = self.own_linger.take_if(|_| self.in_ring == 0) {
            let _ = sockopt::set_socket_linger(socket, linger);
        }
    }

    /// Fails the stream. Bytes have been lost, so a later read must not look like its continuation.
    fn abort(&mut self, socket: Fd) {
        let _ = rustix::net::connect_unspec(socket);
        (self.early, self.in_ring, self.wakeups) = (0, 0, 0);
    }

    pub(super) fn receive(
        &mut self,
        socket: Fd,
        parts: &mut [IoSliceMut],
        skip: usize,
        peek: bool,
    ) -> Result<usize> {
        let count = self.read(socket, parts, skip, peek)?;
        self.received += if peek { 0 } else { count as u64 };
        Ok(count)
    }

    fn read(
        &mut self,
        socket: Fd,
        parts: &mut [IoSliceMut],
        skip: usize,
        peek: bool,
    ) -> Result<usize> {
        let (room, mut count) = (sys::length_of(parts) - skip, 0);
        if self.early > 0 {
            let early = self.early;
            count = socket.receive(parts, (skip, early), peek)?;
            self.early -= if peek { 0 } else { count };
            if count < early {
                return if count == 0 && !self.read_shut {
                    Err(Errno::CONNRESET)
                } else {
                    Ok(count)
                };
            }
        }
        let wanted = self.in_ring.min(room - count);
        let read = match &mut sys::window(parts, (skip + count, wanted)) {
            window if peek => self.incoming.peek(window, 0),
            window => self.incoming.read(window, 0),
        };
        if !read.is_ok_and(|read| read == wanted) {
            self.abort(socket);
            return Err(Errno::CONNRESET);
        }
        self.in_ring -= if peek { 0 } else { wanted };
        count += wanted;
        if count < room {
            count += self.receive_later_bytes(socket, parts, skip + count, peek);
        }
        if count == 0 && !self.read_shut { Err(Errno::AGAIN) } else { Ok(count) }
    }

    /// Reads the bytes that follow the ring's. Those of a peek may lie behind others in the socket.
    fn receive_later_bytes(
        &mut self,
        socket: Fd,
        parts: &mut [IoSliceMut],
        skip: usize,
        peek: bool,
    ) -> usize {
        self.drop_wakeups(socket);
        let in_front = self.early + self.wakeups;
        if socket.queued() <= in_front || in_front > 0 && !peek {
            return 0;
        }
        let mut ignored = vec![0; in_front];
        let mut window = sys::window(parts, (skip, usize::MAX));
        if in_front > 0 {
            window.insert(0, IoSliceMut::new(&mut ignored));
        }
        socket.receive(&mut window, (0, usize::MAX), peek).unwrap_or(0).saturating_sub(in_front)
    }

    /// The bytes that a read could take now.
    pub(super) fn available(&self, socket: Fd) -> usize {
        let queued = socket.queued();
        match queued.checked_sub(self.early) {
            Some(later) => self.early + self.in_ring + later.saturating_sub(self.wakeups),
            None => queued,
        }
    }

    pub(super) fn readiness(&mut self, socket: Fd, wanted: Events) -> Readiness {
        let (available, events) =
            (self.available(socket), (Events::WAKEUP_OR_END | Events::WRITABLE).ask(socket));
        let has_ended = events.intersects(Events::PEER_DONE);
        let ending =
            (events - Events::WRITABLE - Events::READABLE) | Events::READABLE.when(has_ended);
        let events = ending | events & Events::WRITABLE | Events::READABLE.when(available > 0);
        self.stalls += u64::from(!events.intersects(Events::WRITABLE));
        Readiness {
            events: events & (wanted | Events::ALWAYS),
            arrivals: self.received.wrapping_add(available as u64),
            stalls: self.stalls,
            ending,
        }
    }
}
