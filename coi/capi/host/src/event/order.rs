//! The last arguments of most COI functions: the events to wait for, and where to put the
//! completion event.
//!
//! If an operation has nothing to wait for, it runs on the caller's thread, even if it is
//! asynchronous.

use std::sync::Arc;

use coi::Event;
use coi::raw::EventExt;
use offlane_coi_common::argument::list;
use offlane_coi_common::{EventId, Result, Status};

use super::{Resolver, Target, fresh_host_id, has_succeeded, track};
use crate::buffer::Buffer;
use crate::pipeline::replies;
use crate::process::Process;
use crate::process::notification::{Context, Stage};

const ASYNC: usize = 1;
const SYNC: usize = 2;

/// A `COIEVENT *` from C. Rust cannot make one, so it is null, a constant, or room for an event.
#[repr(transparent)]
pub(crate) struct Completion(*mut EventId);

impl Completion {
    #[inline]
    pub(crate) fn is_synchronous(&self) -> bool {
        matches!(self.0.addr(), 0 | SYNC)
    }

    #[inline]
    pub(crate) fn set(&self, id: EventId) {
        if !self.is_synchronous() && self.0.addr() != ASYNC {
            // SAFETY: the type's invariant.
            unsafe { self.0.write(id) };
        }
    }
}

pub(crate) struct Order {
    /// The dependencies that had not succeeded yet when the operation was requested.
    pub(crate) dependencies: Vec<Event>,
    pub(crate) completion: Completion,
}

/// The processes whose notification callbacks are to be told about a buffer operation.
#[derive(Clone)]
struct Subscribers(Vec<Arc<Process>>, EventId, Context);

impl Subscribers {
    fn of(buffers: &[&Buffer], id: EventId) -> Self {
        let processes = buffers.iter().flat_map(|buffer| &buffer.processes);
        let mut watched: Vec<_> =
            processes.filter(|process| process.watchers.any()).cloned().collect();
        watched.sort_by_key(|process| process.handle);
        watched.dedup_by_key(|process| process.handle);
        Self(watched, id, Context::current())
    }

    /// Returns an event that happens after `event`, once the callbacks have been told of `stage`.
    fn notify_after(&self, stage: Stage, event: Event) -> Event {
        let Self(processes, id, context) = self.clone();
        event.on_done(move |_| {
            processes.iter().for_each(|process| process.notify(stage, id, context))
        })
    }
}

impl Order {
    /// # Safety
    /// `dependencies` is null or points to `count` events.
    #[inline]
    pub(crate) unsafe fn new(
        count: u32,
        dependencies: *const EventId,
        completion: Completion,
    ) -> Result<Self> {
        // SAFETY: the caller's promise. The list is done with before the completion is written.
        Self::after(unsafe { list(dependencies, count) }?, completion)
    }

    #[inline]
    pub(crate) fn after(dependencies: &[EventId], completion: Completion) -> Result<Self> {
        let (mut resolver, mut unfinished) = (Resolver::default(), Vec::new());
        for &id in dependencies {
            match resolver.resolve(id)? {
                Target::Over(Ok(()) | Err(Status::EventCanceled)) => {}
                Target::Over(Err(status)) => return Err(status),
                target => {
                    unfinished.extend(target.event().filter(|event| !has_succeeded(event)).cloned())
                }
            }
        }
        Ok(Self { dependencies: unfinished, completion })
    }

    /// If the operation is synchronous, waits here for its dependencies and for `earlier`. It can
    /// then run on this thread, without waking another.
    pub(crate) fn settle(&mut self, earlier: impl FnOnce() -> Vec<Event>) -> Result {
        if self.completion.is_synchronous() {
            self.dependencies.drain(..).try_for_each(|event| event.wait())?;
            Event::wait_all(&earlier(), None);
        }
        Ok(())
    }

    /// Does `job`, which touches `buffers`, once the dependencies have succeeded.
    pub(crate) fn run(
        mut self,
        buffers: &[&Buffer],
        job: impl FnOnce() -> coi::Result<()> + Send + 'static,
    ) -> Result {
        self.settle(Vec::new)?;
        let job = || {
            // What is copied may be the return value of a dependency.
            replies::deliver();
            job()
        };
        let watched = buffers
            .iter()
            .flat_map(|buffer| &buffer.processes)
            .any(|process| process.watchers.any());
        if self.dependencies.is_empty() && !watched {
            job()?;
            self.completion.set(EventId::DONE);
            return Ok(());
        }
        self.queue(buffers, true, |after| {
            Ok(Event::all(after).then(|turn| turn.and_then(|()| job())))
        })
    }

    /// Has `start` queue an operation on `buffers` behind the events that it is given.
    pub(crate) fn queue(
        mut self,
        buffers: &[&Buffer],
        announce: bool,
        start: impl FnOnce(&[Event]) -> Result<Event>,
    ) -> Result {
        self.dependencies = Event::listen_to_all(&self.dependencies)?;
        let id = fresh_host_id();
        let subscribers = Some(Subscribers::of(buffers, id))
            .filter(|subscribers| announce && !subscribers.0.is_empty());
        self.completion.set(id);
        if let Some(subscribers) = &subscribers {
            self.dependencies =
                vec![subscribers.notify_after(Stage::BufferReady, Event::all(&self.dependencies))];
        }
        let mut done = start(&self.dependencies)?;
        if let Some(subscribers) = &subscribers {
            done = subscribers.notify_after(Stage::BufferComplete, done);
        }
        if !has_succeeded(&done) {
            buffers.iter().for_each(|buffer| buffer.note_operation(&done));
            if self.completion.is_synchronous() {
                done.wait()?;
            } else {
                track(id, done);
            }
        }
        replies::deliver();
        Ok(())
    }
}
