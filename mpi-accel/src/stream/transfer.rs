//! `send` and `recv` with their flags: attempts that never block, repeated for as long as TCP would wait.

use std::io::{IoSlice, IoSliceMut};
use std::os::fd::RawFd;
use std::time::Duration;

use libc::{MSG_DONTWAIT, MSG_NOSIGNAL, MSG_PEEK, MSG_TRUNC, MSG_WAITALL, c_int};
use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::net::sockopt::{self, Timeout};

use super::Stream;
use crate::sys::{self, Fd, Result, Signals};
use crate::wait::{self, Sleep, Wait};
use crate::{Events, pace};

/// The most that is staged in private memory at once.
const STAGING_BYTES: usize = 64 << 10;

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

    fn lie_down(&mut self, sleep: &mut Sleep) {
        let events;
        (events, self.is_sleeper) = self.stream.lie_down(self.wanted, sleep);
        sleep.watch(self.stream.socket(), events);
        if self.wanted.is_empty() {
            sleep.only_nap();
        }
    }

    fn rise(&mut self, sleep: &Sleep) {
        self.stream.rise(self.is_sleeper, sleep.news(0));
    }
}

impl Stream {
    /// How long a call may wait: `Some` zero if it may not.
    fn patience(&self, flags: c_int, direction: Timeout) -> Option<Duration> {
        let is_nonblocking = |end: &mut super::End, socket| {
            end.known_nonblocking = end.known_nonblocking
                || rustix::fs::fcntl_getfl(socket).is_ok_and(|it| it.contains(OFlags::NONBLOCK));
            end.known_nonblocking
        };
        if flags & MSG_DONTWAIT != 0 || self.locked(is_nonblocking) != Ok(false) {
            return Some(Duration::ZERO);
        }
        sockopt::socket_timeout(self.socket(), direction).ok().flatten()
    }

    /// Repeats `attempt`, which has just failed with `EAGAIN`, if the call is one that blocks.
    fn persist(
        &self,
        (flags, direction, wanted): (c_int, Timeout, Events),
        has_begun: bool,
        attempt: impl FnMut() -> Result<usize>,
    ) -> Result<usize> {
        let limit = self.patience(flags, direction);
        if limit == Some(Duration::ZERO) {
            if !has_begun {
                pace::note_idle();
            }
            return Err(Errno::AGAIN);
        }
        let mut blocked = Blocked { stream: self, wanted, attempt, is_sleeper: false };
        loop {
            match wait::until(&mut blocked, limit, None) {
                Some(Err(Errno::INTR))
                    if limit.is_none() && !has_begun && Signals::handlers_restart() => {}
                result => return result.unwrap_or(Err(Errno::AGAIN)),
            }
        }
    }

    /// As `sendmsg(2)`.
    pub fn send(&self, parts: &[IoSlice], flags: c_int) -> Result<usize> {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        let attempt = |done| {
            self.with(|end, socket| {
                // The next call gets an error that comes up half-way.
                if done > 0 && end.link().is_some_and(|link| link.has_ended_for_sending()) {
                    return Err(Errno::PIPE);
                }
                end.send(socket, parts, done)
            })?
        };
        let mut done = 0;
        loop {
            let mut result = attempt(done);
            if result == Err(Errno::AGAIN) {
                let call = (flags, Timeout::Send, Events::WRITABLE);
                result = self.persist(call, done > 0, || attempt(done));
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
        let length: usize = parts.iter().map(|part| part.len()).sum();
        let (peek, wants_all) = (flags & MSG_PEEK != 0, flags & MSG_WAITALL != 0);
        if length == 0 {
            // This waits for a byte like any other read.
            return self.receive(&mut [IoSliceMut::new(&mut [0])], flags | MSG_PEEK).map(|_| 0);
        }
        let mut attempt = |done| {
            self.with(|end, socket| {
                let had_ended = done > 0 && end.has_ended_for_reading(socket);
                if had_ended && end.link().is_some_and(|link| link.available(socket) == 0) {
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
                result = self.persist((flags, Timeout::Recv, wanted), done > 0, || attempt(done));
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
        let mut done = 0;
        loop {
            let piece = (length - done).min(staging.len());
            let hurry = if done > 0 && flags & MSG_WAITALL == 0 { MSG_DONTWAIT } else { 0 };
            match self.receive(&mut [IoSliceMut::new(&mut staging[..piece])], flags | hurry) {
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
