//! `send` and `recv` with their flags. Each is an attempt that never blocks, repeated for as long
//! as TCP would wait.

use std::io::{IoSlice, IoSliceMut};
use std::os::fd::RawFd;
use std::time::{Duration, Instant};

use libc::{MSG_DONTWAIT, MSG_NOSIGNAL, MSG_PEEK, MSG_TRUNC, MSG_WAITALL, c_int};
use rustix::io::Errno;
use rustix::net::sockopt::{self, Timeout};

use super::{Grace, Stream};
use crate::interrupt::{self, handlers};
use crate::sys::{self, Fd, Result};
use crate::wait::{self, Sleep, Wait};
use crate::{Events, pace};

/// The most that is staged in private memory at once.
const STAGING_BYTES: usize = 64 << 10;

/// The most that a write which may not block waits, in all. It is longer than [`Grace::Brief`].
const BRIEF_WAIT: Duration = Duration::from_millis(4);

/// How long a call may wait, by its socket's mode and timeout.
#[derive(Clone, Copy, PartialEq, Eq)]
enum WaitLimit {
    None,
    Until(Instant),
    Endless,
}

/// The limits of a write, from the first time that it found no room.
struct FullWrite {
    patience: WaitLimit,
    brief_deadline: Option<Instant>,
}

/// A call that is waiting to get further.
struct Blocked<'a, F> {
    stream: &'a Stream,
    wanted: Events,
    attempt: F,
    is_sleeper: bool,
}

impl<F: FnMut() -> Result<usize>> Wait for Blocked<'_, F> {
    fn attempt(&mut self) -> Option<Result<usize>> {
        Some((self.attempt)()).filter(|result| *result != Err(Errno::AGAIN))
    }

    fn peer_shares_cpu(&self) -> Option<bool> {
        self.stream.peer_shares_cpu(self.wanted)
    }

    fn prepare_to_sleep(&mut self, sleep: &mut Sleep) {
        let events;
        (events, self.is_sleeper) = self.stream.prepare_to_sleep(self.wanted, sleep);
        sleep.watch(self.stream.socket(), events);
        if self.wanted.is_empty() {
            sleep.keep_short();
        }
    }

    fn finish_sleep(&mut self, sleep: &Sleep) {
        self.stream.finish_sleep(self.is_sleeper, sleep.socket_events(0));
    }
}

impl Stream {
    fn patience(&self, flags: c_int, direction: Timeout) -> WaitLimit {
        let is_nonblocking = |end: &mut super::End, socket: Fd| {
            end.known_nonblocking = end.known_nonblocking || socket.is_nonblocking();
            end.known_nonblocking
        };
        if flags & MSG_DONTWAIT != 0 || self.locked(is_nonblocking) != Ok(false) {
            return WaitLimit::None;
        }
        let limit = sockopt::socket_timeout(self.socket(), direction).ok().flatten();
        limit
            .and_then(|limit| Instant::now().checked_add(limit))
            .map_or(WaitLimit::Endless, WaitLimit::Until)
    }

    /// Repeats `attempt`, which has just failed with `EAGAIN`, if the call is one that blocks.
    fn persist(
        &self,
        (patience, wanted): (WaitLimit, Events),
        has_begun: bool,
        attempt: impl FnMut() -> Result<usize>,
    ) -> Result<usize> {
        let limit = match patience {
            WaitLimit::None => {
                if !has_begun {
                    pace::note_idle();
                }
                return Err(Errno::AGAIN);
            }
            WaitLimit::Until(deadline) => Some(deadline.saturating_duration_since(Instant::now())),
            WaitLimit::Endless => None,
        };
        let mut blocked = Blocked { stream: self, wanted, attempt, is_sleeper: false };
        loop {
            match wait::until(&mut blocked, limit, None) {
                Some(Err(Errno::INTR)) if limit.is_none() && !has_begun => {
                    match interrupt::deferred_handler_restarts() {
                        Some(true) => return Err(Errno::RESTART),
                        None if handlers::unwrapped_handlers_restart() => {}
                        _ => return Err(Errno::INTR),
                    }
                }
                result => return result.unwrap_or(Err(Errno::AGAIN)),
            }
        }
    }

