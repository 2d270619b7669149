//! A *watch*: an entry of an epoll set whose readiness the kernel cannot tell alone.
//!
//! The entry stays in the kernel's set, so `epoll_ctl` gives the same errors as it would without
//! us. But its data is replaced by a *mark*, which identifies the watch. Once its stream has moved,
//! the entry waits for wake-ups instead of the program's events.

use std::sync::{Arc, LazyLock};

use libc::{EPOLL_CTL_ADD, EPOLL_CTL_DEL, EPOLL_CTL_MOD, epoll_event};

use super::Set;
use crate::Events;
use crate::stream::{Readiness, Stream};
use crate::sys::{self, Fd, Result};

/// The high half of every mark. It is random, and no address, so no program's data has it.
static MARK: LazyLock<u64> = LazyLock::new(|| (sys::random() >> 2 | 1 << 62) >> 32);

pub(super) fn mark(number: u32) -> u64 {
    *MARK << 32 | u64::from(number)
}

/// The number in `data`, if that is a mark.
pub(super) fn number_in(data: u64) -> Option<u32> {
    (data >> 62 == 1 && data >> 32 == *MARK).then_some(data as u32)
}

#[derive(Clone)]
pub(in crate::raw) enum Target {
    Stream(Arc<Stream>),
    /// Another set, which may come to hold streams.
    Set(Arc<Set>),
}

impl Target {
    pub(in crate::raw) fn is_stream(&self, other: &Arc<Stream>) -> bool {
        matches!(self, Self::Stream(stream) if Arc::ptr_eq(stream, other))
    }

    pub(in crate::raw) fn is_set(&self, other: &Arc<Set>) -> bool {
        matches!(self, Self::Set(set) if Arc::ptr_eq(set, other))
    }
}

pub(super) struct Watch {
    pub(super) number: u32,
    /// `None` once it has been closed while a duplicate keeps the entry alive.
    pub(super) fd: Option<Fd>,
    pub(super) target: Target,
    pub(super) wanted: Events,
    pub(super) data: u64,
    /// The events of the kernel's entry.
    pub(super) installed: Events,
    pub(super) is_moved: bool,
    /// A one-shot entry has been reported.
    pub(super) is_spent: bool,
    /// What an edge-triggered entry was last reported with.
    pub(super) reported: Option<Readiness>,
    /// What the kernel has said in this pass, of an entry that it answers for.
    pub(super) from_kernel: Events,
}

impl Watch {
    /// Updates the events that the kernel's entry waits for.
    #[inline]
    pub(super) fn correct(&mut self, set: Fd) {
        self.is_moved &= !matches!(&self.target, Target::Stream(stream) if stream.stays_on_tcp());
        let events = if self.is_moved { Events::WAKEUP_OR_END | Events::EDGE } else { self.wanted };
        if self.installed != events {
            self.install(set, events);
        }
    }

    pub(super) fn install(&mut self, set: Fd, events: Events) {
        if let Some(fd) = self.fd {
            let event = epoll_event { events: events.bits(), u64: mark(self.number) };
            // It fails if a forked process has taken the entry out, which then is as it should be.
            let _ = self.replace(set, fd, event);
        }
        self.installed = events;
    }

    /// Changes the kernel's entry. An exclusive one can only be taken out and added again.
    pub(super) fn replace(&self, set: Fd, fd: Fd, event: epoll_event) -> Result<()> {
        let actions: &[_] = match self.wanted.contains(Events::EXCLUSIVE) {
            true => &[EPOLL_CTL_DEL, EPOLL_CTL_ADD],
            false => &[EPOLL_CTL_MOD],
        };
        actions.iter().try_for_each(|&action| sys::epoll_control(set, action, fd, event))
    }

    /// The readiness that the stream's shared memory shows.
    #[inline]
    pub(super) fn socket_events(&mut self) -> Readiness {
        if self.is_spent {
            return Readiness::default();
        }
        let mut readiness = match &self.target {
            Target::Set(set) => set.readiness(self.wanted),
            Target::Stream(stream) => {
                let readiness = stream.readiness(self.wanted);
                self.is_moved = readiness.is_some();
                readiness.unwrap_or_default()
            }
        };
        if self.reported.is_some_and(|reported| !readiness.is_edge_since(&reported)) {
            readiness.events = Events::empty();
        }
        readiness
    }

    /// The event for the program, if `readiness` or the kernel has one.
    #[inline]
    pub(super) fn report(&mut self, readiness: Readiness) -> Option<epoll_event> {
        let from_kernel = std::mem::take(&mut self.from_kernel) & (self.wanted | Events::ALWAYS);
        let events = readiness.events | from_kernel.when(!self.is_moved);
        if events.is_empty() || self.is_spent {
            return None;
        }
        self.is_spent = self.wanted.contains(Events::ONCE);
        self.reported = self.wanted.contains(Events::EDGE).then_some(readiness);
        Some(epoll_event { events: events.bits(), u64: self.data })
    }
}
