//! A link's writes and reads.

use std::io::{IoSlice, IoSliceMut};
use std::sync::atomic::Ordering::Release;

use rustix::io::Errno;

use super::{ABORTED, Grace, Link, READ_SHUT, WRITE_SHUT};
use crate::sys::{Fd, Result};

impl Link {
    #[inline]
    pub(in crate::stream) fn send(
        &mut self,
        socket: Fd,
        parts: &[IoSlice],
        skip: usize,
        grace: Grace,
    ) -> Result<usize> {
        self.look_if_due(socket);
        self.ending.check_send()?;
        let length = parts.iter().map(|part| part.len()).sum::<usize>() - skip;
        if length == 0 {
            return Ok(0);
        }
        if self.peer_is_gone || !self.peer_endings & (READ_SHUT | WRITE_SHUT) == 0 {
            // TCP would accept these bytes, and would learn only afterwards that the peer has
            // closed.
            self.ending.reset();
            self.announce(ABORTED);
            return Ok(length);
        }
        let in_ring = if self.still_overflows() { 0 } else { self.put(socket, parts, skip) };
        let result = match in_ring {
            0 => self.ending.check_send().and_then(|()| self.overflow(socket, parts, skip, grace)),
            count => Ok(count),
        };
        self.stalls += u64::from(result != Ok(length));
        result
    }

    /// Writes to the ring.
    #[inline(always)]
    fn put(&mut self, socket: Fd, parts: &[IoSlice], skip: usize) -> usize {
        self.mark_copying(true);
        let count = self.with_rings(socket, |link| link.outgoing.write(parts, skip));
        self.total.sent += count as u64;
        self.uncounted.sent += count as u64;
        self.mark_copying(false);
        if count == 0 {
            return 0;
        }
        self.totals().sent.store(self.total.sent, Release);
        self.ring(socket, &self.peer_status().data);
        // After the ring's fence, either this sees a seal or the sealer sees the new total.
        self.outbound.refresh();
        if self.outbound.is_sealed() { self.cut_at_seal(count) } else { count }
    }

    /// Accounts for a peek at the socket, and returns how many of its bytes were sent before the
    /// move. Those are consumed, unless the program only peeks too.
    pub(in crate::stream) fn absorb(
        &mut self,
        socket: Fd,
        read: Result<usize>,
        peek: bool,
    ) -> Result<usize> {
        let owed = self.owed_by_tcp();
        match read {
            Ok(count @ 1..) => {
                // If the peer moved during the read, wake-ups may have come with it.
                let count = count.min(owed);
                self.consume_from_socket(socket, if peek { 0 } else { count });
                return Ok(count);
            }
            Err(Errno::AGAIN) if owed > 0 && !self.ending.read_shut => return read,
            Err(Errno::AGAIN) => return Ok(0),
            Err(Errno::FAULT | Errno::NOMEM) => return read,
            Ok(0) | Err(_) => self.note_socket_end(read.err()),
        }
        if self.due_early.is_some() && owed > 0 {
            self.lose_bytes();
        }
        self.due_early.get_or_insert(self.total.received);
        Ok(0)
    }

    /// Reads from the ring. `early` bytes of this call came from the socket, and end at `skip`.
    #[inline]
    pub(in crate::stream) fn receive(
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
        match early + count {
            0 if self.is_returning() => Err(Errno::AGAIN),
            0 if self.awaits_overflow() && !self.ending.read_shut => Err(Errno::AGAIN),
            0 => self.ending.empty_read(),
            count => Ok(count),
        }
    }

    /// Reads from the ring, and then what has overflowed it.
    #[inline(always)]
    fn take(&mut self, socket: Fd, parts: &mut [IoSliceMut], skip: usize, peek: bool) -> usize {
        while !self.is_returning() {
            let (version, overflowed) = (self.inbound.version(), self.inbound.overflows());
            let count = self.take_from_ring(socket, parts, skip, peek);
            if !overflowed || self.owed_by_tcp() > 0 || self.is_broken {
                return count;
            }
            match self.take_overflow(socket, version, parts, skip + count, peek) {
                None if count == 0 => {}
                more => return count + more.unwrap_or(0),
            }
        }
        0
    }

    #[inline]
    fn take_from_ring(
        &mut self,
        socket: Fd,
        parts: &mut [IoSliceMut],
        skip: usize,
        peek: bool,
    ) -> usize {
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
            self.ring(socket, &self.peer_status().room);
        }
        count
    }
}
