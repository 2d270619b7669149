//! Signals. A handle is the address of a real `amd_signal_t`, which kernels may use too.
//!
//! Whoever changes a value must then call [`Signal::notify`]. For a kernel, its worker does that. A
//! thread waits for a signal by sleeping on a futex. Queues, copies and handlers register a
//! [`Waker`] instead. A waker is woken once, on the thread that made the change, so it must only
//! schedule work.

use std::collections::VecDeque;
use std::io;
use std::mem::offset_of;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::task::{Wake, Waker};
use std::time::Duration;

use hsa_sys::*;
use offlane_channel::{Doorbell, Futex, Waiter};
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::clock;
use crate::process::Process;
use crate::slab::{Slab, Slot};
use crate::status::{Result, ensure, refuse};

const WORDS: usize = size_of::<amd_signal_t>() / 8;
const MAX_SIGNALS: usize = 1 << 20;

/// An *orphan* is a signal that the client has destroyed while a handler was registered. This many
/// of the latest orphans are kept alive, so that their handlers can still run.
const MAX_ORPHANS: usize = 1 << 14;

thread_local!(static WAITER: Waiter = Waiter::default());

pub(crate) struct Signals {
    slab: Slab<Watchers, WORDS, MAX_SIGNALS>,
    /// The oldest first.
    orphans: Mutex<VecDeque<Signal>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Signal(Slot<Watchers, WORDS>);

#[derive(Default)]
struct Watchers {
    bell: Doorbell,
    has_wakers: AtomicBool,
    wakers: Mutex<SmallVec<[Waker; 1]>>,
    /// How many of the client's handlers are registered with it.
    handlers: AtomicU32,
    /// Whether the client has destroyed it, and it lives on for a handler.
    is_orphan: AtomicBool,
    is_doorbell: AtomicBool,
    /// For a queue's doorbell: one more than the highest index that it has been rung with.
    announced: AtomicU64,
}

/// What a wait is for.
#[derive(Clone, Copy)]
pub(crate) struct Condition {
    pub(crate) relation: hsa_signal_condition_t,
    pub(crate) operand: i64,
}

impl Condition {
    pub(crate) fn new(relation: hsa_signal_condition_t, operand: i64) -> Result<Self> {
        ensure(relation <= HSA_SIGNAL_CONDITION_GTE, HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
        Ok(Self { relation, operand })
    }

    pub(crate) fn holds(self, value: i64) -> bool {
        match self.relation {
            HSA_SIGNAL_CONDITION_EQ => value == self.operand,
            HSA_SIGNAL_CONDITION_NE => value != self.operand,
            HSA_SIGNAL_CONDITION_LT => value < self.operand,
            _ => value >= self.operand,
        }
    }
}

impl Signals {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self { slab: Slab::new()?, orphans: Mutex::default() })
    }

    pub(crate) fn create(&'static self, value: i64) -> Result<Signal> {
        let slot = self.slab.take().ok_or_else(|| {
            let reason = format!("{MAX_SIGNALS} signals exist, which is the limit; destroy some");
            refuse(HSA_STATUS_ERROR_OUT_OF_RESOURCES, reason)
        })?;
        let set = |offset, value| slot.word(offset).store(value, Relaxed);
        set(offset_of!(amd_signal_t, kind), AMD_SIGNAL_KIND_USER.cast_unsigned());
        set(offset_of!(amd_signal_t, value), value.cast_unsigned());
        // Device code interrupts the host only for a signal that has a mailbox.
        let mailbox = slot.address() + offset_of!(amd_signal_t, reserved3) as u64;
        set(offset_of!(amd_signal_t, event_mailbox_ptr), mailbox);
        slot.private().is_doorbell.store(false, Relaxed);
        slot.private().is_orphan.store(false, Relaxed);
        Ok(Signal(slot))
    }

    /// To device code it is an ordinary signal, so that ringing it there interrupts the host.
    pub(crate) fn create_doorbell(&'static self) -> Result<Signal> {
        let signal = self.create(-1)?;
        signal.0.private().announced.store(0, Relaxed);
        signal.0.private().is_doorbell.store(true, Relaxed);
        Ok(signal)
    }

