//! What is known of one epoll set: the entries for streams, which are checked in shared memory, and
//! the descriptors of the other entries.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use libc::{EPOLL_CTL_ADD, EPOLL_CTL_DEL, EPOLL_CTL_MOD, c_int, epoll_event};
use rustix::io::Errno;

use super::Sleepers;
use super::watch::{Target, Watch, mark, number_in};
use crate::Events;
use crate::pace::{self, Asked};
use crate::stream::{Readiness, Stream};
use crate::sys::{self, Fd, Result};
use crate::wait::Sleep;

#[derive(Default)]
pub(in crate::raw) struct Set {
    entries: Mutex<Entries>,
    has_watches: AtomicBool,
}

#[derive(Default)]
struct Entries {
    /// In the order of their numbers.
    watches: Vec<Watch>,
    numbered: u32,
    /// The entries that the kernel handles alone, any of which may yet be connected and become a
    /// stream. Closed ones are not removed.
    others: BTreeMap<i32, epoll_event>,
    asked: Asked,
    /// Where the next pass starts, so that a short array of events starves nobody.
    next: usize,
    were_crowded_out: bool,
    /// A stream has returned to TCP in this pass, so the kernel has not been asked about it.
    has_returned: bool,
    /// The threads asleep on the set. Those that went straight to the kernel are not counted.
    sleeping: u32,
}

impl Entries {
    fn watch(&mut self, fd: Fd, target: Target, event: epoll_event) -> Watch {
        self.numbered = self.numbered.wrapping_add(1);
        let wanted = Events::from_bits_retain(event.events);
        Watch {
            number: self.numbered,
            fd: Some(fd),
            target,
            wanted,
            data: event.u64,
            installed: wanted,
            is_moved: false,
            is_spent: false,
            reported: None,
            from_kernel: Events::empty(),
        }
    }

    /// Adds a watch to the kernel's set. At first it also asks for writability, which nearly always
    /// holds, so that threads that are already waiting wake up. The next pass corrects the events.
    fn enter(&mut self, set: Fd, action: c_int, fd: Fd, mut watch: Watch) -> Result<()> {
        // An exclusive entry may not ask for the rest of `WRITABLE`.
        watch.installed |= Events::of_poll(libc::POLLOUT);
        let event = epoll_event { events: watch.installed.bits(), u64: mark(watch.number) };
        match action {
            EPOLL_CTL_MOD => watch.replace(set, fd, event)?,
            _ => sys::epoll_control(set, action, fd, event)?,
        }
        self.others.remove(&fd.0);
        let place = self.watches.partition_point(|other| other.number < watch.number);
        self.watches.insert(place, watch);
        Ok(())
    }

    /// Wakes the threads that sleep on the set, so that they also arm a stream that has been added.
    fn wake_sleepers(&mut self, set: Fd) {
        if self.sleeping > 0
            && let Some(watch) = self.watches.iter_mut().find(|it| it.is_moved && it.fd.is_some())
        {
            watch.install(set, Events::WAKEUP_OR_END | Events::WRITABLE | Events::EDGE);
        }
    }

    /// Puts the kernel's own events at the front of `events`, and gives the rest to their watches.
    fn ask_kernel(&mut self, set: Fd, events: &mut [epoll_event]) -> Result<usize> {
        let mut kept = 0;
        for index in 0..sys::epoll_now(set, events)? {
            let (event, socket_events) =
                (events[index], Events::from_bits_retain(events[index].events));
            let Some(number) = number_in(event.u64) else {
                (events[kept], kept) = (event, kept + 1);
                continue;
            };
            if let Ok(found) = self.watches.binary_search_by_key(&number, |watch| watch.number) {
                match &mut self.watches[found] {
                    Watch { target: Target::Stream(stream), is_moved: true, .. } => {
                        stream.handle_socket_events(socket_events)
                    }
                    Watch { target: Target::Set(inner), fd: Some(fd), from_kernel, .. } => {
                        *from_kernel |= inner.confirm(*fd);
                    }
                    watch => watch.from_kernel |= socket_events,
                }
            }
        }
        if kept > 0 {
            pace::note_other_traffic();
        }
        Ok(kept)
    }

