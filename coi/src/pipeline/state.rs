//! The host's view of a pipeline's progress, shared by everything that refers to its calls.
//!
//! The device's count of finished calls is accepted only if it has not gone backwards and does not
//! exceed the number of queued calls. Any other value means that the device is corrupt, and it is
//! killed.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use offlane_channel::{Futex, Waiter};
use parking_lot::Mutex;

use super::activity::Marks;
use super::notifier::Notifier;
use super::staging::Returns;
use crate::crash::Cause;
use crate::memory::Region;
use crate::process::Link;
use crate::wire::pipeline::{AUDIT_PERIOD, CLOSED, Header, idle_after};
use crate::{DeviceAddress, Error, Result};

const POLLS_PER_AUDIT: u64 = 1024;

pub(crate) struct PipelineState {
    pub(crate) link: Arc<Link>,
    pub(super) region: Arc<Region>,
    pub(super) returns: Mutex<Returns>,
    pub(super) notifier: Notifier,
    pub(super) marks: Marks,
    waiter: Waiter,
    /// Calls that are in the ring. One more may be on its way there.
    pushed: AtomicU64,
    /// Calls that are known to have finished.
    confirmed: AtomicU64,
    polls: AtomicU64,
    closed: AtomicBool,
}

/// Why a wait for a call is over.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Progress {
    Finished,
    Dead,
    Corrupt,
}

impl PipelineState {
    pub(super) fn new(link: &Arc<Link>, region: Region) -> Self {
        Self {
            link: link.clone(),
            region: Arc::new(region),
            returns: Mutex::default(),
            notifier: Notifier::default(),
            marks: Marks::default(),
            waiter: Waiter::default(),
            pushed: AtomicU64::new(0),
            confirmed: AtomicU64::new(0),
            polls: AtomicU64::new(0),
            closed: AtomicBool::new(false),
        }
    }

    #[inline]
    pub(super) fn header(&self) -> &Header {
        self.region.memory.get(0)
    }

    /// The address of the pipeline's shared memory in the device, which also identifies the
    /// pipeline.
    #[inline]
    pub(crate) fn address(&self) -> DeviceAddress {
        self.region.address
    }

    #[inline]
    pub(crate) fn pushed(&self) -> u64 {
        self.pushed.load(Ordering::Acquire)
    }

    /// Tells the device about call number `call`, which is now in the ring.
    #[inline]
    pub(super) fn announce(&self, call: u64) {
        self.pushed.store(call, Ordering::Release);
        self.header().work.ring(&Futex);
    }

    /// The device's count of finished calls, if it is plausible.
    #[inline(always)]
    fn finished(&self) -> Option<u64> {
        let confirmed = self.confirmed.load(Ordering::Acquire);
        let finished = self.header().finished.load();
        if finished != confirmed {
            if finished < confirmed || finished > self.pushed() + 1 {
                return None;
            }
            // A race may store an older count here, which only costs another read of the device's
            // count.
            self.confirmed.store(finished, Ordering::Release);
        }
        Some(finished)
    }

    #[inline(always)]
    pub(super) fn progress(&self, call: u64) -> Option<Progress> {
        if self.confirmed.load(Ordering::Acquire) >= call {
            return Some(Progress::Finished);
        }
        // Check for death first, so that a call that finished just before the death counts as
        // finished.
        let dead = self.link.death().is_some();
        match self.finished() {
            Some(finished) if finished >= call => Some(Progress::Finished),
            _ if dead => Some(Progress::Dead),
            Some(_) => None,
            None => Some(Progress::Corrupt),
        }
    }

    #[inline]
    pub(crate) fn has_finished(&self, call: u64) -> bool {
        self.progress(call) == Some(Progress::Finished)
    }

    /// Waits for call number `call`, for as long as it takes.
    #[inline]
    pub(super) fn finish(&self, call: u64) -> Result<()> {
        self.marks.awaited.store(call, Ordering::Relaxed);
        if self.finishes_soon(call) {
            return Ok(());
        }
        self.wait(call, None).unwrap_or_else(|| Err(self.failure(call)))
    }

    /// The usual wait, kept free of everything that could slow its loop down.
    fn finishes_soon(&self, call: u64) -> bool {
        let doorbell = &self.header().progress;
        self.link.origin.is_here()
            && self.waiter.wait(
                doorbell,
                &Futex,
                Some(AUDIT_PERIOD),
                #[inline(always)]
                || self.progress(call),
            ) == Some(Progress::Finished)
    }

    /// Whether call number `call` ends within the few microseconds for which a wait would poll.
    pub(super) fn ends_without_sleeping(&self, call: u64) -> bool {
        let shares_cpu = self.header().progress.ringer_shares_cpu();
        let mut poll = || self.progress(call);
        poll().or_else(|| self.waiter.poll_briefly(shares_cpu, &mut poll)).is_some()
    }