    /// Destroys the signal, and wakes its watchers so that they see its final value.
    pub(crate) fn destroy(&self, signal: Signal) {
        if self.slab.give_back(signal.0) {
            signal.notify();
        }
    }

    /// Destroys the signal for the client. A signal with a handler becomes an orphan instead, since
    /// pending work may still change its value.
    pub(crate) fn release(&self, signal: Signal) {
        let watchers = signal.0.private();
        if watchers.handlers.load(SeqCst) == 0 {
            return self.destroy(signal);
        }
        watchers.is_orphan.store(true, Relaxed);
        let mut orphans = self.orphans.lock();
        orphans.push_back(signal);
        let oldest = (orphans.len() > MAX_ORPHANS).then(|| orphans.pop_front()).flatten();
        drop(orphans);
        oldest.inspect(|&oldest| self.destroy(oldest));
    }

    pub(crate) fn destroy_all(&'static self) {
        self.orphans.lock().clear();
        self.slab.live().for_each(|slot| self.destroy(Signal(slot)));
    }

    /// The signal with this handle, even if it has been destroyed.
    #[inline]
    pub(crate) fn get(&'static self, handle: u64) -> Option<Signal> {
        self.slab.get(handle).map(Signal)
    }

    pub(crate) fn live(&'static self, signal: hsa_signal_t) -> Result<Signal> {
        let is_owned = |it: &Signal| it.is_live() && !it.0.private().is_orphan.load(Relaxed);
        self.get(signal.handle).filter(is_owned).ok_or(HSA_STATUS_ERROR_INVALID_SIGNAL)
    }

    pub(crate) fn holding(&'static self, address: u64) -> Option<Signal> {
        self.slab.holding(address).map(Signal)
    }

    pub(crate) fn range(&self) -> std::ops::Range<u64> {
        self.slab.range()
    }
}

impl Signal {
    pub(crate) fn handle(self) -> hsa_signal_t {
        hsa_signal_t { handle: self.0.address() }
    }

    pub(crate) fn range(self) -> std::ops::Range<u64> {
        self.0.range()
    }

    pub(crate) fn is_live(self) -> bool {
        self.0.is_live()
    }

    pub(crate) fn is_doorbell(self) -> bool {
        self.0.private().is_doorbell.load(Relaxed)
    }

    /// Counts the handlers that come and go.
    pub(crate) fn count_handlers(self, change: i32) {
        self.0.private().handlers.fetch_add(change.cast_unsigned(), SeqCst);
    }