    #[inline]
    fn collect_watches(&mut self, events: &mut [epoll_event]) -> usize {
        let (start, mut count) = (self.next.min(self.watches.len()), 0);
        for index in (start..self.watches.len()).chain(0..start) {
            let Some(place) = events.get_mut(count) else { break };
            let watch = &mut self.watches[index];
            let (was_moved, socket_events) = (watch.is_moved, watch.socket_events());
            self.has_returned |= was_moved && !watch.is_moved;
            if let Some(event) = watch.report(socket_events) {
                (*place, count, self.next) = (event, count + 1, index + 1);
            }
        }
        count
    }
}

impl Set {
    fn lock(&self) -> MutexGuard<'_, Entries> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change<T>(&self, change: impl FnOnce(&mut Entries) -> T) -> T {
        let mut entries = self.lock();
        // This must be set before the kernel can return one of our marks.
        self.has_watches.store(true, Relaxed);
        let result = change(&mut entries);
        self.has_watches.store(!entries.watches.is_empty(), Relaxed);
        result
    }

    pub(in crate::raw) fn has_watches(&self) -> bool {
        self.has_watches.load(Relaxed)
    }

    /// As `epoll_ctl(2)`. `target` is what `fd` is, unless it is the kernel's alone.
    pub(super) fn control(
        &self,
        set: Fd,
        (action, fd, event): (c_int, Fd, epoll_event),
        target: Option<Target>,
    ) -> Result<()> {
        self.change(|entries| {
            let known = entries.watches.iter().position(|watch| watch.fd == Some(fd));
            let is_exclusive = |events: u32| events & Events::EXCLUSIVE.bits() != 0;
            let before = known.map_or(0, |index| entries.watches[index].wanted.bits());
            match (action, known, target) {
                (EPOLL_CTL_MOD, ..) if is_exclusive(before | event.events) => {
                    return Err(Errno::INVAL);
                }
                (EPOLL_CTL_MOD, Some(index), _) => {
                    let watch = &mut entries.watches[index];
                    let wanted = Events::from_bits_retain(event.events);
                    if !watch.is_moved {
                        let marked = epoll_event { u64: mark(watch.number), ..event };
                        sys::epoll_control(set, action, fd, marked)?;
                        watch.installed = wanted;
                    }
                    (watch.wanted, watch.data) = (wanted, event.u64);
                    (watch.is_spent, watch.reported) = (false, None);
                    entries.wake_sleepers(set);
                }
                (EPOLL_CTL_ADD | EPOLL_CTL_MOD, None, Some(target)) => {
                    let watch = entries.watch(fd, target, event);
                    entries.enter(set, action, fd, watch)?;
                }
                (EPOLL_CTL_DEL, ..) => {
                    known.map(|index| entries.watches.remove(index));
                    entries.others.remove(&fd.0);
                    sys::epoll_control(set, action, fd, event)?;
                }
                _ => {
                    sys::epoll_control(set, action, fd, event)?;
                    entries.others.insert(fd.0, event);
                    entries.asked = Asked::NEVER;
                }
            }
            Ok(())
        })
    }

    /// Takes over the entry of a socket that was added before it was connected.
    pub(in crate::raw) fn adopt(&self, set: Fd, fd: Fd, stream: &Arc<Stream>) {
        self.change(|entries| {
            if let Some(event) = entries.others.remove(&fd.0) {
                let watch = entries.watch(fd, Target::Stream(stream.clone()), event);
                // This fails if the entry was an earlier descriptor's.
                let _ = entries.enter(set, EPOLL_CTL_MOD, fd, watch);
            }
        });
    }

    /// Restores the program's own entries for a stream that stays on TCP.
    pub(in crate::raw) fn hand_back(&self, set: Fd, stream: &Arc<Stream>) {
        self.change(|Entries { watches, others, .. }| {
            watches.retain(|watch| {
                let Some(fd) = watch.fd.filter(|_| watch.target.is_stream(stream)) else {
                    return true;
                };
                // A spent entry can still report a hang-up, which its mark keeps from the program.
                let event = match watch.is_spent {
                    true => epoll_event { events: Events::ONCE.bits(), u64: mark(watch.number) },
                    false => epoll_event { events: watch.wanted.bits(), u64: watch.data },
                };
                let _ = watch.replace(set, fd, event);
                others.insert(fd.0, event);
                false
            });
        });
    }

    /// As in the kernel, an entry lasts until the last descriptor of its target is closed.
    pub(in crate::raw) fn note_closed(&self, fd: Fd, is_last: bool, is: impl Fn(&Target) -> bool) {
        self.change(|entries| {
            entries.watches.retain_mut(|watch| {
                watch.fd.take_if(|known| *known == fd);
                !(is_last && is(&watch.target))
            });
        });
    }

    /// What the set has to report now.
    #[inline]
    pub(super) fn collect(&self, set: Fd, events: &mut [epoll_event]) -> Result<usize> {
        let entries = &mut *self.lock();
        loop {
            let result = Self::pass(entries, set, events);
            if !std::mem::take(&mut entries.has_returned) || result != Ok(0) {
                return result;
            }
            entries.asked = Asked::NEVER;
        }
    }

    #[inline]
    fn pass(entries: &mut Entries, set: Fd, events: &mut [epoll_event]) -> Result<usize> {
        let mut has_others = !entries.others.is_empty();
        for watch in &mut entries.watches {
            watch.correct(set);
            has_others |= !watch.is_moved;
        }
        if !entries.asked.is_due(has_others) {
            return Ok(entries.collect_watches(events));
        }
        // When the kernel has filled the array, the watches go first in the next pass.
        if std::mem::take(&mut entries.were_crowded_out)
            && let count @ 1.. = entries.collect_watches(events)
        {
            return Ok(count);
        }
        let count = entries.ask_kernel(set, events)?;
        entries.were_crowded_out = count == events.len();
        Ok(count + entries.collect_watches(&mut events[count..]))
    }

    /// Whether the state of its streams' shared memory makes the set itself readable.
    pub(in crate::raw) fn readiness(&self, wanted: Events) -> Readiness {
        let (mut is_ready, mut changes) = (false, 0_u64);
        for watch in &mut self.lock().watches {
            let socket_events = watch.socket_events();
            is_ready |= !socket_events.events.is_empty();
            changes = changes.wrapping_add(socket_events.changes());
        }
        Readiness::counted((wanted & Events::READABLE).when(is_ready), changes)
    }

    /// The kernel has said that the set is readable. Asks again, without the wake-ups that are stale.
    pub(in crate::raw) fn confirm(&self, set: Fd) -> Events {
        for watch in &mut self.lock().watches {
            watch.correct(set);
            if let (Target::Stream(stream), true) = (&watch.target, watch.is_moved) {
                stream.handle_socket_events(Events::WAKEUP_OR_END.ask(stream.socket()));
            }
        }
        Events::READABLE.ask(set)
    }

    pub(super) fn peer_shares_cpu(&self) -> Option<bool> {
        let shares = |watch: &Watch| match &watch.target {
            Target::Stream(stream) => stream.peer_shares_cpu(watch.wanted),
            Target::Set(set) => set.peer_shares_cpu(),
        };
        self.lock().watches.iter().filter_map(shares).max()
    }

    /// Arms every stream in the set, and in those inside it.
    pub(in crate::raw) fn prepare_to_sleep(&self, sleep: &mut Sleep, sleepers: &mut Sleepers) {
        for watch in self.lock().watches.iter().filter(|watch| !watch.is_spent) {
            match &watch.target {
                Target::Set(set) => set.prepare_to_sleep(sleep, sleepers),
                Target::Stream(stream) => {
                    let (_, is_sleeper) = stream.prepare_to_sleep(watch.wanted, sleep);
                    sleepers.extend(is_sleeper.then(|| stream.clone()));
                }
            }
        }
    }

    pub(super) fn note_sleeper(&self, is_asleep: bool) {
        let mut entries = self.lock();
        entries.sleeping = entries.sleeping.saturating_add_signed(if is_asleep { 1 } else { -1 });
        entries.asked = Asked::NEVER;
    }

    /// Wakes the other sleepers, because a thread that returns with an event has consumed the
    /// wake-up that they relied on.
    pub(super) fn wake_sleepers(&self, set: Fd) {
        self.lock().wake_sleepers(set);
    }
}
