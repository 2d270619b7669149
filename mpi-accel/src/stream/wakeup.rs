//! Wake-ups, which are single bytes on the real socket. A socket is the only thing that two guests
//! can both wait on.
//!
//! A byte wakes all the threads that sleep on the socket, but only while it is unread. So it is
//! read only when the last of them has woken. A thread that wants to sleep in the meantime takes
//! short timed sleeps instead.

use std::io::{IoSlice, IoSliceMut};

use rustix::net::sockopt::{set_tcp_nodelay, tcp_nodelay};

use crate::sys::Fd;

/// This byte never occurs in UTF-8, so text that was written directly to the socket is not mistaken
/// for a wake-up.
const WAKEUP_BYTE: u8 = 0xf5;

/// The most wake-ups that are read at once.
const BATCH: usize = 64;

/// Returns whether the socket accepted the byte. If the socket is full or dead, the peer will wake
/// anyway.
pub(super) fn send(socket: Fd) -> bool {
    let sent = socket.send(&[IoSlice::new(&[WAKEUP_BYTE])], 0);
    // Setting this pushes out what Nagle's rule or a cork holds back.
    let was_set = tcp_nodelay(socket);
    let _ = set_tcp_nodelay(socket, true);
    if was_set == Ok(false) {
        let _ = set_tcp_nodelay(socket, false);
    }
    sent == Ok(1)
}

/// Takes up to `most` wake-ups from the socket. Returns how many, or `None` if it held other bytes.
pub(super) fn take(socket: Fd, most: usize) -> Option<usize> {
    let mut taken = 0;
    while taken < most {
        let mut bytes = [WAKEUP_BYTE; BATCH];
        let read = socket.receive(&mut [IoSliceMut::new(&mut bytes)], (0, most - taken), false);
        let Ok(count @ 1..) = read else { break };
        taken += (bytes == [WAKEUP_BYTE; BATCH]).then_some(count)?;
    }
    Some(taken)
}

/// The threads, of all processes that have this end, that sleep on its socket.
#[derive(Debug, Default)]
pub(super) struct Sleepers {
    count: u32,
    /// A wake-up has been left in the socket for them.
    rung: bool,
}

impl Sleepers {
    /// Returns whether the caller may sleep on the socket, and so must [`leave`](Self::leave).
    pub(super) fn enter(&mut self) -> bool {
        self.count += u32::from(!self.rung);
        !self.rung
    }

    /// Returns whether the socket now holds a wake-up that no sleeper needs.
    pub(super) fn leave(&mut self) -> bool {
        self.count = self.count.saturating_sub(1);
        self.count == 0 && std::mem::take(&mut self.rung)
    }

    /// Returns whether nobody needs a wake-up that is in the socket, so that it may be taken away.
    pub(super) fn may_clear(&mut self) -> bool {
        self.rung = self.count > 0;
        !self.rung
    }
}
