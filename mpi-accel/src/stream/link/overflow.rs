//! *Overflow*: bytes that do not fit in a full ring go over the socket, so a stream accepts as much
//! as TCP would.
//!
//! TCP is slower, so a writer first gives the reader some time to make room. It returns to the ring
//! once the reader has caught up.
//!
//! Invariants:
//! - While a direction overflows, its writer adds nothing to the ring and sends no wake-up. So the
//!   reader takes the ring's bytes, discards the wake-ups that were counted, and then reads the
//!   socket.
//! - A writer whose overflow is unread is sent no wake-up either, and takes short timed sleeps
//!   instead. If a wake-up reached its socket after it had exited, the kernel would drop the bytes
//!   that it had yet to send.

use std::io::{IoSlice, IoSliceMut};
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};

use rustix::io::Errno;

use super::Link;
use super::direction::Flags;
use crate::Events;
use crate::sys::{self, Fd, Result};
use crate::x86_64::{MICROSECOND, Ticks};

/// A reader that takes this much in a writer's [`Grace`] has not stalled.
const PROGRESS_BYTES: u64 = 64 << 10;

/// How long a writer waits for a stalled reader before it overflows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::stream) enum Grace {
    /// For a call that is about to give up.
    None,
    /// For a call that may not wait for long.
    Brief,
    /// For a call that blocks.
    Blocking,
    /// For an MPI, which reads while it waits to write, and so rarely needs to overflow.
    Mpi,
}

/// Since when the reader has made no progress.
#[derive(Clone, Copy)]
pub(super) struct Stall {
    since: Ticks,
    progress: u64,
}

impl Link {
    fn progress(&self) -> u64 {
        match self.outbound.overflows() {
            true => self.peer_totals().received.load(Acquire),
            false => self.total.sent,
        }
    }

    fn has_stalled(&mut self, grace: Grace) -> bool {
        let (now, progress) = (Ticks::now(), self.progress());
        self.stall.take_if(|stall| progress.wrapping_sub(stall.progress) >= PROGRESS_BYTES);
        let microseconds = match grace {
            Grace::None => 0,
            Grace::Mpi => 1_000_000,
            // If this end has left bytes unread too, both are probably writing.
            Grace::Blocking if self.incoming.at_hand().is_ok_and(|count| count == 0) => 20_000,
            _ => 1000,
        };
        let stall = self.stall.get_or_insert(Stall { since: now, progress });
        now.since(stall.since) >= microseconds * MICROSECOND
    }

    /// Whether the reader has yet to catch up with an overflow. If it has done so, that ends.
    #[inline]
    pub(in crate::stream) fn still_overflows(&mut self) -> bool {
        self.outbound.overflows() && !self.end_overflow()
    }

    #[cold]
    fn end_overflow(&mut self) -> bool {
        let has_ended = self.peer_totals().received.load(SeqCst) == self.total.sent
            && self.outbound.set(Flags::OVERFLOWS, false);
        self.stall.take_if(|_| has_ended);
        has_ended
    }

    /// Whether a write for which the ring has no room would go to the socket.
    #[cold]
    pub(super) fn can_overflow(&mut self, socket: Fd, grace: Grace) -> bool {
        (grace != Grace::Mpi || self.has_stalled(grace))
            && Events::WRITABLE.ask(socket).intersects(Events::WRITABLE)
    }

    /// Whether a write has failed only because the reader's grace period has not ended yet.
    pub(in crate::stream) fn is_within(&mut self, grace: Grace) -> bool {
        self.stall.is_some() && !self.has_stalled(grace)
    }

    #[cold]
    pub(super) fn overflow(
        &mut self,
        socket: Fd,
        parts: &[IoSlice],
        skip: usize,
        grace: Grace,
    ) -> Result<usize> {
        if !self.has_stalled(grace) {
            return Err(Errno::AGAIN);
        }
        if !self.outbound.overflows() {
            if !self.outbound.begin_overflow(self.total.sent) {
                return Err(Errno::AGAIN);
            }
            self.stall = self.stall.map(|stall| Stall { progress: self.progress(), ..stall });
            self.handle_socket_events(socket, Events::WAKEUP_OR_END.ask(socket));
        }
        self.mark_copying(true);
        let result = socket.send(parts, skip);
        self.total.sent += result.unwrap_or(0) as u64;
        self.mark_copying(false);
        self.totals().sent.store(self.total.sent, Release);
        if result.is_err_and(|error| error != Errno::AGAIN) {
            self.handle_socket_events(socket, Events::WAKEUP_OR_END.ask(socket));
            self.ending.check_send()?;
        }
        result
    }

    /// Whether the peer has put bytes on the socket that this end has not read.
    #[inline]
    pub(super) fn awaits_overflow(&self) -> bool {
        self.inbound.overflows() && self.unread() > 0 && !self.is_broken
    }

    /// Reads overflowed bytes into `parts`, after the first `skip` bytes. The ring was empty in
    /// this `version` of the direction's word. Returns `None` if the word has changed since,
    /// because the ring may then have more.
    #[cold]
    pub(super) fn take_overflow(
        &mut self,
        socket: Fd,
        version: u64,
        parts: &mut [IoSliceMut],
        skip: usize,
        peek: bool,
    ) -> Option<usize> {
        if skip == sys::length_of(parts) || !self.drop_counted_wakeups(socket) {
            return Some(0);
        }
        // The bytes are the overflow's only if it has lasted until after they were seen.
        let read = socket.receive(parts, (skip, usize::MAX), true);
        self.refresh(socket);
        match read {
            Err(Errno::AGAIN) | Ok(1..) if self.inbound.version() != version => return None,
            Err(Errno::AGAIN) => {}
            Ok(count @ 1..) => {
                self.consume_from_socket(socket, if peek { 0 } else { count });
                return Some(count);
            }
            Ok(0) | Err(_) => self.note_socket_end(read.err()),
        }
        Some(0)
    }

    /// Drops `count` bytes of the stream that have been peeked at.
    pub(super) fn consume_from_socket(&mut self, socket: Fd, count: usize) {
        self.mark_copying(true);
        self.total.received += socket.discard(count) as u64;
        self.mark_copying(false);
        self.totals().received.store(self.total.received, SeqCst);
    }

    /// The bytes that a read could take now, if the socket holds `queued` and the peer overflows.
    pub(super) fn available_with_overflow(&mut self, socket: Fd, queued: usize) -> usize {
        let overflow = queued.saturating_sub(self.owed_by_tcp() + self.wakeups_owed());
        self.owed_by_tcp() + self.left_in_ring(socket) + overflow
    }

    /// The unread bytes in a ring that overflows or is sealed.
    pub(super) fn left_in_ring(&mut self, socket: Fd) -> usize {
        if self.with_rings(socket, |link| link.incoming.at_hand()) == 0 {
            return 0;
        }
        let next = self.total.received.max(self.due_early.unwrap_or(0));
        self.inbound.ring_end().wrapping_sub(next as u32) as usize
    }
}
