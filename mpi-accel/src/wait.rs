//! How every call waits: it polls the shared memory briefly, and then sleeps on the real sockets.
//!
//! Invariants:
//! - A sleeper first asks to be woken and then checks once more, so no wake-up is missed.
//! - No sleep is longer than [`SLICE`], so corrupt shared memory cannot make a call sleep for ever.
//! - Signals are blocked between sleeps, so a signal that interrupts the call is never missed
//!   either.

use std::time::{Duration, Instant};

use libc::pollfd;
use offlane_channel::Waiter;
use rustix::io::Errno;
use smallvec::SmallVec;

use crate::interrupt::{self, Signals, cancel};
use crate::sys::{self, Fd, Result};
use crate::{Events, pace};

const SLICE: Duration = Duration::from_millis(100);

/// The bounds of a short sleep, which otherwise lasts an eighth of the time that the call has
/// waited so far.
const SHORT_SLEEP: [Duration; 2] = [Duration::from_micros(50), Duration::from_millis(10)];

thread_local! {
    static WAITER: Waiter = Waiter::default();
}

/// What a call waits for.
pub(crate) trait Wait {
    /// The call's result, if it has one now.
    fn attempt(&mut self) -> Option<Result<usize>>;

    /// `None` if no stream of the call has moved, so that there is no memory to poll.
    fn peer_shares_cpu(&self) -> Option<bool>;

    fn prepare_to_sleep(&mut self, sleep: &mut Sleep);

    /// Follows each [`prepare_to_sleep`](Self::prepare_to_sleep), whether or not there was a sleep.
    fn finish_sleep(&mut self, sleep: &Sleep);
}

/// What one sleep watches.
#[derive(Default)]
pub(crate) struct Sleep {
    fds: SmallVec<[pollfd; 16]>,
    is_short: bool,
}

impl Sleep {
    /// Adds an entry, which with `None` only keeps the numbering.
    pub(crate) fn watch(&mut self, fd: Fd, events: Option<Events>) {
        self.fds.push(events.map_or(Events::empty().on(Fd(-1)), |events| events.on(fd)));
    }

    /// Keeps the sleep short, since a wake-up might not be seen.
    pub(crate) fn keep_short(&mut self) {
        self.is_short = true;
    }

    /// What the kernel said of the entry that was added as number `index`.
    pub(crate) fn socket_events(&self, index: usize) -> Events {
        Events::of_poll(self.fds[index].revents)
    }
}

/// Whether a call with these arguments looks only once, and so needs no system call.
#[inline]
pub(crate) fn is_single_poll(limit: Option<Duration>, mask: Option<Signals>) -> bool {
    limit == Some(Duration::ZERO) && mask.is_none()
}

/// Waits for at most `limit`, with `mask` as the thread's signal mask if there is one.
#[inline]
pub(crate) fn until(
    wait: &mut impl Wait,
    limit: Option<Duration>,
    mask: Option<Signals>,
) -> Option<Result<usize>> {
    let result = wait.attempt();
    if result.is_some() {
        return result;
    }
    if is_single_poll(limit, mask) {
        pace::note_idle();
        return None;
    }
    linger(wait, limit, mask)
}

fn linger(
    wait: &mut dyn Wait,
    limit: Option<Duration>,
    mask: Option<Signals>,
) -> Option<Result<usize>> {
    let start = Instant::now();
    if interrupt::pending().is_none()
        && let Some(shares_cpu) = wait.peer_shares_cpu().filter(|_| limit != Some(Duration::ZERO))
        && let Some(result) = WAITER.with(|it| it.poll_briefly(shares_cpu, &mut || wait.attempt()))
    {
        return Some(result);
    }
    cancel::defer_until_end_of_call();
    let own_mask = Signals::ALL.block();
    let result = loop {
        let left = limit.map_or(SLICE, |limit| limit.saturating_sub(start.elapsed()));
        let mut sleep = Sleep::default();
        wait.prepare_to_sleep(&mut sleep);
        let short_sleep = (start.elapsed() / 8).clamp(SHORT_SLEEP[0], SHORT_SLEEP[1]);
        let time = left.min(if sleep.is_short { short_sleep } else { SLICE });
        let result = wait
            .attempt()
            .or_else(|| interrupt::pending().map(Err))
            .or_else(|| sys::poll(&mut sleep.fds, time, mask.unwrap_or(own_mask)).err().map(Err));
        wait.finish_sleep(&sleep);
        let result = result.or_else(|| wait.attempt());
        if result.is_some() || left.is_zero() {
            break result;
        }
    };
    if let (Some(Err(Errno::INTR)), Some(mask)) = (result, mask) {
        interrupt::deliver_under(mask);
    }
    own_mask.block();
    result
}
