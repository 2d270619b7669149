//! A submitted call: waiting for it, polling it, awaiting it or leaving it.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use coi::EventFuture;
use coi::raw::PendingExt;

use crate::call::{Reply, Target};
use crate::output::OutputScope;
use crate::owner::Owner;
use crate::{Call, Error, Result};

/// A call that a [`Stream`](crate::Stream) has queued. It is also a future, for any executor.
///
/// Its host slices stay borrowed, and are written only by the wait that succeeds. Dropping it does
/// not cancel the call: the result is dropped, and nothing is copied back.
#[must_use = "waiting is what gives the result and copies slices back"]
pub struct Pending<'a, R: 'static> {
    /// Until the result has been taken.
    call: Option<coi::Pending<'a>>,
    target: &'static Target,
    reply: Reply<R>,
    owner: Option<Box<Owner>>,
    future: Option<Box<EventFuture>>,
    pub(crate) scope: Option<Box<OutputScope>>,
}

impl<'a, R> Pending<'a, R> {
    #[inline]
    pub(crate) fn new(
        call: coi::Pending<'a>,
        target: &'static Target,
        reply: Reply<R>,
        owner: Option<Box<Owner>>,
        scope: Option<Box<OutputScope>>,
    ) -> Self {
        Self { call: Some(call), target, reply, owner, future: None, scope }
    }

    /// Waits for the call, copies its mutable slices back, and returns what the kernel returned.
    #[inline]
    pub fn wait(mut self) -> Result<R> {
        self.finish()
    }

    /// Like [`wait`](Self::wait), but after `timeout` it hands the pending call back.
    ///
    /// A kernel cannot be interrupted. To be rid of one, [`kill`](crate::Device::kill) the device.
    /// Dropping the device also cuts short a call whose wait has timed out.
    pub fn wait_timeout(self, timeout: Duration) -> Result<Result<R>, Self> {
        if self.is_done_within(timeout) { Ok(self.wait()) } else { Err(self) }
    }

    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_done(&self) -> bool {
        self.is_done_within(Duration::ZERO)
    }

    /// The call as `coi` has it, until the result has been taken.
    #[inline]
    pub(crate) fn raw(&self) -> Result<&coi::Pending<'a>> {
        self.call.as_ref().ok_or_else(taken)
    }

    /// Like [`wait`](Self::wait), for a call that was [started](crate::Stream::start) from `call`.
    #[inline]
    pub(crate) fn wait_into(mut self, call: &mut Call<'a, R>) -> Result<R> {
        self.call.iter_mut().for_each(|it| it.take_outputs(&mut call.launch));
        self.finish()
    }

    fn is_done_within(&self, timeout: Duration) -> bool {
        self.call.as_ref().is_none_or(|call| call.is_done_within(timeout))
    }

    #[inline]
    fn finish(&mut self) -> Result<R> {
        let call = self.call.take().ok_or_else(taken)?;
        call.wait_with(|bytes| self.reply.read(self.target, bytes, self.owner.as_deref()))
    }
}

#[cold]
fn taken() -> Error {
    Error::Value("the call's result has already been taken".into())
}

impl<R> Future for Pending<'_, R> {
    type Output = Result<R>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<R>> {
        let this = self.get_mut();
        if let Some(call) = &this.call {
            let future = this.future.get_or_insert_with(|| Box::new(call.event().into_future()));
            // Any failure is reported below, with more detail.
            let _ = ready!(Pin::new(future).poll(context));
        }
        let result = this.finish();
        this.scope = None;
        Poll::Ready(result)
    }
}

impl<R> Drop for Pending<'_, R> {
    #[inline]
    fn drop(&mut self) {
        // The result must be decoded even though nobody wants it, or the values of its handles
        // would never be dropped.
        if let Some(owner) = self.owner.take()
            && let Some(call) = self.call.take()
        {
            let (reply, target) = (self.reply, self.target);
            call.detach(move |bytes| drop(reply.read(target, bytes, Some(&owner))));
        }
    }
}

impl<R> fmt::Debug for Pending<'_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending").field("kernel", &(self.target.name)()).finish_non_exhaustive()
    }
}
