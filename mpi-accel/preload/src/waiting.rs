//! `poll`, `select` and `epoll_wait`, with their relatives.

use std::ffi::c_int;
use std::time::{Duration, Instant};

use libc::{POLLERR, POLLHUP, POLLIN, POLLNVAL, POLLOUT, POLLPRI};
use libc::{epoll_event, fd_set, nfds_t, pollfd, sigset_t, timespec, timeval};
use mpi_accel::raw::{self, Errno, Result, Signals};
use smallvec::SmallVec;

use crate::sockets::noting;
use crate::transfer::__chk_fail;
use crate::{array, blocking_status, export, next, status};

/// For each of `select`'s sets, the event that it asks for and those that satisfy it.
const SELECTED: [(i16, i16); 3] =
    [(POLLIN, POLLIN | POLLHUP | POLLERR), (POLLOUT, POLLOUT | POLLERR), (POLLPRI, POLLPRI)];

type Limit = Option<Duration>;

fn milliseconds(limit: c_int) -> Limit {
    u64::try_from(limit).ok().map(Duration::from_millis)
}

/// # Safety
/// `limit` is null or valid.
pub(crate) unsafe fn duration(limit: *const timespec) -> Result<Limit> {
    // SAFETY: the caller's promise.
    match unsafe { limit.as_ref() } {
        None => Ok(None),
        Some(&timespec { tv_sec: seconds @ 0.., tv_nsec: part @ 0..1_000_000_000 }) => {
            Ok(Some(Duration::new(seconds as u64, part as u32)))
        }
        Some(_) => Err(Errno::INVAL),
    }
}

/// # Safety
/// `mask` is null or valid.
unsafe fn signals(mask: *const sigset_t) -> Option<Signals> {
    // SAFETY: the kernel's set is the first word of the C library's.
    unsafe { mask.cast::<u64>().as_ref() }.map(|&word| Signals(word))
}

#[inline]
fn poll_streams(fds: &mut [pollfd], limit: Limit, mask: Option<Signals>) -> Option<Result<usize>> {
    fds.iter().any(|entry| raw::is_involved(entry.fd)).then(|| raw::poll(fds, limit, mask))
}

/// # Safety
/// Each set is null or has `count` bits, or as many as the kernel would look at.
unsafe fn select_streams(
    count: c_int,
    sets: [*mut fd_set; 3],
    limit: Limit,
    mask: Option<Signals>,
) -> Option<Result<usize>> {
    let count = raw::selected_count(count.try_into().ok()?);
    let word = |set: *mut fd_set, fd: usize| set.cast::<u64>().wrapping_add(fd / 64);
    // SAFETY: the caller's promise. The sets may be the same, so no reference is made.
    let has =
        |set: *mut fd_set, fd| !set.is_null() && unsafe { *word(set, fd) } >> (fd % 64) & 1 != 0;
    if !(0..count).any(|fd| raw::is_involved(fd as c_int) && sets.iter().any(|&it| has(it, fd))) {
        return None;
    }
    let entry = |fd| {
        let asked = sets.iter().zip(SELECTED).filter(|(set, _)| has(**set, fd));
        let events = asked.fold(0, |events, (_, (event, _))| events | event);
        (events != 0).then_some(pollfd { fd: fd as c_int, events, revents: 0 })
    };
    let mut fds: SmallVec<[_; 16]> = (0..count).filter_map(entry).collect();
    let counts = |it: &pollfd, (asked, given)| it.events & asked != 0 && it.revents & given != 0;
    let start = Instant::now();
    let ready = loop {
        let left = limit.map(|limit| limit.saturating_sub(start.elapsed()));
        let polled = match raw::poll(&mut fds, left, mask) {
            Ok(_) if fds.iter().any(|it| it.revents & POLLNVAL != 0) => {
                return Some(Err(Errno::BADF));
            }
            Ok(polled) => polled,
            error => return Some(error),
        };
        let ready = fds.iter().flat_map(|it| SELECTED.map(|set| counts(it, set))).filter(|&it| it);
        match ready.count() {
            // `poll` reports a hang-up that these sets do not ask for.
            0 if polled > 0 => fds.retain(|entry| entry.revents == 0),
            ready => break ready,
        }
    };
    for (set, events) in sets.into_iter().zip(SELECTED).filter(|(set, _)| !set.is_null()) {
        // SAFETY: the caller's promise.
        unsafe {
            word(set, 0).write_bytes(0, count.div_ceil(64));
            for entry in fds.iter().filter(|entry| counts(entry, events)) {
                *word(set, entry.fd as usize) |= 1 << (entry.fd % 64);
            }
        }
    }
    Some(Ok(ready))
}

