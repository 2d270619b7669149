//! Waiting that has low latency when the peer answers quickly, and uses little CPU when it does
//! not.
//!
//! A wait polls for a short while and then sleeps. Between polls it spins if the peer is on another
//! CPU, and yields if the peer needs this CPU. Either can be a loss: spinning when the peer is slow
//! or not running, and yielding when another busy process takes the time slice. So each has a
//! record of its failures, and is skipped in more and more waits while it keeps failing. These
//! records affect only speed, never correctness.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::{Doorbell, Wakeup};

/// How long a wait polls. It must exceed the time that waking a peer takes, or two sides that both
/// sleep would never return to polling.
const POLL_TIME: Duration = Duration::from_micros(50);

/// Reading the clock costs as much as a poll.
const SPINS_PER_CLOCK_READING: u32 = 32;

/// The record of one way of polling, which decides how many waits skip it after a failure.
struct Penalty {
    /// Each failure multiplies the number of waits to skip by two to this power.
    step: u32,
    /// The most waits to skip, as a power of two.
    ceiling: u32,
    /// Successes in a row that clear the record.
    reset: u32,
}

/// A failed spin wastes only [`POLL_TIME`].
const SPIN: Penalty = Penalty { step: 1, ceiling: 6, reset: 1 };

/// A failed yield can waste a time slice: thousands of round trips.
const YIELD: Penalty = Penalty { step: 3, ceiling: 15, reset: 256 };

#[derive(Debug, Default)]
struct Record {
    level: AtomicU32,
    waits_to_skip: AtomicU32,
    successes: AtomicU32,
}

impl Record {
    #[inline]
    fn may_try(&self) -> bool {
        let waits = self.waits_to_skip.load(Relaxed);
        if waits > 0 {
            self.waits_to_skip.store(waits - 1, Relaxed);
        }
        waits == 0
    }

    #[inline]
    fn note(&self, success: bool, penalty: &Penalty) {
        let level = self.level.load(Relaxed);
        if !success {
            self.waits_to_skip.store((1 << level) - 1, Relaxed);
            self.level.store((level + penalty.step).min(penalty.ceiling), Relaxed);
            self.successes.store(0, Relaxed);
        } else if level > 0 && self.successes.fetch_add(1, Relaxed) + 1 >= penalty.reset {
            self.level.store(0, Relaxed);
        }
    }
}

/// Waits for one peer, and learns how best to. It lives in private memory; threads may share it.
#[derive(Debug, Default)]
pub struct Waiter {
    spins: Record,
    yields: Record,
}

impl Waiter {
    /// Waits until `poll` has a result, or returns `None` once `limit` has passed.
    ///
    /// Whoever changes what `poll` reads must then ring `bell`.
    #[inline(always)]
    pub fn wait<T>(
        &self,
        bell: &Doorbell,
        wakeup: &impl Wakeup,
        limit: Option<Duration>,
        mut poll: impl FnMut() -> Option<T>,
    ) -> Option<T> {
        let ready = poll();
        if ready.is_some() || limit == Some(Duration::ZERO) {
            return ready;
        }
        // Under loom, polling would only repeat the check above, and there is no clock to end it.
        let polled =
            if cfg!(loom) { None } else { self.poll_briefly(bell.ringer_shares_cpu(), &mut poll) };
        polled.or_else(|| sleep_until(bell, wakeup, limit, &mut poll))
    }

    /// The part of a wait before it sleeps. `shares_cpu` says whether the peer needs this CPU.
    #[inline(always)]
    pub fn poll_briefly<T>(
        &self,
        shares_cpu: bool,
        poll: &mut impl FnMut() -> Option<T>,
    ) -> Option<T> {
        if !shares_cpu && self.spins.may_try() {
            let mut start = None;
            for spins in 1_u32.. {
                std::hint::spin_loop();
                if let Some(result) = poll() {
                    self.spins.note(true, &SPIN);
                    return Some(result);
                }
                if spins.is_multiple_of(SPINS_PER_CLOCK_READING)
                    && start.get_or_insert_with(Instant::now).elapsed() > POLL_TIME
                {
                    break;
                }
            }
            self.spins.note(false, &SPIN);
        }
        if shares_cpu { self.yield_until(poll) } else { None }
    }

    #[cold]
    fn yield_until<T>(&self, poll: &mut dyn FnMut() -> Option<T>) -> Option<T> {
        if !self.yields.may_try() {
            return None;
        }
        let start = Instant::now();
        loop {
            std::thread::yield_now();
            let (result, in_time) = (poll(), start.elapsed() <= POLL_TIME);
            if result.is_some() || !in_time {
                self.yields.note(in_time, &YIELD);
                return result;
            }
        }
    }
}

#[cold]
fn sleep_until<T>(
    bell: &Doorbell,
    wakeup: &impl Wakeup,
    limit: Option<Duration>,
    poll: &mut dyn FnMut() -> Option<T>,
) -> Option<T> {
    let deadline = limit.and_then(|limit| Instant::now().checked_add(limit));
    let mut remaining = limit;
    while remaining != Some(Duration::ZERO) {
        // The second poll spares the ringer a system call for a sleeper that has already left.
        let result = bell.sleep_unless(wakeup, remaining, &mut *poll).or_else(&mut *poll);
        if result.is_some() {
            return result;
        }
        remaining = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
    }
    None
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::Futex;

    fn skipped_waits(record: &Record) -> usize {
        std::iter::from_fn(|| (!record.may_try()).then_some(())).count()
    }

    #[test]
    fn repeated_failure_sits_out_longer_up_to_a_ceiling_and_success_pardons() {
        let record = Record::default();
        let fail = || {
            record.note(false, &SPIN);
            skipped_waits(&record)
        };
        assert_eq!([(); 8].map(|()| fail()), [0, 1, 3, 7, 15, 31, 63, 63]);
        record.note(true, &SPIN);
        assert_eq!(fail(), 0);
    }

    #[test]
    fn one_lucky_yield_does_not_clear_the_record() {
        let record = Record::default();
        for success in [false, true, false] {
            record.note(success, &YIELD);
        }
        assert_eq!(skipped_waits(&record), 7);
    }

    #[test]
    fn a_wait_that_nobody_ends_lasts_its_limit() {
        let (limit, start) = (Duration::from_millis(20), Instant::now());
        let result =
            Waiter::default().wait(&Doorbell::default(), &Futex, Some(limit), || None::<()>);
        assert!(result.is_none() && start.elapsed() >= limit);
    }
}
