//! A call's way through the pool: first a *ticket* for its place in the queue, and then a *lease*
//! of a member.
//!
//! Dropping either gives back what it holds, so a future can be dropped at any point.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Instant;

use coi::raw::CrashExt;

use super::state::{Phase, Shared, Stage, State, Waiter};
use crate::{Call, Error, Pending, Result};

/// Beyond one for each member, how many devices a call may find dead before it fails.
const SPARE_TRIES: usize = 3;

pub(super) struct Ticket<'p> {
    shared: &'p Shared,
    /// Given at the first poll, and kept through retries.
    number: Option<u64>,
    is_waiting: bool,
    retries: u32,
    false_starts: usize,
}

impl<'p> Ticket<'p> {
    #[inline]
    pub(super) fn new(shared: &'p Shared) -> Self {
        Self { shared, number: None, is_waiting: false, retries: 0, false_starts: 0 }
    }

    /// Blocks until a member is free.
    #[inline]
    pub(super) fn wait(&mut self) -> Result<Lease<&'p Shared>> {
        struct Unpark(Thread);
        impl Wake for Unpark {
            fn wake(self: Arc<Self>) {
                self.0.unpark();
            }
        }
        let waiter =
            || Waiter { waker: Arc::new(Unpark(thread::current())).into(), is_task: false };
        loop {
            match self.poll_with(waiter) {
                Poll::Ready(lease) => return lease,
                Poll::Pending => thread::park(),
            }
        }
    }

    pub(super) fn poll(&mut self, waker: &Waker) -> Poll<Result<Lease<&'p Shared>>> {
        self.poll_with(|| Waiter { waker: waker.clone(), is_task: true })
    }

    #[inline]
    fn poll_with(&mut self, waiter: impl FnOnce() -> Waiter) -> Poll<Result<Lease<&'p Shared>>> {
        let shared = self.shared;
        if shared.is_forked() {
            return Poll::Ready(Err(coi::Error::Forked.into()));
        }
        shared.update(|state| {
            let number = self.admit(state)?;
            let offered = self.is_waiting.then(|| state.offer_for(number)).flatten();
            let Some(index) = offered.or_else(|| state.idle.pop()) else {
                self.join_queue(state, number, waiter())?;
                return Poll::Pending;
            };
            self.is_waiting = false;
            let slot = &mut state.slots[index];
            (slot.phase, slot.turn) = (Phase::Busy { abandoned: None }, slot.turn + 1);
            if std::mem::take(&mut slot.is_unwatched) {
                shared.members[index].changed.notify_one();
            }
            Poll::Ready(Ok(Lease { shared, index, turn: slot.turn, has_crashed: false }))
        })
    }

    #[inline]
    fn admit(&mut self, state: &mut State) -> Result<u64> {
        match (self.number, state.stage, self.shared.policy.queue_limit) {
            (_, Stage::Closed, _) | (None, Stage::Draining, _) => Err(Error::ShutDown),
            (Some(number), ..) => Ok(number),
            (None, _, Some(limit)) if state.idle.is_empty() && state.queue.len() >= limit => {
                // Otherwise a pool with no room to wait would never try a failed member again.
                self.revive_one(state);
                Err(Error::QueueFull { limit })
            }
            (None, ..) => {
                self.shared.admitted.fetch_add(1, Relaxed);
                state.next_ticket += 1;
                Ok(*self.number.insert(state.next_ticket - 1))
            }
        }
    }

    #[cold]
    fn join_queue(&mut self, state: &mut State, number: u64, waiter: Waiter) -> Result<()> {
        if let Some(failure) = &state.failure
            && (number < state.failed_below || state.has_all_failed())
        {
            return Err(failure.clone());
        }
        self.revive_one(state);
        self.is_waiting = true;
        state.enqueue(number, waiter);
        Ok(())
    }

    fn revive_one(&self, state: &mut State) {
        if let Some(index) = state.slots.iter().position(|slot| slot.phase == Phase::Dormant) {
            state.slots[index].phase = Phase::Starting;
            self.shared.members[index].changed.notify_one();
        }
    }

    /// Returns `Ok` if a call that has failed with `error` is to be made again, and else its final error.
    #[cold]
    pub(super) fn retry(
        &mut self,
        kernel: &'static str,
        error: Error,
        has_begun: bool,
    ) -> Result<()> {
        let Error::Crashed(crash) = &error else { return Err(error) };
        let policy = &self.shared.policy;
        if !has_begun && self.false_starts < self.shared.members.len() + SPARE_TRIES {
            self.false_starts += 1;
        } else if let Some(timeout) = policy.timeout.filter(|_| crash.is_by_host()) {
            return Err(Error::TimedOut { kernel, timeout });
        } else if self.retries < policy.retries {
            self.retries += 1;
        } else {
            return Err(error);
        }
        Ok(())
    }
}