    /// The value's bits. Changing them wakes nobody.
    pub(crate) fn cell(self) -> &'static AtomicU64 {
        self.0.word(offset_of!(amd_signal_t, value))
    }

    pub(crate) fn load(self) -> i64 {
        self.cell().load(SeqCst).cast_signed()
    }

    pub(crate) fn store(self, value: i64) {
        self.change(|cell| cell.swap(value.cast_unsigned(), SeqCst), Some(value));
    }

    /// Applies an atomic operation, and returns the value from before it.
    pub(crate) fn update(self, operation: impl FnOnce(&AtomicU64) -> u64) -> i64 {
        self.change(operation, None)
    }

    fn change(self, operation: impl FnOnce(&AtomicU64) -> u64, result: Option<i64>) -> i64 {
        let before = operation(self.cell()).cast_signed();
        if self.is_doorbell() {
            // Producers may ring out of order, so the value alone could hide a packet.
            let index = result.unwrap_or_else(|| self.load());
            self.announce(index.wrapping_add(1).cast_unsigned());
        }
        self.notify();
        before
    }

    /// Completes work that ran from `start` until now. Both times are stored in the signal, in a
    /// GPU's ticks.
    pub(crate) fn complete(self, start: u64) {
        self.0.word(offset_of!(amd_signal_t, start_ts)).store(clock::to_gpu(start), Relaxed);
        self.0.word(offset_of!(amd_signal_t, end_ts)).store(clock::to_gpu(clock::now()), Relaxed);
        self.update(|cell| cell.fetch_sub(1, SeqCst));
    }

    /// The start and the end of the work that last completed it, on the system's clock.
    pub(crate) fn times(self) -> [u64; 2] {
        [offset_of!(amd_signal_t, start_ts), offset_of!(amd_signal_t, end_ts)]
            .map(|offset| clock::from_gpu(self.0.word(offset).load(Relaxed)))
    }

    /// For a queue's doorbell: the packets before this index may be read.
    pub(crate) fn announced(self) -> u64 {
        self.0.private().announced.load(SeqCst)
    }

    fn announce(self, end: u64) {
        self.0.private().announced.fetch_max(end, SeqCst);
    }

    /// Like [`Self::notify`], after any number of stores that the runtime did not see.
    pub(crate) fn notify_of_unseen_stores(self) {
        if self.is_doorbell() {
            // The highest index is unknown, so from now on only the packets' headers say which are
            // ready.
            self.announce(u64::MAX);
        }
        self.notify();
    }

    fn notify(self) {
        let watchers = self.0.private();
        watchers.bell.ring(&Futex);
        if watchers.has_wakers.load(SeqCst) {
            let wakers = {
                let mut wakers = watchers.wakers.lock();
                watchers.has_wakers.store(false, SeqCst);
                std::mem::take(&mut *wakers)
            };
            wakers.into_iter().for_each(Waker::wake);
        }
    }

    /// Has `waker` woken at the next change. Look at the value again afterwards.
    pub(crate) fn watch(self, waker: Waker) {
        let watchers = self.0.private();
        let mut wakers = watchers.wakers.lock();
        // Only the latest few wakers are searched for a duplicate, so that registering takes
        // constant time.
        if !wakers.iter().rev().take(8).any(|other| other.data() == waker.data()) {
            wakers.push(waker);
        }
        watchers.has_wakers.store(true, SeqCst);
    }

    /// Says whether `waker` was still waiting.
    pub(crate) fn unwatch(self, waker: &Waker) -> bool {
        let mut wakers = self.0.private().wakers.lock();
        let place = wakers.iter().rposition(|other| other.data() == waker.data());
        place.map(|place| wakers.remove(place)).is_some()
    }

    /// The value that met `condition`, or the last one if `limit` passed or the signal was destroyed.
    pub(crate) fn wait(self, condition: Condition, limit: Option<Duration>) -> i64 {
        let poll = || Some(self.load()).filter(|&value| condition.holds(value) || !self.is_live());
        let wait = || wait_on(&self.0.private().bell, limit, poll);
        Process::current().waits.during(&[(self, condition)], wait).unwrap_or_else(|| self.load())
    }
}

/// The index and the value of a signal that meets its condition, unless `limit` passes first.
pub(crate) fn wait_any(
    waits: &[(Signal, Condition)],
    limit: Option<Duration>,
) -> Option<(usize, i64)> {
    #[derive(Default)]
    struct Wakeup {
        bell: Doorbell,
        is_woken: AtomicBool,
    }
    impl Wake for Wakeup {
        fn wake(self: Arc<Self>) {
            self.is_woken.store(true, SeqCst);
            self.bell.ring(&Futex);
        }
    }

    let look = || {
        let values = waits.iter().map(|(signal, _)| signal.load()).enumerate();
        values.into_iter().find(|&(index, value)| waits[index].1.holds(value))
    };
    if let Some(found) = look() {
        return Some(found);
    }
    let wakeup = Arc::new(Wakeup { is_woken: true.into(), ..Wakeup::default() });
    let waker = Waker::from(wakeup.clone());
    let unwatch = || waits.iter().for_each(|(signal, _)| _ = signal.unwatch(&waker));
    let poll = || {
        if !wakeup.is_woken.swap(false, SeqCst) {
            return None;
        }
        unwatch();
        waits.iter().for_each(|(signal, _)| signal.watch(waker.clone()));
        let found = look();
        (found.is_some() || waits.iter().all(|(signal, _)| !signal.is_live())).then_some(found)
    };
    let found = Process::current().waits.during(waits, || wait_on(&wakeup.bell, limit, poll));
    unwatch();
    found.flatten()
}

/// Waits with this thread's `Waiter`, which adapts its spinning time to earlier waits.
pub(crate) fn wait_on<T>(
    bell: &Doorbell,
    limit: Option<Duration>,
    poll: impl FnMut() -> Option<T>,
) -> Option<T> {
    WAITER.with(|waiter| waiter.wait(bell, &Futex, limit, poll))
}