    /// TCP can buffer far more than a ring. So even a non-blocking write waits briefly, until the
    /// reader has made room, or has stalled so that the write can overflow.
    #[cold]
    fn await_room_briefly(
        &self,
        deadline: Instant,
        mut attempt: impl FnMut() -> Result<usize>,
    ) -> Result<usize> {
        loop {
            let is_late = Instant::now() > deadline;
            let may_wait =
                self.locked(|end, _| end.link().is_some_and(|it| it.is_within(Grace::Brief)));
            match attempt() {
                Err(Errno::AGAIN) if may_wait == Ok(true) && !is_late => std::thread::yield_now(),
                result => return result,
            }
        }
    }

    #[inline(always)]
    fn attempt_send(&self, parts: &[IoSlice], done: usize, grace: Grace) -> Result<usize> {
        self.with(
            #[inline(always)]
            |end, socket| {
                // The next call gets an error that comes up half-way.
                if done > 0 && end.link().is_some_and(|link| link.has_ended_for_sending()) {
                    return Err(Errno::PIPE);
                }
                end.send(socket, parts, done, grace)
            },
        )?
    }

    /// Continues a write that has just found no room, if it is allowed to wait or to overflow.
    #[inline(never)]
    fn persist_in_sending(
        &self,
        write: &mut FullWrite,
        parts: &[IoSlice],
        done: usize,
    ) -> Result<usize> {
        let attempt = |grace| self.attempt_send(parts, done, grace);
        let grace = match write.patience {
            WaitLimit::None => self.grace(),
            WaitLimit::Until(_) => Grace::Brief,
            WaitLimit::Endless => Grace::Blocking,
        };
        if grace == Grace::Brief {
            let deadline = write.brief_deadline.get_or_insert_with(|| Instant::now() + BRIEF_WAIT);
            match self.await_room_briefly(*deadline, || attempt(grace)) {
                Err(Errno::AGAIN) => {}
                result => return result,
            }
        }
        match self.persist((write.patience, Events::WRITABLE), done > 0, || attempt(grace)) {
            // On TCP the call would not have had to wait yet, so no signal or timeout could have
            // ended it.
            Err(cause @ (Errno::AGAIN | Errno::INTR | Errno::RESTART))
                if write.patience != WaitLimit::None =>
            {
                attempt(Grace::None)
                    .map_err(|error| if error == Errno::AGAIN { cause } else { error })
            }
            result => result,
        }
    }

    /// As `sendmsg(2)`.
    pub fn send(&self, parts: &[IoSlice], flags: c_int) -> Result<usize> {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        let (mut done, mut full) = (0, None);
        loop {
            // The longest grace, until the socket's mode is known.
            let mut result = self.attempt_send(parts, done, Grace::Mpi);
            if result == Err(Errno::AGAIN) {
                let write = full.get_or_insert_with(|| FullWrite {
                    patience: self.patience(flags, Timeout::Send),
                    brief_deadline: None,
                });
                result = self.persist_in_sending(write, parts, done);
            }
            match result {
                Ok(count) if done + count < length => done += count,
                Err(error) if done == 0 => {
                    if error == Errno::PIPE && flags & MSG_NOSIGNAL == 0 {
                        sys::raise_broken_pipe();
                    }
                    return Err(error);
                }
                _ => {
                    pace::note_progress();
                    return Ok(done + result.unwrap_or(0));
                }
            }
        }
    }

    /// As `recvmsg(2)`. With `MSG_TRUNC`, use [`discard`](Self::discard).
    pub fn receive(&self, parts: &mut [IoSliceMut], flags: c_int) -> Result<usize> {
        self.receive_within(&mut None, parts, flags)
    }