impl Drop for Ticket<'_> {
    #[inline]
    fn drop(&mut self) {
        let Some(number) = self.number.filter(|_| !self.shared.is_forked()) else { return };
        if self.is_waiting {
            self.shared.update(|state| state.withdraw(number));
        }
        self.shared.admitted.fetch_sub(1, Relaxed);
    }
}

/// The sole use of a member, until this is dropped.
pub(super) struct Lease<S: Deref<Target = Shared>> {
    shared: S,
    index: usize,
    pub(super) turn: u64,
    has_crashed: bool,
}

impl<'p> Lease<&'p Shared> {
    /// Hands `call` to the device, and starts its time.
    #[inline]
    pub(super) fn start<'a, R: 'static>(&mut self, call: &Call<'a, R>) -> Result<Pending<'a, R>> {
        let member = &self.shared.members[self.index];
        let started = member.stream.get().ok_or(Error::NoDevice)?.start(call);
        match &started {
            Ok(_) => member.submitted.store(self.turn, Relaxed),
            Err(error) => self.has_crashed = matches!(error, Error::Crashed(_)),
        }
        started
    }

    /// Returns the lease in a form that another thread can end, and a guard for the caller to keep
    /// while it waits.
    pub(super) fn detach(self, shared: Arc<Shared>) -> (Lease<Arc<Shared>>, AbandonGuard<'p>) {
        let Self { index, turn, has_crashed, .. } = self;
        let guard = AbandonGuard { shared: self.shared, index, turn };
        std::mem::forget(self);
        (Lease { shared, index, turn, has_crashed }, guard)
    }
}

impl<S: Deref<Target = Shared>> Lease<S> {
    /// Gives the member back, after a call that has ended with `outcome`.
    #[inline]
    pub(super) fn end(mut self, outcome: &coi::Result<()>) {
        self.has_crashed = matches!(outcome, Err(coi::Error::Crashed(_)));
    }
}

impl<S: Deref<Target = Shared>> Drop for Lease<S> {
    #[inline]
    fn drop(&mut self) {
        let member = &self.shared.members[self.index];
        self.shared.update(|state| {
            let slot = &mut state.slots[self.index];
            slot.calls += u64::from(member.submitted.load(Relaxed) == self.turn);
            let is_spent = self.shared.policy.replace_after.is_some_and(|most| slot.calls >= most);
            if self.has_crashed || is_spent || slot.phase == Phase::Killed {
                let is_unreported = matches!(slot.phase, Phase::Busy { abandoned: Some(_) });
                slot.phase = Phase::Retiring { is_unreported };
                member.changed.notify_one();
            } else {
                state.make_available(self.index);
            }
        });
    }
}

/// Held while a running call's result is still wanted. If it is dropped before the lease ends, the
/// call counts as abandoned.
pub(super) struct AbandonGuard<'p> {
    shared: &'p Shared,
    index: usize,
    turn: u64,
}

impl Drop for AbandonGuard<'_> {
    fn drop(&mut self) {
        if !self.shared.is_forked() {
            let slot = &mut self.shared.state.lock().slots[self.index];
            if let (Phase::Busy { abandoned }, true) = (&mut slot.phase, slot.turn == self.turn) {
                *abandoned = Some(Instant::now());
            }
        }
    }
}
