//! Events that the host itself completes.
//!
//! Invariants: the outcome is set once, and listeners run with no lock held.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::{Event, Listener, Source, WeakEvent};
use crate::fork::Origin;
use crate::{Error, Result};

pub(crate) struct Latch {
    state: Mutex<State>,
    changed: Condvar,
    origin: Origin,
}

#[derive(Default)]
struct State {
    outcome: Option<Result<()>>,
    listeners: BTreeMap<u64, Listener>,
    /// The events that it is waiting for. The list is emptied when it happens or is given up.
    sources: Vec<WeakEvent>,
}

impl Latch {
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self { state: Mutex::default(), changed: Condvar::new(), origin: Origin::here() })
    }

    /// Does nothing the second time, or in a forked child, whose listeners would reach the device.
    pub(crate) fn set(&self, outcome: Result<()>) {
        if !self.origin.is_here() {
            return;
        }
        let mut state = self.state.lock();
        if state.outcome.is_none() {
            (state.outcome, state.sources) = (Some(outcome.clone()), Vec::new());
            let listeners = std::mem::take(&mut state.listeners);
            drop(state);
            self.changed.notify_all();
            dispatch(listeners.into_values(), &outcome);
        }
    }

    pub(crate) fn wait(&self, limit: Option<Duration>) -> Option<Result<()>> {
        if !self.origin.is_here() {
            return Some(Err(Error::Forked));
        }
        let mut state = self.state.lock();
        let unset = |state: &mut State| state.outcome.is_none();
        match limit.and_then(|limit| Instant::now().checked_add(limit)) {
            _ if limit == Some(Duration::ZERO) => {}
            Some(deadline) => _ = self.changed.wait_while_until(&mut state, unset, deadline),
            None => self.changed.wait_while(&mut state, unset),
        }
        state.outcome.clone()
    }

    pub(crate) fn is_set(&self) -> bool {
        self.state.lock().outcome.is_some()
    }

    /// Records that giving up on this event also gives up on `sources`.
    pub(crate) fn derive_from<'a>(&self, sources: impl IntoIterator<Item = &'a Event>) {
        self.state.lock().sources.extend(sources.into_iter().flat_map(Event::downgrade));
    }

    pub(super) fn take_sources(&self) -> Vec<WeakEvent> {
        if self.origin.is_here() {
            std::mem::take(&mut self.state.lock().sources)
        } else {
            Vec::new()
        }
    }

    pub(crate) fn add_listener(&self, key: u64, listener: Listener) {
        let mut state = self.state.lock();
        if let Some(outcome) = state.outcome.clone() {
            drop(state);
            dispatch([listener], &outcome);
        } else {
            state.listeners.insert(key, listener);
        }
    }

    pub(super) fn forget(&self, key: u64) {
        if self.origin.is_here() {
            let _dropped_unlocked = self.state.lock().listeners.remove(&key);
        }
    }
}

thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

/// Whether this thread is inside a listener.
pub(crate) fn is_dispatching() -> bool {
    DEPTH.get() > 0
}

/// Runs listeners. A listener may trigger another, in a chain of any length, so beyond a certain
/// depth they are postponed until the stack has unwound. A panic in one listener does not stop the
/// others.
pub(crate) fn dispatch(listeners: impl IntoIterator<Item = Listener>, outcome: &Result<()>) {
    const MAX_DEPTH: usize = 32;
    thread_local! {
        static PUT_OFF: RefCell<VecDeque<(Listener, Result<()>)>> = const { RefCell::new(VecDeque::new()) };
    }
    let run = |(listener, outcome): (Listener, _)| {
        drop(catch_unwind(AssertUnwindSafe(|| listener(outcome))))
    };
    let mut jobs = listeners.into_iter().map(|listener| (listener, outcome.clone()));
    let depth = DEPTH.replace(DEPTH.get() + 1);
    if depth >= MAX_DEPTH {
        // If the thread is ending and the queue is gone, they run below after all.
        let _ = PUT_OFF.try_with(|queue| queue.borrow_mut().extend(&mut jobs));
    }
    jobs.for_each(run);
    if depth == 0 {
        std::iter::from_fn(|| PUT_OFF.try_with(|queue| queue.borrow_mut().pop_front()).ok()?)
            .for_each(run);
    }
    DEPTH.set(depth);
}

/// An event that the host signals. Dropping it unsignalled cancels whatever depends on it.
///
/// ```
/// # use coi::{Error, Event, UserEvent};
/// let (loaded, checked) = (UserEvent::new(), UserEvent::new());
/// let ready = Event::all(&[loaded.event(), checked.event()]); // for `Launch::after`
/// loaded.signal();
/// assert!(!ready.is_done());
/// drop(checked);
/// assert!(matches!(ready.wait(), Err(Error::Dependency(_))));
/// ```
pub struct UserEvent(Arc<Latch>);

impl UserEvent {
    /// An event that has not happened yet.
    pub fn new() -> Self {
        Self(Latch::new())
    }

    /// The side to wait for or depend on.
    pub fn event(&self) -> Event {
        Event(Source::Host(self.0.clone()))
    }

    /// Makes the event happen, and runs its callbacks on this thread.
    pub fn signal(self) {
        self.finish(Ok(()));
    }

    /// An event that will be finished once `source` has happened.
    pub(crate) fn following(source: &Event) -> Self {
        let this = Self::new();
        this.follow(source);
        this
    }

    pub(crate) fn follow(&self, source: &Event) {
        self.0.derive_from([source]);
    }

    pub(crate) fn finish(self, outcome: Result<()>) {
        self.0.set(outcome);
    }
}

impl Default for UserEvent {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for UserEvent {
    fn drop(&mut self) {
        self.0.set(Err(Error::Cancelled));
    }
}

impl std::fmt::Debug for UserEvent {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("UserEvent").finish_non_exhaustive()
    }
}
