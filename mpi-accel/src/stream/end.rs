//! One end of a connection in any of its phases: all that forked processes share. Nothing blocks.

use std::io::{IoSlice, IoSliceMut};

use super::bell::Sleepers;
use super::handshake::{Handshake, Outcome};
use super::link::Link;
use crate::sys::{Fd, Result};
use crate::tally::Counts;
use crate::{Events, Reason};

/// More than a connection that nobody has accepted can take in.
const BACKLOG_BYTES: u64 = 64 << 20;

pub(super) enum Phase {
    /// The bytes go over TCP for now, and are counted.
    Agreeing(Handshake),
    Moved(Link),
    Tcp(Reason),
}

pub(super) struct End {
    pub(super) phase: Phase,
    /// The bytes that went over TCP during the handshake.
    pub(super) early: Counts,
    /// Those who fell asleep during the handshake. A link takes them over.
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
    #[inline]
    pub(super) fn advance(&mut self, socket: Fd) {
        match &mut self.phase {
            Phase::Moved(link) => link.refresh(socket),
            _ => self.negotiate(socket, |handshake| handshake.advance(socket)),
        }
    }

    /// Keeps the stream on TCP, unless it is too late for that.
    pub(super) fn refuse(&mut self, socket: Fd, reason: Reason) {
        self.negotiate(socket, |handshake| Some(handshake.refuse(reason)));
    }

    #[cold]
    fn negotiate(&mut self, socket: Fd, step: impl FnOnce(&mut Handshake) -> Option<Outcome>) {
        if let Phase::Agreeing(handshake) = &mut self.phase {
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
    }

    /// A server takes the offer up when it accepts, so once it has plainly accepted, none will.
    fn note_accepted(&mut self, socket: Fd) {
        if matches!(&self.phase, Phase::Agreeing(handshake) if handshake.is_unclaimed()) {
            self.refuse(socket, Reason::NoPeer);
        }
    }

    /// Whether nothing more will arrive.
    pub(super) fn has_ended_for_reading(&mut self, socket: Fd) -> bool {
        let events = match self.link() {
            Some(link) => link.readiness(socket, Events::NEWS).events,
            None => Events::PEER_DONE.ask(socket),
        };
        events.intersects(Events::PEER_DONE | Events::ALWAYS)
    }

    #[inline]
    pub(super) fn send(&mut self, socket: Fd, parts: &[IoSlice], skip: usize) -> Result<usize> {
        if let Some(link) = self.link() {
            return link.send(socket, parts, skip);
        }
        let count = socket.send(parts, skip)?;
        self.early.sent += count as u64;
        if self.early.sent > BACKLOG_BYTES {
            self.note_accepted(socket);
        }
        Ok(count)
    }

    #[inline]
    pub(super) fn receive(
        &mut self,
        socket: Fd,
        parts: &mut [IoSliceMut],
        skip: usize,
        peek: bool,
    ) -> Result<usize> {
        let owed = self.link().map_or(usize::MAX, |link| link.owed_by_tcp());
        let mut early = 0;
        if owed > 0 {
            let read = socket.receive(parts, (skip, owed), peek);
            // The server may have agreed meanwhile, and then this read may hold a wake-up.
            self.advance(socket);
            match (self.link(), read) {
                (Some(link), _) => early = link.absorb(socket, read, peek)?,
                (None, Ok(count @ 1..)) => {
                    self.early.received += if peek { 0 } else { count as u64 };
                    self.note_accepted(socket);
                    return read;
                }
                (None, _) => return read,
            }
        }
        self.link()
            .map_or(Ok(early), |link| link.receive(socket, parts, (skip + early, early), peek))
    }
}