/// Waits on an epoll set. `kernel` does so if the set holds no streams.
///
/// # Safety
/// `events` is null or has room for `most`.
#[inline]
unsafe fn wait_on_set(
    (set, events, most): (c_int, *mut epoll_event, c_int),
    limit: Limit,
    mask: Option<Signals>,
    kernel: impl FnOnce() -> c_int,
) -> c_int {
    if most <= 0 || events.is_null() {
        return kernel();
    }
    // SAFETY: the caller's promise. The kernel returns no more than `most`.
    let first = |count: c_int| unsafe { array(events, count as usize) }.unwrap_or_default();
    let wait = |limit, only_with_streams| {
        blocking_status(|| raw::epoll_wait(set, first(most), limit, mask, only_with_streams))
    };
    wait(limit, true).unwrap_or_else(|| {
        let start = limit.filter(|limit| !limit.is_zero()).map(|_| Instant::now());
        let left = |limit: Duration| limit.saturating_sub(start.map_or(limit, |at| at.elapsed()));
        match kernel() {
            nothing @ ..=0 => nothing,
            count => match raw::epoll_without_marks(first(count)) {
                0 => wait(limit.map(left), false).unwrap_or(0),
                kept => kept as c_int,
            },
        }
    })
}

export! {
    fn poll(fds: *mut pollfd, count: nfds_t, limit: c_int) -> c_int {
        blocking_status(|| poll_streams(array(fds, count as usize).ok()?, milliseconds(limit), None))
            .unwrap_or_else(|| next::poll(fds, count, limit))
    }

    fn ppoll(fds: *mut pollfd, count: nfds_t, limit: *const timespec, mask: *const sigset_t) -> c_int {
        blocking_status(|| poll_streams(array(fds, count as usize).ok()?, duration(limit).ok()?, signals(mask)))
            .unwrap_or_else(|| next::ppoll(fds, count, limit, mask))
    }

    fn __poll_chk(fds: *mut pollfd, count: nfds_t, limit: c_int, room: usize) -> c_int {
        if count as usize > room / size_of::<pollfd>() { __chk_fail() } else { poll(fds, count, limit) }
    }

    fn __ppoll_chk(fds: *mut pollfd, count: nfds_t, limit: *const timespec, mask: *const sigset_t, room: usize) -> c_int {
        if count as usize > room / size_of::<pollfd>() { __chk_fail() } else { ppoll(fds, count, limit, mask) }
    }

    fn select(count: c_int, read: *mut fd_set, write: *mut fd_set, except: *mut fd_set, limit: *mut timeval) -> c_int {
        blocking_status(|| {
            let Some(time) = limit.as_mut() else {
                return select_streams(count, [read, write, except], None, None);
            };
            let (seconds, part) = (time.tv_sec.try_into().ok()?, time.tv_usec.try_into().ok()?);
            let whole = Duration::from_secs(seconds).saturating_add(Duration::from_micros(part));
            let start = Instant::now();
            let result = select_streams(count, [read, write, except], Some(whole), None)?;
            let left = whole.saturating_sub(start.elapsed());
            *time = timeval { tv_sec: left.as_secs() as i64, tv_usec: left.subsec_micros().into() };
            Some(result)
        })
        .unwrap_or_else(|| next::select(count, read, write, except, limit))
    }

    fn pselect(count: c_int, read: *mut fd_set, write: *mut fd_set, except: *mut fd_set, limit: *const timespec, mask: *const sigset_t) -> c_int {
        blocking_status(|| select_streams(count, [read, write, except], duration(limit).ok()?, signals(mask)))
            .unwrap_or_else(|| next::pselect(count, read, write, except, limit, mask))
    }

    fn epoll_create(size: c_int) -> c_int {
        noting(next::epoll_create(size), raw::epoll_created)
    }

    fn epoll_create1(flags: c_int) -> c_int {
        noting(next::epoll_create1(flags), raw::epoll_created)
    }

    fn epoll_ctl(set: c_int, action: c_int, fd: c_int, event: *mut epoll_event) -> c_int {
        status(|| {
            let is_removal = action == libc::EPOLL_CTL_DEL;
            let event = if is_removal { epoll_event { events: 0, u64: 0 } } else { *event.as_ref()? };
            Some(raw::epoll_control(set, action, fd, event)?.map(|()| 0))
        })
        .unwrap_or_else(|| next::epoll_ctl(set, action, fd, event))
    }

    fn epoll_wait(set: c_int, events: *mut epoll_event, most: c_int, limit: c_int) -> c_int {
        let kernel = || next::epoll_wait(set, events, most, limit);
        wait_on_set((set, events, most), milliseconds(limit), None, kernel)
    }

    fn epoll_pwait(set: c_int, events: *mut epoll_event, most: c_int, limit: c_int, mask: *const sigset_t) -> c_int {
        let kernel = || next::epoll_pwait(set, events, most, limit, mask);
        wait_on_set((set, events, most), milliseconds(limit), signals(mask), kernel)
    }

    fn epoll_pwait2(set: c_int, events: *mut epoll_event, most: c_int, limit: *const timespec, mask: *const sigset_t) -> c_int {
        let kernel = || next::epoll_pwait2(set, events, most, limit, mask);
        duration(limit).map_or_else(|_| kernel(), |limit| wait_on_set((set, events, most), limit, signals(mask), kernel))
    }
}
