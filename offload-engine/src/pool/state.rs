//! The state that a pool's callers and supervisors share: the phase of each member, and the queue.
//!
//! A caller *leases* a member for the length of one call.
//!
//! Invariants:
//! - While a member is idle, the queue is empty. So a new call never overtakes one that is waiting.
//! - A member has at most one lease, and gets a new process only after that lease has ended. So a
//!   kill hits the call that it was meant for, or no call.
//! - A waiting call is in the queue, or has been woken. No waker is woken or dropped under the
//!   lock.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::task::Waker;
use std::time::Instant;

use offlane_channel::fork_count;
use parking_lot::{Condvar, Mutex};

use super::builder::Policy;
use crate::{Devices, Error, Stream};

pub(super) struct Shared {
    pub(super) members: Vec<Member>,
    pub(super) devices: Devices,
    pub(super) policy: Policy,
    pub(super) state: Mutex<State>,
    /// The calls that have a ticket. It grows only under the lock.
    pub(super) admitted: AtomicUsize,
    /// Told when a start has succeeded or failed.
    pub(super) started: Condvar,
    forks: u32,
}

/// One device of the pool, which stays the same while its process is replaced.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Member {
    /// Set once its first process has started.
    pub(super) stream: OnceLock<Stream>,
    /// The turn whose call has been handed to the device, and so is running against its time-out.
    pub(super) submitted: AtomicU64,
    /// Where its supervisor waits.
    pub(super) changed: Condvar,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Phase {
    #[default]
    Starting,
    Idle,
    /// Kept for the call with this ticket, which has been woken.
    Offered {
        ticket: u64,
        is_task: bool,
    },
    /// Leased. The instant is when the call's future was dropped.
    Busy {
        abandoned: Option<Instant>,
    },
    /// Still leased, and killed by its supervisor.
    Killed,
    /// Its process is to be ended. If that process has crashed, there may be no caller left to
    /// report the crash to.
    Retiring {
        is_unreported: bool,
    },
    /// It could not be started, and it is too soon to try again.
    Failed,
    /// It could not be started, and is tried again when a call needs it.
    Dormant,
}

#[derive(Clone, Copy, Default)]
pub(super) struct MemberState {
    pub(super) phase: Phase,
    /// Grows whenever the member is leased or released, which is how its supervisor sees progress.
    pub(super) turn: u64,
    /// The calls that its present process has been given.
    pub(super) calls: u64,
    /// Whether its supervisor has stopped checking on it, and so must be woken for the next lease.
    pub(super) is_unwatched: bool,
}

pub(super) struct Waiter {
    pub(super) waker: Waker,
    /// Unlike a blocked thread, a task that has been woken may never be polled.
    pub(super) is_task: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Stage {
    #[default]
    Open,
    Draining,
    Closed,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) stage: Stage,
    pub(super) slots: Vec<MemberState>,
    /// The last to become idle is used first, since its thread may still be polling.
    pub(super) idle: Vec<usize>,
    /// By ticket, which is the order of arrival.
    pub(super) queue: BTreeMap<u64, Waiter>,
    pub(super) next_ticket: u64,
    /// Why the last start failed.
    pub(super) failure: Option<Error>,
    /// Calls with a ticket below this fail, because every member failed to start while they waited.
    pub(super) failed_below: u64,
    /// The wakers to wake once the lock is free, and those only to drop.
    due: Vec<Waker>,
    stale: Vec<Waker>,
}

impl Shared {
    pub(super) fn new(devices: Devices, policy: Policy) -> Self {
        let size = devices.count();
        Self {
            members: (0..size).map(|_| Member::default()).collect(),
            devices,
            policy,
            state: Mutex::new(State {
                slots: vec![MemberState::default(); size],
                ..State::default()
            }),
            admitted: AtomicUsize::new(0),
            started: Condvar::new(),
            forks: fork_count(),
        }
    }

    /// A forked child has none of the supervisors, and the lock may be held there for good.
    #[inline]
    pub(super) fn is_forked(&self) -> bool {
        self.forks != fork_count()
    }

    /// Runs `change` under the lock, and then wakes those whom it concerns.
    #[inline]
    pub(super) fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let result = change(&mut state);
        if !state.due.is_empty() || !state.stale.is_empty() {
            let (due, _stale) = (std::mem::take(&mut state.due), std::mem::take(&mut state.stale));
            drop(state);
            due.into_iter().for_each(Waker::wake);
        }
        result
    }
}

impl State {
    /// Offers a member to the call that has waited longest, or leaves it idle.
    #[inline]
    pub(super) fn make_available(&mut self, index: usize) {
        let slot = &mut self.slots[index];
        slot.turn += 1;
        if let Some((ticket, Waiter { waker, is_task })) = self.queue.pop_first() {
            slot.phase = Phase::Offered { ticket, is_task };
            self.due.push(waker);
        } else {
            slot.phase = Phase::Idle;
            self.idle.push(index);
        }
    }

    pub(super) fn offer_for(&self, wanted: u64) -> Option<usize> {
        let is_it = |slot: &MemberState| matches!(slot.phase, Phase::Offered { ticket, .. } if ticket == wanted);
        self.slots.iter().position(is_it)
    }

    pub(super) fn enqueue(&mut self, ticket: u64, waiter: Waiter) {
        self.stale.extend(self.queue.insert(ticket, waiter).map(|old| old.waker));
    }

    /// Takes a call out of the queue, and passes on the member that it was offered.
    pub(super) fn withdraw(&mut self, ticket: u64) {
        self.stale.extend(self.queue.remove(&ticket).map(|waiter| waiter.waker));
        self.offer_for(ticket).into_iter().for_each(|index| self.make_available(index));
    }

    /// Wakes the waiters that `is_chosen` picks. Each that is polled again gets its old place back.
    pub(super) fn wake(&mut self, is_chosen: impl Fn(&Waiter) -> bool) {
        let chosen = self.queue.extract_if(.., |_, waiter| is_chosen(waiter));
        self.due.extend(chosen.map(|(_, waiter)| waiter.waker));
    }

    pub(super) fn has_all_failed(&self) -> bool {
        self.slots.iter().all(|slot| slot.phase == Phase::Failed)
    }
}