    /// Waits for call number `call`, or returns `None` after `limit`. Unless that is zero, the call
    /// then counts as given up.
    pub(crate) fn wait(&self, call: u64, limit: Option<Duration>) -> Option<Result<()>> {
        if !self.link.origin.is_here() {
            return Some(Err(Error::Forked));
        }
        let is_poll = limit == Some(Duration::ZERO);
        if !is_poll {
            self.marks.awaited.store(call, Ordering::Relaxed);
        }
        let progress = match limit {
            Some(_) => self.block(limit, || self.progress(call)),
            None => Some(self.block_without_limit(call)),
        };
        match progress {
            Some(Progress::Finished) => Some(Ok(())),
            Some(_) => {
                let failure = self.failure(call);
                self.link.note_failure();
                Some(Err(failure))
            }
            None if is_poll => None,
            None => {
                self.give_up(call);
                None
            }
        }
    }

    /// Waits for call number `call` without a limit, and lets the layers above look for a deadlock.
    fn block_without_limit(&self, call: u64) -> Progress {
        loop {
            if let Some(progress) = self.block(Some(2 * AUDIT_PERIOD), || self.progress(call)) {
                return progress;
            }
            let thread = self.header().host_status.thread.load(Ordering::Relaxed);
            crate::long_wait::report(thread, &|| self.progress(call).is_none());
        }
    }

    /// The error for a call that will never finish. Kills the process if it is still alive.
    #[cold]
    pub(super) fn failure(&self, call: u64) -> Error {
        self.link.kill(Cause::Corruption).error(Some((self.address(), call)))
    }

    /// Waits until `poll` has a result, which the device's progress or death must bring about.
    pub(super) fn block<T>(
        &self,
        limit: Option<Duration>,
        mut poll: impl FnMut() -> Option<T>,
    ) -> Option<T> {
        let first = limit.map_or(AUDIT_PERIOD, |limit| limit.min(AUDIT_PERIOD));
        let result = self.waiter.wait(&self.header().progress, &Futex, Some(first), &mut poll);
        // Callers that only poll also need the check for a lost wake-up, but not a system call each
        // time.
        if result.is_some()
            || (first.is_zero()
                && !self
                    .polls
                    .fetch_add(1, Ordering::Relaxed)
                    .wrapping_add(1)
                    .is_multiple_of(POLLS_PER_AUDIT))
        {
            return result;
        }
        self.block_and_audit(limit.map(|limit| limit - first), &mut poll)
    }

    /// A stray write in the device can erase a call or a wake-up. So while waiting, this regularly
    /// wakes the device and tells it how many calls it should have seen.
    #[cold]
    fn block_and_audit<T>(
        &self,
        limit: Option<Duration>,
        poll: &mut dyn FnMut() -> Option<T>,
    ) -> Option<T> {
        let deadline = limit.and_then(|limit| Instant::now().checked_add(limit));
        let header = self.header();
        loop {
            header.host_status.pushed.store(self.pushed());
            header.work.ring_regardless(&Futex);
            let left = deadline.map_or(AUDIT_PERIOD, |deadline| {
                deadline.saturating_duration_since(Instant::now())
            });
            if left.is_zero() {
                return poll();
            }
            let result = Waiter::default().wait(
                &header.progress,
                &Futex,
                Some(left.min(AUDIT_PERIOD)),
                &mut *poll,
            );
            if result.is_some() {
                return result;
            }
        }
    }

    /// Lets the device thread end once it has finished its calls.
    pub(super) fn close(&self) {
        self.closed.store(true, Ordering::Release);
        self.header().host_status.closed.store(CLOSED);
        self.header().work.ring_regardless(&Futex);
        self.notifier.wake();
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Acquire)
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.has_finished(self.pushed())
    }

    /// After the death: wakes those who wait, and frees what was kept for the calls.
    pub(crate) fn abandon(&self) {
        self.header().progress.ring_regardless(&Futex);
        self.notifier.wake();
        self.returns.lock().release_all(self);
    }

    /// The call and the function that the device is in, or was in when it died.
    pub(crate) fn running(&self) -> Option<(u64, u32)> {
        let function = self.header().running.load(Ordering::Relaxed).checked_sub(1)?;
        Some((self.finished()? + 1, function.try_into().ok()?))
    }

    /// After the death: whether the function of call number `call` may have been entered.
    pub(super) fn may_have_begun(&self, call: u64) -> bool {
        let running = self.header().running.load(Ordering::Relaxed);
        self.link.death().is_none_or(|death| death.cause == Cause::Corruption)
            || !(idle_after(0)..idle_after(call)).contains(&running)
    }

    /// The calls that the host has not seen finish.
    pub(crate) fn unconfirmed(&self) -> RangeInclusive<u64> {
        self.confirmed.load(Ordering::Acquire) + 1..=self.pushed()
    }
}
