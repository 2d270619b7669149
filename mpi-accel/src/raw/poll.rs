//! `poll`, and with it `select`: moved streams answer from memory, and the kernel for the rest.

use std::cell::Cell;
use std::os::fd::RawFd;
use std::sync::Arc;
use std::time::Duration;

use libc::pollfd;
use smallvec::SmallVec;

use super::epoll::{self, Sleepers};
use super::lock;
use super::table::{SETS, STREAMS};
use crate::Events;
use crate::interrupt::Signals;
use crate::pace::{self, Asked};
use crate::sys::{self, Fd, Result};
use crate::wait::{self, Sleep, Wait};

thread_local! {
    /// A digest of the entries that this thread asked the kernel about last, and when that was.
    static LAST_ASKED: Cell<(u64, Asked)> = const { Cell::new((0, Asked::NEVER)) };
}

/// Whether the kernel alone cannot say what `fd` is ready for.
#[inline(always)]
pub fn is_involved(fd: RawFd) -> bool {
    STREAMS.has(fd) || SETS.has(fd) && epoll::watches_streams(fd)
}

/// As `ppoll(2)`.
pub fn poll(fds: &mut [pollfd], limit: Option<Duration>, mask: Option<Signals>) -> Result<usize> {
    let mut call = Poll { fds, sleepers: SmallVec::new(), nested: Sleepers::new() };
    wait::until(&mut call, limit, mask).unwrap_or(Ok(0))
}

struct Poll<'a> {
    fds: &'a mut [pollfd],
    /// By entry, with whether each counts as a sleeper.
    sleepers: SmallVec<[(usize, Arc<crate::stream::Stream>, bool); 4]>,
    /// The streams in epoll sets among the entries.
    nested: Sleepers,
}

fn wanted(entry: &pollfd) -> Events {
    Events::of_poll(entry.events)
}

impl Wait for Poll<'_> {
    fn attempt(&mut self) -> Option<Result<usize>> {
        let table = lock::read();
        let in_memory = |entry: &pollfd| table.stream(Fd(entry.fd))?.readiness(wanted(entry));
        let mut is_moved = SmallVec::<[bool; 64]>::new();
        let (mut digest, mut has_others) = (0_u64, false);
        for entry in &mut *self.fds {
            let readiness = in_memory(entry);
            let inner = table.set(Fd(entry.fd)).map(|set| set.readiness(wanted(entry)));
            entry.revents = readiness.or(inner).unwrap_or_default().events.for_poll();
            is_moved.push(readiness.is_some());
            has_others |= readiness.is_none() && entry.fd >= 0;
            let word = (entry.fd as u64) << 16
                | if readiness.is_some() { 0 } else { wanted(entry).bits().into() };
            digest = (digest ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        }
        let (last, asked) = LAST_ASKED.get();
        let mut asked = if last == digest { asked } else { Asked::NEVER };
        if asked.is_due(has_others) {
            LAST_ASKED.set((digest, asked));
            let question = |(entry, &is_moved): (&pollfd, _)| {
                if is_moved { Events::WAKEUP_OR_END.on(Fd(entry.fd)) } else { *entry }
            };
            let mut answers: SmallVec<[_; 16]> =
                self.fds.iter().zip(&is_moved).map(question).collect();
            if let Err(error) = sys::poll_now(&mut answers) {
                return Some(Err(error));
            }
            for ((entry, answer), is_moved) in self.fds.iter_mut().zip(&answers).zip(is_moved) {
                let stream = table.stream(Fd(entry.fd)).filter(|_| is_moved);
                match (stream, answer.revents) {
                    (_, 0) => {}
                    (Some(stream), socket_events) => {
                        stream.handle_socket_events(Events::of_poll(socket_events));
                        entry.revents = in_memory(entry).unwrap_or_default().events.for_poll();
                    }
                    (None, events) => {
                        pace::note_other_traffic();
                        let set = table.set(Fd(entry.fd)).filter(|set| set.has_watches());
                        entry.revents |=
                            events & set.map_or(!0, |set| set.confirm(Fd(entry.fd)).for_poll());
                    }
                }
            }
        }
        let ready = self.fds.iter().filter(|entry| entry.revents != 0).count();
        (ready > 0).then_some(Ok(ready))
    }

    fn peer_shares_cpu(&self) -> Option<bool> {
        let table = lock::read();
        let streams = self.fds.iter().filter_map(|it| Some((table.stream(Fd(it.fd))?, wanted(it))));
        streams.filter_map(|(stream, wanted)| stream.peer_shares_cpu(wanted)).max()
    }

    fn prepare_to_sleep(&mut self, sleep: &mut Sleep) {
        let table = lock::read();
        for (index, entry) in self.fds.iter().enumerate() {
            let mut events = Some(wanted(entry));
            if let Some(stream) = table.stream(Fd(entry.fd)) {
                let is_sleeper;
                (events, is_sleeper) = stream.prepare_to_sleep(wanted(entry), sleep);
                self.sleepers.push((index, stream.clone(), is_sleeper));
            } else if let Some(set) = table.set(Fd(entry.fd)) {
                set.prepare_to_sleep(sleep, &mut self.nested);
            }
            sleep.watch(Fd(entry.fd), events);
        }
    }

    fn finish_sleep(&mut self, sleep: &Sleep) {
        for (index, stream, was_sleeper) in self.sleepers.drain(..) {
            stream.finish_sleep(was_sleeper, sleep.socket_events(index));
        }
        epoll::finish_sleep(&mut self.nested);
        LAST_ASKED.set((0, Asked::NEVER));
    }
}
