//! One end of a connection, in any of its phases. This is the state that forked processes share.
//! Nothing here blocks.

use std::io::{IoSlice, IoSliceMut};

use rustix::io::Errno;

use super::handshake::{Handshake, Outcome};
use super::link::{Grace, Link};
use super::remainder::Remainder;
use super::wakeup::Sleepers;
use crate::interrupt::cancel;
use crate::sys::{Fd, Result};
use crate::tally::Counts;
use crate::{Events, Reason};

/// More than a connection that nobody has accepted can take in.
const BACKLOG_BYTES: u64 = 64 << 20;

pub(super) enum Phase {
    /// The bytes go over TCP for now, and are counted.
    Agreeing(Handshake),
    Moved(Link),
    /// It is on TCP again, but for some bytes that this end has not read.
    Returned(Remainder),
    Tcp(Reason),
}

pub(super) struct End {
    pub(super) phase: Phase,
    /// The bytes that went over TCP during the handshake.
    pub(super) early: Counts,
    /// The threads that began to sleep during the handshake. The link inherits them.
    sleepers: Sleepers,
    /// The processes that have not closed it. One that was killed or replaced is still counted.
    pub(super) sharers: u32,
    /// Saves asking the kernel each time that a call would block.
    pub(super) known_nonblocking: bool,
}

impl End {
    pub(super) fn new(handshake: Handshake) -> Self {
        Self {
            phase: Phase::Agreeing(handshake),
            early: Counts::default(),
            sleepers: Sleepers::default(),
            sharers: 1,
            known_nonblocking: false,
        }
    }

    pub(super) fn link(&mut self) -> Option<&mut Link> {
        if let Phase::Moved(link) = &mut self.phase { Some(link) } else { None }
    }

    pub(super) fn sleepers(&mut self) -> &mut Sleepers {
        match &mut self.phase {
            Phase::Moved(link) => &mut link.sleepers,
            _ => &mut self.sleepers,
        }
    }

    /// Catches up with the peer.
    #[inline(always)]
    pub(super) fn advance(&mut self, socket: Fd) {
        match &mut self.phase {
            Phase::Moved(link) => {
                link.refresh(socket);
                if link.is_returning() {
                    self.advance_return(socket);
                }
            }
            _ => self.negotiate(socket, |handshake| handshake.advance(socket)),
        }
    }

    #[inline]
    fn is_returning(&mut self) -> bool {
        self.link().is_some_and(|link| link.is_returning())
    }

    #[cold]
    fn advance_return(&mut self, socket: Fd) {
        let on_tcp = || Phase::Tcp(Reason::NeedsKernel);
        if self.is_returning()
            && let Phase::Moved(link) = std::mem::replace(&mut self.phase, on_tcp())
        {
            let remainder;
            (remainder, self.sleepers) = link.into_remainder(socket);
            self.phase = Phase::Returned(remainder);
        }
        if let Phase::Returned(remainder) = &mut self.phase
            && remainder.advance(socket)
        {
            self.phase = on_tcp();
        }
    }

    /// Keeps the stream on TCP, or returns it there as far as that is possible.
    pub(super) fn return_to_tcp(&mut self, socket: Fd) {
        self.refuse(socket, Reason::NeedsKernel);
        if let Some(link) = self.link() {
            link.begin_return(socket);
        }
        self.advance_return(socket);
    }

    /// Keeps the stream on TCP, unless it is too late for that.
    pub(super) fn refuse(&mut self, socket: Fd, reason: Reason) {
        self.negotiate(socket, |handshake| Some(handshake.refuse(reason)));
    }

    /// Ends the handshake, if there is one, because the stream is ending.
    pub(super) fn abandon_handshake(&mut self, socket: Fd) {
        let is_unclaimed = matches!(&self.phase, Phase::Agreeing(it) if it.is_unclaimed());
        self.refuse(socket, if is_unclaimed { Reason::NoPeer } else { Reason::Undecided });
    }

