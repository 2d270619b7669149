//! Events: things that happen once, which threads can wait for and work can depend on.
//!
//! A call's event is only its pipeline and its number, so creating or checking one takes no lock.
//! Every other event is a [`Latch`], which the host sets. A *listener* is a closure that runs when
//! an event happens, and is how a latch can follow a call.

mod future;
mod latch;

use std::fmt;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

pub use future::EventFuture;
pub use latch::UserEvent;
pub(crate) use latch::{Latch, dispatch, is_dispatching};
use parking_lot::Mutex;

use crate::pipeline::PipelineState;
use crate::raw::EventExt;
use crate::{Error, Result};

/// Called once with the outcome, on whichever thread learns of it.
pub(crate) type Listener = Box<dyn FnOnce(Result<()>) + Send>;

/// The end of a call or of a buffer operation, or a [`UserEvent`].
///
/// A call's event succeeds when the function has run, whatever it replied. It fails if the process
/// died first, or if the call was skipped for a failed dependency. An event can also be `.await`ed.
#[derive(Clone)]
pub struct Event(pub(crate) Source);

#[derive(Clone)]
pub(crate) enum Source {
    /// A call that had to wait for something that only the host can see has a `gate`, which the
    /// host opens.
    Call {
        pipeline: Arc<PipelineState>,
        call: u64,
        gate: Option<Arc<Latch>>,
    },
    Host(Arc<Latch>),
}

/// A part of an event that does not keep it alive.
enum WeakEvent {
    Call(Weak<PipelineState>, u64),
    Host(Weak<Latch>),
}

/// How often events are looked at while no thread can be started to listen to them.
const POLL_PERIOD: Duration = Duration::from_millis(1);

impl Event {
    #[inline]
    pub(crate) fn of_call(
        pipeline: &Arc<PipelineState>,
        call: u64,
        gate: Option<Arc<Latch>>,
    ) -> Self {
        Self(Source::Call { pipeline: pipeline.clone(), call, gate })
    }

    /// Blocks until the event happens.
    #[inline]
    pub fn wait(&self) -> Result<()> {
        self.wait_within(None).unwrap_or(Err(Error::Cancelled))
    }

    /// Blocks until the event happens, or returns `None` after `timeout`.
    ///
    /// If a timeout above zero passes, the work counts as given up: see [`Process`](crate::Process).
    #[inline]
    pub fn wait_timeout(&self, timeout: Duration) -> Option<Result<()>> {
        let outcome = self.wait_within(Some(timeout));
        if outcome.is_none() && !timeout.is_zero() {
            self.give_up();
        }
        outcome
    }

    fn downgrade(&self) -> impl Iterator<Item = WeakEvent> {
        let (call, latch) = match &self.0 {
            Source::Call { pipeline, call, gate } => {
                (Some(WeakEvent::Call(Arc::downgrade(pipeline), *call)), gate.as_ref())
            }
            Source::Host(latch) => (None, Some(latch)),
        };
        call.into_iter().chain(latch.map(|latch| WeakEvent::Host(Arc::downgrade(latch))))
    }

    fn give_up_all<T>(events: &[Self], timeout: Option<Duration>) -> Option<T> {
        events.iter().filter(|_| timeout != Some(Duration::ZERO)).for_each(Self::give_up);
        None
    }

    /// Whether the event has happened, with success or with failure.
    pub fn is_done(&self) -> bool {
        self.wait_timeout(Duration::ZERO).is_some()
    }

    #[inline]
    fn wait_within(&self, limit: Option<Duration>) -> Option<Result<()>> {
        match &self.0 {
            Source::Call { pipeline, call, gate } => {
                Some(pipeline.wait(*call, limit)?.and_then(|()| passed(gate.as_deref())))
            }
            Source::Host(latch) => latch.wait(limit),
        }
    }

    /// Blocks until all of `events` have happened, and returns the first failure among them.
    ///
    /// Returns `None` if `timeout` passes first.
    pub fn wait_all(events: &[Self], timeout: Option<Duration>) -> Option<Result<()>> {
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let outcome = events.iter().try_fold(Ok(()), |so_far, event| {
            let remaining =
                deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            Some(so_far.and(event.wait_within(remaining)?))
        });
        outcome.or_else(|| Self::give_up_all(events, timeout))
    }

    /// Blocks until one of `events` has happened, and returns its index and outcome.
    ///
    /// Returns `None` if `timeout` passes first, and at once if there are no events.
    pub fn wait_any(events: &[Self], timeout: Option<Duration>) -> Option<(usize, Result<()>)> {
        Self::first_within(events, timeout).or_else(|| Self::give_up_all(events, timeout))
    }

    /// An event that happens when all of `events` have, and fails if one of them does.
    pub fn all(events: &[Self]) -> Self {
        Self(Source::Host(Self::join(events, &[])))
    }

    /// Calls `callback` with the outcome, and returns an event that happens after it has returned.
    ///
    /// It runs at once if the event has happened, and otherwise on the thread that signals it or on
    /// a helper thread of the pipeline. Later callbacks wait for it, so it should be brief. While
    /// that thread cannot be started, the caller waits in its place.
    pub fn on_done(&self, callback: impl FnOnce(&Result<()>) + Send + 'static) -> Self {
        self.then(move |outcome| {
            callback(&outcome);
            outcome
        })
    }

    /// Like [`on_done`](Self::on_done), except that `callback` decides the new event's outcome.
    pub fn then(&self, callback: impl FnOnce(Result<()>) -> Result<()> + Send + 'static) -> Self {
        let done = UserEvent::following(self);
        let event = done.event();
        self.add_listener_or_wait(Box::new(move |outcome| done.finish(callback(outcome))));
        event
    }

