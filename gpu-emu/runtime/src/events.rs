//! The thread that calls the client back: signal handlers, fault events and queue errors.
//!
//! Callbacks run one at a time, in order, with no lock held, so they may call any HSA function.
//! No worker ever runs one, so a slow callback holds up no kernel.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Wake, Waker};
use std::time::Duration;

use foldhash::HashMap;
use hsa_sys::*;
use offlane_channel::{Doorbell, Futex};
use offlane_thread::Thread;
use parking_lot::Mutex;

use crate::signal::{Condition, Signal, wait_on};
use crate::status::{Result, refuse};
use crate::{exit, handles, threads, waits};

/// How often a signal is looked at once its value's address has been given out.
const POLL_INTERVAL: Duration = Duration::from_millis(1);

thread_local!(static IS_SERVING: Cell<bool> = const { Cell::new(false) });

/// Whether the caller is a callback.
pub(crate) fn is_this_thread() -> bool {
    IS_SERVING.get()
}

pub(crate) type SystemHandler = Arc<dyn Fn(&hsa_amd_event_t) + Send + Sync>;

#[derive(Default)]
pub(crate) struct Events {
    state: Mutex<State>,
    has_news: AtomicBool,
    bell: Doorbell,
}

#[derive(Default)]
struct State {
    calls: VecDeque<Box<dyn FnOnce() + Send>>,
    is_calling: bool,
    /// The signal and condition that each registered handler waits for, keyed by the handler's
    /// number.
    awaited: HashMap<u64, (Signal, Condition)>,
    /// Signals that the client may change with a plain store, which wakes nobody.
    polled: Vec<Signal>,
    system_handlers: Vec<SystemHandler>,
    thread: Option<Thread>,
    is_stopped: bool,
}

impl Events {
    /// Queues `call` for the event thread. After the runtime has stopped, it is never called.
    pub(crate) fn post(self: &Arc<Self>, call: impl FnOnce() + Send + 'static) -> Result {
        self.change(|state| state.calls.push_back(Box::new(call)))
    }

    /// Calls `handler` with each value of `signal` that meets `condition`, until it returns false.
    pub(crate) fn handle(
        self: &Arc<Self>,
        signal: Signal,
        condition: Condition,
        handler: impl Fn(i64) -> bool + Send + Sync + 'static,
    ) -> Result {
        let number = handles::fresh();
        exit::install();
        self.change(|state| _ = state.awaited.insert(number, (signal, condition)))?;
        signal.count_handlers(1);
        Arc::new(Handler { events: self.clone(), number, signal, condition, handler }).wake();
        Ok(())
    }

    /// Watches for plain stores to `signal`, for as long as it lives.
    pub(crate) fn poll(self: &Arc<Self>, signal: Signal) -> Result {
        self.change(|state| {
            if state.polled.iter().all(|other| other.handle() != signal.handle()) {
                state.polled.push(signal);
            }
        })
    }

    pub(crate) fn add_system_handler(&self, handler: SystemHandler) {
        self.state.lock().system_handlers.push(handler);
    }

    pub(crate) fn system_handlers(&self) -> Vec<SystemHandler> {
        self.state.lock().system_handlers.clone()
    }

    /// Whether a callback is running, or is about to. A value changes before its handlers are woken.
    pub(crate) fn has_due_calls(&self) -> bool {
        let state = self.state.lock();
        let is_due = |(signal, condition): &(Signal, Condition)| condition.holds(signal.load());
        state.is_calling || !state.calls.is_empty() || state.awaited.values().any(is_due)
    }

    /// Whether a handler waits for work that has not completed.
    pub(crate) fn waits_for_work(&self) -> bool {
        self.state.lock().awaited.values().any(waits::is_for_work)
    }

    /// Waits for the callback that is running, and drops those that are queued.
    pub(crate) fn stop(&self) {
        let stopped = State { is_stopped: true, ..State::default() };
        let state = std::mem::replace(&mut *self.state.lock(), stopped);
        self.announce();
        state.thread.into_iter().for_each(Thread::join);
    }

    fn change(self: &Arc<Self>, change: impl FnOnce(&mut State)) -> Result {
        let mut state = self.state.lock();
        if state.is_stopped {
            return Err(HSA_STATUS_ERROR_NOT_INITIALIZED);
        }
        if state.thread.is_none() {
            let events = self.clone();
            let thread = threads::spawn(c"offlane-events", move || events.serve());
            state.thread = Some(thread.map_err(|error| {
                let reason = format_args!("cannot start the thread for HSA's callbacks: {error}");
                refuse(HSA_STATUS_ERROR_OUT_OF_RESOURCES, reason)
            })?);
        }
        change(&mut state);
        let is_idle = state.calls.is_empty() && state.polled.is_empty();
        drop(state);
        if !is_idle {
            self.announce();
        }
        Ok(())
    }

    fn announce(&self) {
        self.has_news.store(true, SeqCst);
        self.bell.ring(&Futex);
    }

    fn serve(&self) {
        IS_SERVING.set(true);
        loop {
            let mut state = self.state.lock();
            if state.is_stopped {
                return;
            }
            self.has_news.store(false, SeqCst);
            state.polled.retain(|signal| signal.is_live());
            let (call, polled) = (state.calls.pop_front(), state.polled.clone());
            state.is_calling = call.is_some();
            drop(state);
            let limit = (!polled.is_empty()).then_some(POLL_INTERVAL);
            polled.into_iter().for_each(Signal::notify_of_unseen_stores);
            match call {
                Some(call) => call(),
                None => _ = wait_on(&self.bell, limit, || self.has_news.load(SeqCst).then_some(())),
            }
        }
    }
}

/// A registered signal handler. At any time it is either watching its signal, or queued to be
/// called.
struct Handler<F> {
    events: Arc<Events>,
    number: u64,
    signal: Signal,
    condition: Condition,
    handler: F,
}

impl<F> Drop for Handler<F> {
    fn drop(&mut self) {
        self.signal.count_handlers(-1);
        self.events.state.lock().awaited.remove(&self.number);
    }
}

impl<F: Fn(i64) -> bool + Send + Sync + 'static> Wake for Handler<F> {
    /// The condition is tested here, since the value may change again before the handler is called.
    fn wake(self: Arc<Self>) {
        let mut value = self.signal.load();
        if !self.condition.holds(value) {
            let waker = Waker::from(self.clone());
            self.signal.watch(waker.clone());
            value = self.signal.load();
            let is_due = self.condition.holds(value);
            if !is_due && self.signal.is_live() {
                return;
            }
            // If the waker is no longer registered, another thread has taken it and continues from
            // here.
            if !self.signal.unwatch(&waker) || !is_due {
                return;
            }
        }
        // Posting fails only after a shut-down, which ends all handlers.
        let _ = self.events.clone().post(move || {
            if (self.handler)(value) && self.signal.is_live() {
                self.wake();
            }
        });
    }
}
