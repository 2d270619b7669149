//! The conditions that `poll` and `epoll` report, which have the same bits in both.

use libc::pollfd;

use crate::sys::{self, Fd};

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(crate) struct Events: u32 {
        const READABLE = (libc::EPOLLIN | libc::EPOLLRDNORM) as u32;
        const WRITABLE = (libc::EPOLLOUT | libc::EPOLLWRNORM) as u32;
        const PEER_DONE = libc::EPOLLRDHUP as u32;
        const HUNG_UP = libc::EPOLLHUP as u32;
        const ERROR = libc::EPOLLERR as u32;
        const EDGE = libc::EPOLLET as u32;
        const ONCE = libc::EPOLLONESHOT as u32;
        const EXCLUSIVE = libc::EPOLLEXCLUSIVE as u32;
        const _ = !0;
    }
}

impl Events {
    /// Reported whether or not they were asked for.
    pub(crate) const ALWAYS: Self = Self::HUNG_UP.union(Self::ERROR);
    /// The events on a moved stream's socket that mean a wake-up, or that the peer has closed it.
    pub(crate) const WAKEUP_OR_END: Self = Self::READABLE.union(Self::PEER_DONE);

    pub(crate) fn of_poll(bits: i16) -> Self {
        Self::from_bits_retain(bits.cast_unsigned().into())
    }

    pub(crate) fn for_poll(self) -> i16 {
        self.bits() as i16
    }

    #[inline]
    pub(crate) fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::empty() }
    }

    pub(crate) fn on(self, Fd(fd): Fd) -> pollfd {
        pollfd { fd, events: self.for_poll(), revents: 0 }
    }

    /// Asks the kernel which of these hold for `fd` now.
    pub(crate) fn ask(self, fd: Fd) -> Self {
        let mut entry = [self.on(fd)];
        let _ = sys::poll_now(&mut entry);
        Self::of_poll(entry[0].revents)
    }
}
