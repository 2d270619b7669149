//! Wake-ups, which are single bytes on the real socket: the one thing that two guests share a wait on.
//!
//! A byte wakes all who sleep on the socket, but only while it is there. So it is taken away when
//! the last of them has left, and whoever comes in the meantime naps instead.

use std::io::{IoSlice, IoSliceMut};
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use offlane_channel::Wakeup;
use rustix::net::sockopt::{set_tcp_nodelay, tcp_nodelay};

use crate::sys::Fd;

/// Not a byte of UTF-8, so that text which was written around us does not pass for it.
const BELL: u8 = 0xf5;

impl Wakeup for Fd {
    /// Callers sleep in `poll`, on all their sockets at once.
    fn sleep(&self, _: &AtomicU32, _: u32, _: Option<Duration>) {}

    fn wake(&self, _: &AtomicU32) {
        // A socket that is full or dead has something to wake the peer with already.
        let _ = self.send(&[IoSlice::new(&[BELL])], 0);
        // Setting this pushes out what Nagle's rule or a cork holds back.
        let was_set = tcp_nodelay(self);
        let _ = set_tcp_nodelay(self, true);
        if was_set == Ok(false) {
            let _ = set_tcp_nodelay(self, false);
        }
    }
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

    /// Returns whether that leaves a wake-up which is nobody's.
    pub(super) fn leave(&mut self) -> bool {
        self.count = self.count.saturating_sub(1);
        self.count == 0 && std::mem::take(&mut self.rung)
    }

    /// Clears the socket of wake-ups, if nobody needs them. Returns whether it held nothing else.
    pub(super) fn clear(&mut self, socket: Fd) -> bool {
        self.rung = self.count > 0;
        let mut bytes = [BELL; 64];
        if !self.rung {
            let _ = socket.receive(&mut [IoSliceMut::new(&mut bytes)], (0, usize::MAX), false);
        }
        bytes == [BELL; 64]
    }
}