    /// Names a listener. Those of one event run in the order of their keys.
    pub(crate) fn new_key() -> u64 {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        NEXT.fetch_add(1, Ordering::Relaxed)
    }

    /// Calls `listener` when the event happens, unless the returned key is forgotten first.
    ///
    /// If it needs a thread and none can be started, it is called at once with that error.
    pub(crate) fn add_listener(&self, listener: Listener) -> u64 {
        self.add_listener_by(PipelineState::add_listener, listener)
    }

    /// Calls `listener` when the event happens, and never before.
    fn add_listener_or_wait(&self, listener: Listener) {
        self.add_listener_by(PipelineState::add_listener_or_wait, listener);
    }

    fn add_listener_by(
        &self,
        listen: fn(&Arc<PipelineState>, u64, u64, Listener),
        listener: Listener,
    ) -> u64 {
        let key = Self::new_key();
        match (&self.0, self.wait_timeout(Duration::ZERO)) {
            (_, Some(outcome)) => dispatch([listener], &outcome),
            (Source::Host(latch), None) => latch.add_listener(key, listener),
            (Source::Call { pipeline, call, gate }, None) => {
                let gate = gate.clone();
                listen(
                    pipeline,
                    *call,
                    key,
                    Box::new(move |ran| listener(ran.and_then(|()| passed(gate.as_deref())))),
                );
            }
        }
        key
    }

    pub(crate) fn forget(&self, key: u64) {
        match &self.0 {
            Source::Call { pipeline, call, .. } => pipeline.forget(*call, key),
            Source::Host(latch) => latch.forget(key),
        }
    }

    /// Returns a latch that is set when all events in both lists have happened. It fails if one of
    /// `required` fails. A failure in `earlier` is ignored.
    pub(crate) fn join(required: &[Self], earlier: &[Self]) -> Arc<Latch> {
        // One extra count keeps it from finishing before every listener is in place.
        let state =
            Arc::new((AtomicUsize::new(required.len() + earlier.len() + 1), Mutex::new(None)));
        let joined = Latch::new();
        joined.derive_from(required.iter().chain(earlier));
        let arrival = || {
            let (state, joined) = (state.clone(), joined.clone());
            move |outcome: Result<()>| {
                let (remaining, failure) = &*state;
                if let Err(error) = outcome {
                    failure.lock().get_or_insert(match error {
                        Error::Dependency(_) => error,
                        root => Error::Dependency(Box::new(root)),
                    });
                }
                if remaining.fetch_sub(1, Ordering::AcqRel) == 1 {
                    let failure = failure.lock().take();
                    joined.set(failure.map_or(Ok(()), Err));
                }
            }
        };
        for event in required {
            event.add_listener_or_wait(Box::new(arrival()));
        }
        for event in earlier {
            let arrive = arrival();
            event.add_listener_or_wait(Box::new(move |_| arrive(Ok(()))));
        }
        arrival()(Ok(()));
        joined
    }
}

impl EventExt for Event {
    #[cold]
    fn give_up(&self) {
        let mut parts: Vec<_> = self.downgrade().collect();
        while let Some(part) = parts.pop() {
            match part {
                WeakEvent::Call(pipeline, call) => {
                    pipeline.upgrade().iter().for_each(|it| it.give_up(call))
                }
                WeakEvent::Host(latch) => {
                    parts.extend(latch.upgrade().iter().flat_map(|it| it.take_sources()))
                }
            }
        }
    }

    fn first_within(events: &[Self], timeout: Option<Duration>) -> Option<(usize, Result<()>)> {
        let first_done = || {
            events
                .iter()
                .enumerate()
                .find_map(|(index, it)| Some((index, it.wait_timeout(Duration::ZERO)?)))
        };
        if let done @ Some(_) = first_done() {
            return done;
        }
        if events.is_empty() || timeout == Some(Duration::ZERO) {
            return None;
        }
        let (any, start) = (Latch::new(), Instant::now());
        let listen = |event: &Self| {
            let any = any.clone();
            event.add_listener(Box::new(move |outcome| any.set(outcome)))
        };
        let keys: Vec<_> = events.iter().map(listen).collect();
        let woken = any.wait(timeout);
        events.iter().zip(keys).for_each(|(event, key)| event.forget(key));
        // If the wait ended although no event has happened, no thread could be started to listen,
        // so poll.
        while woken.is_some()
            && first_done().is_none()
            && timeout.is_none_or(|it| start.elapsed() < it)
        {
            std::thread::sleep(POLL_PERIOD);
        }
        first_done()
    }

    fn listen(&self) -> Result<Self> {
        match &self.0 {
            Source::Call { pipeline, call, gate } if !self.is_done() => {
                let (done, gate) = (UserEvent::following(self), gate.clone());
                let event = done.event();
                let finish =
                    move |ran: Result<()>| done.finish(ran.and_then(|()| passed(gate.as_deref())));
                pipeline.try_add_listener(*call, Self::new_key(), Box::new(finish)).map(|()| event)
            }
            _ => Ok(self.clone()),
        }
    }
}

/// The outcome of a finished call's gate, if it had one.
#[inline]
pub(crate) fn passed(gate: Option<&Latch>) -> Result<()> {
    gate.and_then(|gate| gate.wait(Some(Duration::ZERO))).unwrap_or(Ok(()))
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Event").field("done", &self.is_done()).finish()
    }
}
