//! The helper thread that tells listeners about a pipeline's calls.
//!
//! It is started by the first listener, so a pipeline whose callers only wait never has one. It
//! sleeps without a limit while nobody listens, and ends when the pipeline is closed or dead.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use offlane_channel::Futex;
use offlane_thread::{Thread, USER_STACK_BYTES};
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::state::{PipelineState, Progress};
use crate::event::{Listener, dispatch};
use crate::{Error, Event, Result, signals};

const RETRY_PERIOD: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(super) struct Notifier {
    state: Mutex<State>,
    changed: Condvar,
    /// The call that the thread is waiting for, or zero.
    awaited: AtomicU64,
}

#[derive(Default)]
pub(super) struct State {
    /// By call, then in the order in which they came.
    listeners: BTreeMap<(u64, u64), Listener>,
    running: bool,
    /// The call whose listener is running.
    dispatching: Option<u64>,
}

impl Notifier {
    /// Wakes the thread, so that it checks whether its pipeline has ended.
    pub(super) fn wake(&self) {
        drop(self.state.lock());
        self.changed.notify_one();
    }

    pub(super) fn is_running(&self) -> bool {
        self.state.lock().running
    }

    /// Whether a listener to one of the calls up to number `last` has yet to return.
    pub(super) fn has_work_up_to(&self, last: u64) -> bool {
        let state = self.state.lock();
        let first = state.dispatching.or(state.listeners.keys().next().map(|key| key.0));
        first.is_some_and(|call| call <= last)
    }
}

impl PipelineState {
    /// Has the helper thread call `listener` after call number `call`. If there can be no such
    /// thread, `listener` is told so at once.
    pub(crate) fn add_listener(self: &Arc<Self>, call: u64, key: u64, listener: Listener) {
        match self.ensure_thread() {
            Ok(state) => self.insert_listener(state, call, key, listener),
            Err(error) => dispatch([listener], &Err(error)),
        }
    }

    /// Like [`add_listener`](Self::add_listener), but never calls `listener` early. While the
    /// helper thread cannot be started, the caller waits for the call instead. If a closed gate
    /// holds the call back, the thread that opens the gate does the waiting.
    pub(crate) fn add_listener_or_wait(self: &Arc<Self>, call: u64, key: u64, listener: Listener) {
        loop {
            if let Ok(state) = self.ensure_thread() {
                return self.insert_listener(state, call, key, listener);
            }
            if let Some(gate) = self.gate_holding(call) {
                let pipeline = self.clone();
                let resume = move |_| pipeline.add_listener_or_wait(call, key, listener);
                return gate.add_listener(Event::new_key(), Box::new(resume));
            }
            if let Some(progress) = self.block(Some(RETRY_PERIOD), || self.progress(call)) {
                return dispatch([listener], &self.outcome(call, progress));
            }
        }
    }

    fn outcome(&self, call: u64, progress: Progress) -> Result<()> {
        if progress == Progress::Finished { Ok(()) } else { Err(self.failure(call)) }
    }

    /// Like [`add_listener`](Self::add_listener), but fails if there can be no helper thread.
    pub(crate) fn try_add_listener(
        self: &Arc<Self>,
        call: u64,
        key: u64,
        listener: Listener,
    ) -> Result<()> {
        self.ensure_thread().map(|state| self.insert_listener(state, call, key, listener))
    }

    pub(super) fn ensure_thread(self: &Arc<Self>) -> Result<MutexGuard<'_, State>> {
        let mut state = self.notifier.state.lock();
        if !state.running {
            let pipeline = self.clone();
            Thread::start(c"offlane-notify", USER_STACK_BYTES, move || pipeline.notify())
                .map_err(Error::os("start a thread to follow a pipeline"))?;
            state.running = true;
        }
        Ok(state)
    }

    fn insert_listener(
        &self,
        mut state: MutexGuard<'_, State>,
        call: u64,
        key: u64,
        listener: Listener,
    ) {
        state.listeners.insert((call, key), listener);
        if call < self.notifier.awaited.load(Ordering::Relaxed) {
            self.notifier.awaited.store(call, Ordering::Relaxed);
            self.header().progress.ring_regardless(&Futex);
        }
        self.notifier.changed.notify_one();
    }

    pub(crate) fn forget(&self, call: u64, key: u64) {
        if self.link.origin.is_here() {
            let _dropped_unlocked = self.notifier.state.lock().listeners.remove(&(call, key));
        }
    }

    fn notify(&self) {
        signals::mask(&signals::asynchronous());
        let Notifier { state, changed, awaited } = &self.notifier;
        loop {
            let mut state = state.lock();
            state.dispatching = None;
            awaited.store(0, Ordering::Relaxed);
            changed.wait_while(&mut state, |state| {
                state.listeners.is_empty() && !self.is_closed() && self.link.death().is_none()
            });
            let Some(first) = state.listeners.first_entry() else {
                state.running = false;
                return;
            };
            let call = first.key().0;
            if let Some(progress) = self.progress(call) {
                let listener = first.remove();
                state.dispatching = Some(call);
                drop(state);
                dispatch([listener], &self.outcome(call, progress));
            } else {
                awaited.store(call, Ordering::Relaxed);
                drop(state);
                self.block(None, || self.progress(awaited.load(Ordering::Relaxed)));
            }
        }
    }
}