    #[cold]
    fn negotiate(&mut self, socket: Fd, step: impl FnOnce(&mut Handshake) -> Option<Outcome>) {
        if let Phase::Agreeing(handshake) = &mut self.phase {
            let _uncancellable = cancel::Disabled::new();
            match step(handshake) {
                None => {}
                Some(Err(reason)) => self.phase = Phase::Tcp(reason),
                Some(Ok(agreement)) => {
                    let sleepers = std::mem::take(&mut self.sleepers);
                    let link = Link::new(agreement, handshake.peer, self.early, sleepers);
                    self.phase = Phase::Moved(link);
                }
            }
        }
        if let Some(link) = self.link() {
            link.refresh(socket);
        }
        self.advance_return(socket);
    }

    /// A server answers an offer when it accepts. So if it has evidently accepted without
    /// answering, it never will.
    fn note_accepted(&mut self, socket: Fd) {
        if matches!(&self.phase, Phase::Agreeing(handshake) if handshake.is_unclaimed()) {
            self.refuse(socket, Reason::NoPeer);
        }
    }

    /// Whether nothing more will arrive.
    pub(super) fn has_ended_for_reading(&mut self, socket: Fd) -> bool {
        let events = match self.link() {
            Some(link) => link.readiness(socket, Events::WAKEUP_OR_END, Grace::Brief).events,
            None => Events::PEER_DONE.ask(socket),
        };
        events.intersects(Events::PEER_DONE | Events::ALWAYS)
    }

    /// The bytes that a read could take now, unless that is for the socket alone to say.
    pub(super) fn available(&mut self, socket: Fd) -> Option<usize> {
        match &mut self.phase {
            Phase::Moved(link) => Some(link.available(socket)),
            Phase::Returned(remainder) => Some(remainder.available(socket)),
            _ => None,
        }
    }

    #[inline(always)]
    pub(super) fn send(
        &mut self,
        socket: Fd,
        parts: &[IoSlice],
        skip: usize,
        grace: Grace,
    ) -> Result<usize> {
        if let Some(link) = self.link() {
            match link.send(socket, parts, skip, grace) {
                Err(Errno::AGAIN) if link.is_returning() => self.advance_return(socket),
                result => return result,
            }
        }
        if let Phase::Returned(remainder) = &mut self.phase {
            // The write may fill the socket, and an extra edge-triggered event does no harm.
            remainder.stalls += 1;
        }
        let count = socket.send(parts, skip)?;
        self.early.sent += count as u64;
        if self.early.sent > BACKLOG_BYTES {
            self.note_accepted(socket);
        }
        Ok(count)
    }

    #[inline(always)]
    pub(super) fn receive(
        &mut self,
        socket: Fd,
        parts: &mut [IoSliceMut],
        skip: usize,
        peek: bool,
    ) -> Result<usize> {
        let result = match self.link() {
            Some(link) if link.owed_by_tcp() == 0 => link.receive(socket, parts, (skip, 0), peek),
            _ => self.receive_from_socket(socket, parts, skip, peek),
        };
        if result == Err(Errno::AGAIN) && self.is_returning() {
            self.advance_return(socket);
            return self.receive_from_socket(socket, parts, skip, peek);
        }
        result
    }

    #[cold]
    fn receive_from_socket(
        &mut self,
        socket: Fd,
        parts: &mut [IoSliceMut],
        skip: usize,
        peek: bool,
    ) -> Result<usize> {
        let owed = match &mut self.phase {
            Phase::Agreeing(_) => usize::MAX,
            Phase::Moved(link) => link.owed_by_tcp(),
            Phase::Returned(remainder) => {
                let result = remainder.receive(socket, parts, skip, peek);
                self.advance_return(socket);
                return result;
            }
            Phase::Tcp(_) => return socket.receive(parts, (skip, usize::MAX), peek),
        };
        // The peer may move meanwhile, and then not all that the socket shows is the stream's.
        let read = socket.receive(parts, (skip, owed), true);
        self.advance(socket);
        match (&mut self.phase, read) {
            (Phase::Moved(link), _) => {
                let early = link.absorb(socket, read, peek)?;
                link.receive(socket, parts, (skip + early, early), peek)
            }
            (Phase::Agreeing(_), Ok(count @ 1..)) => {
                self.early.received += socket.discard(if peek { 0 } else { count }) as u64;
                self.note_accepted(socket);
                read
            }
            (Phase::Agreeing(_), _) => read,
            (_, Ok(_) | Err(Errno::AGAIN)) => self.receive_from_socket(socket, parts, skip, peek),
            (_, Err(_)) => read,
        }
    }
}
