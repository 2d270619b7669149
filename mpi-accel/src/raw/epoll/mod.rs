//! `epoll_ctl` and `epoll_wait`, for sets that hold streams.

mod set;
mod watch;

use std::os::fd::RawFd;
use std::sync::Arc;
use std::time::Duration;

use libc::{c_int, epoll_event};
use smallvec::SmallVec;

use super::lock;
use super::table::{MAX_FDS, SETS};
use crate::interrupt::Signals;
use crate::stream::Stream;
use crate::sys::{Fd, Result};
use crate::wait::{self, Sleep, Wait};
use crate::{Events, pace};
pub(super) use set::Set;
use watch::Target;

/// The streams on which a thread counts as a sleeper.
pub(super) type Sleepers = SmallVec<[Arc<Stream>; 4]>;

pub(super) fn finish_sleep(sleepers: &mut Sleepers) {
    sleepers.drain(..).for_each(|stream| stream.finish_sleep(true, Events::empty()));
}

/// Records a descriptor that `epoll_create` has returned.
pub fn epoll_created(fd: RawFd) {
    super::settings();
    super::opened(fd);
    if (fd as usize) < MAX_FDS
        && super::is_owner()
        && let Some(mut table) = lock::write()
    {
        table.add_set(Fd(fd), Arc::default());
    }
}

/// Whether `fd` is an epoll set that the kernel alone cannot answer for.
pub(super) fn watches_streams(fd: RawFd) -> bool {
    lock::read().set(Fd(fd)).is_some_and(|set| set.has_watches())
}

/// As `epoll_ctl(2)`.
pub fn epoll_control(
    set: RawFd,
    action: c_int,
    fd: RawFd,
    event: epoll_event,
) -> Option<Result<()>> {
    if !SETS.has(set) {
        // It was inherited over `exec`, so its other entries are unknown.
        return super::needs_kernel(fd, "an inherited epoll set").map(Err);
    }
    let stream = super::stream(fd);
    let table = lock::read();
    let target = stream.map(Target::Stream).or_else(|| table.set(Fd(fd)).cloned().map(Target::Set));
    Some(table.set(Fd(set))?.control(Fd(set), (action, Fd(fd), event), target))
}

/// As `epoll_pwait2(2)`. `events` is not empty. With `only_with_streams`, it leaves a set that
/// holds none to the kernel.
pub fn epoll_wait(
    fd: RawFd,
    events: &mut [epoll_event],
    limit: Option<Duration>,
    mask: Option<Signals>,
    only_with_streams: bool,
) -> Option<Result<usize>> {
    let table = SETS.has(fd).then(lock::read)?;
    let set = table.set(Fd(fd)).filter(|set| !only_with_streams || set.has_watches())?;
    if wait::is_single_poll(limit, mask) {
        // An MPI library spins on this call, so it locks the table only once.
        let result = set.collect(Fd(fd), events);
        drop(table);
        if result == Ok(0) {
            pace::note_idle();
        }
        return Some(result);
    }
    let set = set.clone();
    drop(table);
    let mut call = EpollWait { fd: Fd(fd), set, events, sleepers: Sleepers::new(), slept: false };
    let result = wait::until(&mut call, limit, mask).unwrap_or(Ok(0));
    if call.slept {
        let _table = lock::read();
        call.set.wake_sleepers(call.fd);
    }
    Some(result)
}

/// Removes the events that carry our marks. The kernel returns those if streams were added to the
/// set during a plain wait. Returns how many events are left. The next [`epoll_wait`] reports the
/// streams properly.
#[inline]
pub fn epoll_without_marks(events: &mut [epoll_event]) -> usize {
    let mut kept = 0;
    for index in 0..events.len() {
        if watch::number_in(events[index].u64).is_none() {
            (events[kept], kept) = (events[index], kept + 1);
        }
    }
    kept
}

struct EpollWait<'a> {
    fd: Fd,
    set: Arc<Set>,
    events: &'a mut [epoll_event],
    sleepers: Sleepers,
    slept: bool,
}

impl Wait for EpollWait<'_> {
    #[inline]
    fn attempt(&mut self) -> Option<Result<usize>> {
        let _table = lock::read();
        Some(self.set.collect(self.fd, self.events)).filter(|result| *result != Ok(0))
    }

    fn peer_shares_cpu(&self) -> Option<bool> {
        let _table = lock::read();
        self.set.peer_shares_cpu()
    }

    fn prepare_to_sleep(&mut self, sleep: &mut Sleep) {
        let _table = lock::read();
        self.slept = true;
        self.set.note_sleeper(true);
        self.set.prepare_to_sleep(sleep, &mut self.sleepers);
        sleep.watch(self.fd, Some(Events::READABLE));
    }

    fn finish_sleep(&mut self, _: &Sleep) {
        finish_sleep(&mut self.sleepers);
        let _table = lock::read();
        self.set.note_sleeper(false);
    }
}
