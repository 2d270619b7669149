//! Awaiting an event, on any executor.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use super::Event;
use crate::Result;
use crate::raw::EventExt;

/// A few microseconds' worth. A short call then finishes without waking two threads.
const EAGER_POLLS: usize = 100;

/// The future of an [`Event`].
#[derive(Debug)]
#[must_use = "futures do nothing unless they are awaited"]
pub struct EventFuture {
    event: Event,
    listening: Option<u64>,
}

impl IntoFuture for Event {
    type Output = Result<()>;
    type IntoFuture = EventFuture;

    fn into_future(self) -> EventFuture {
        EventFuture { event: self, listening: None }
    }
}

impl EventFuture {
    fn stop_listening(&mut self) {
        if let Some(key) = self.listening.take() {
            self.event.forget(key);
        }
    }
}

impl Future for EventFuture {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        for _ in 0..if self.listening.is_none() { EAGER_POLLS } else { 1 } {
            if let Some(outcome) = self.event.wait_timeout(Duration::ZERO) {
                return Poll::Ready(outcome);
            }
            std::hint::spin_loop();
        }
        self.stop_listening();
        let waker = context.waker().clone();
        self.listening = Some(self.event.add_listener(Box::new(move |_| waker.wake())));
        Poll::Pending
    }
}

impl Drop for EventFuture {
    fn drop(&mut self) {
        // An executor's timeout ends a wait by dropping its future.
        if self.listening.is_some() && !self.event.is_done() {
            self.event.give_up();
        }
        self.stop_listening();
    }
}