    /// `patience` is filled in at the first wait, so that one limit bounds the whole call.
    #[inline(always)]
    fn receive_within(
        &self,
        patience: &mut Option<WaitLimit>,
        parts: &mut [IoSliceMut],
        flags: c_int,
    ) -> Result<usize> {
        let length = sys::length_of(parts);
        let (peek, wants_all) = (flags & MSG_PEEK != 0, flags & MSG_WAITALL != 0);
        if length == 0 {
            // This waits for a byte like any other read.
            return self.receive(&mut [IoSliceMut::new(&mut [0])], flags | MSG_PEEK).map(|_| 0);
        }
        let mut attempt = |done| {
            self.with(|end, socket| {
                let had_ended = done > 0 && end.has_ended_for_reading(socket);
                if had_ended && end.available(socket).unwrap_or_else(|| socket.queued()) == 0 {
                    return Ok(0);
                }
                // A peek starts again from the front.
                let count = end.receive(socket, parts, if peek { 0 } else { done }, peek)?;
                match count.saturating_sub(if peek { done } else { 0 }) {
                    0 if count > 0 && !had_ended => Err(Errno::AGAIN),
                    more => Ok(more),
                }
            })?
        };
        let mut done = 0;
        loop {
            let mut result = attempt(done);
            if result == Err(Errno::AGAIN) {
                // What has been peeked at keeps a socket readable.
                let wanted = Events::READABLE.when(!peek || done == 0);
                let patience = *patience.get_or_insert_with(|| self.patience(flags, Timeout::Recv));
                result = self.persist((patience, wanted), done > 0, || attempt(done));
            }
            match result {
                Ok(count @ 1..) if wants_all && done + count < length => done += count,
                Err(error) if done == 0 => return Err(error),
                _ => {
                    pace::note_progress();
                    return Ok(done + result.unwrap_or(0));
                }
            }
        }
    }

    /// As `recv(2)` with `MSG_TRUNC`, which drops up to `length` bytes.
    pub fn discard(&self, length: usize, flags: c_int) -> Result<usize> {
        let flags = flags & !MSG_TRUNC;
        let peeked = if flags & MSG_PEEK == 0 { 0 } else { self.available()? };
        let mut staging = vec![0; length.min(STAGING_BYTES.max(peeked))];
        let (mut done, mut patience) = (0, None);
        loop {
            let piece = (length - done).min(staging.len());
            if done > 0 && flags & MSG_WAITALL == 0 {
                patience = Some(WaitLimit::None);
            }
            match self.receive_within(
                &mut patience,
                &mut [IoSliceMut::new(&mut staging[..piece])],
                flags,
            ) {
                Err(error) if done == 0 => return Err(error),
                Ok(count) if count == piece && done + count < length && flags & MSG_PEEK == 0 => {
                    done += count;
                }
                result => return Ok(done + result.unwrap_or(0)),
            }
        }
    }

    /// As `sendfile(2)` from `file`, at `offset` or else at its own position.
    pub fn send_file(&self, file: RawFd, offset: Option<&mut i64>, length: usize) -> Result<usize> {
        let start = match &offset {
            Some(offset) => u64::try_from(**offset).map_err(|_| Errno::INVAL)?,
            None => rustix::fs::tell(Fd(file)).map_err(|error| match error {
                Errno::SPIPE => Errno::INVAL,
                error => error,
            })?,
        };
        let (mut staging, mut done) = (vec![0; length.min(STAGING_BYTES)], 0);
        loop {
            let piece = &mut staging[..(length - done).min(STAGING_BYTES)];
            let sent =
                rustix::io::pread(Fd(file), &mut *piece, start + done as u64).and_then(|read| {
                    Ok((
                        read,
                        if read == 0 { 0 } else { self.send(&[IoSlice::new(&piece[..read])], 0)? },
                    ))
                });
            let (read, sent) = if done == 0 { sent? } else { sent.unwrap_or_default() };
            done += sent;
            if sent == 0 || sent < read || done == length {
                break;
            }
        }
        let end = start + done as u64;
        match offset {
            Some(offset) => *offset = end as i64,
            None => _ = rustix::fs::seek(Fd(file), rustix::fs::SeekFrom::Start(end))?,
        }
        Ok(done)
    }
}
