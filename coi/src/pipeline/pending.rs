//! A call that has been submitted, and not yet waited for.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use super::launch::{CallSite, Launch};
use super::reply::ReplySlot;
use super::staging::StagingBlock;
use super::state::PipelineState;
use crate::event::{Latch, passed};
use crate::raw::PendingExt;
use crate::{Error, Event, Result};

/// A call on its way. Its slices stay borrowed until it is waited for or dropped.
///
/// Dropping it does not cancel the call: it only discards the reply and copies nothing back.
#[must_use = "waiting is what reports a failure and copies slices back"]
pub struct Pending<'a> {
    pub(super) pipeline: Arc<PipelineState>,
    pub(super) call: u64,
    /// Until the reply has been read.
    pub(super) staging: Option<StagingBlock>,
    pub(super) room: usize,
    pub(super) site: CallSite,
    pub(super) extras: Option<Box<Extras<'a>>>,
}

/// The parts that most calls do not need. Boxing them keeps a [`Pending`] cheap to move.
#[derive(Default)]
pub(super) struct Extras<'a> {
    pub(super) gate: Option<Arc<Latch>>,
    pub(super) outputs: SmallVec<[(usize, &'a mut [u8]); 2]>,
}

impl<'a> Pending<'a> {
    fn gate(&self) -> Option<Arc<Latch>> {
        self.extras.as_ref()?.gate.clone()
    }

    /// The end of the call.
    pub fn event(&self) -> Event {
        Event::of_call(&self.pipeline, self.call, self.gate())
    }

    /// Waits at most `timeout`, and says whether [`wait`](Self::wait) would now return at once.
    ///
    /// If a timeout above zero passes, the call counts as given up: see [`Process`](crate::Process).
    pub fn is_done_within(&self, timeout: Duration) -> bool {
        self.pipeline.wait(self.call, Some(timeout)).is_some()
    }

    /// Waits for the call, copies its mutable slices back, and returns its reply.
    pub fn wait(self) -> Result<Vec<u8>> {
        self.wait_with(|reply| Ok(reply.to_vec()))
    }

    /// Like [`wait`](Self::wait), with `read` making the result. If it fails, nothing is copied back.
    #[inline]
    pub fn wait_with<R, E: From<Error>>(
        mut self,
        read: impl FnOnce(&[u8]) -> Result<R, E>,
    ) -> Result<R, E> {
        let Some(staging) = self.staging.take() else { return Err(Error::Cancelled.into()) };
        // This fails only when the device can no longer touch the staging block.
        self.wait_for_end()?;
        if let Some(extras) = &self.extras {
            passed(extras.gate.as_deref())?;
        }
        let value = ReplySlot::in_staging(&staging, self.room).read(&self.pipeline.link, read)?;
        for (offset, bytes) in self.extras.iter_mut().flat_map(|extras| &mut extras.outputs) {
            staging.download(*offset, bytes);
        }
        self.pipeline.recycle(staging);
        Ok(value)
    }
}

impl Drop for Pending<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(staging) = self.staging.take() {
            self.pipeline.leave_unread(self.call, staging, self.room);
        }
    }
}

impl fmt::Debug for Pending<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending").field("call", &self.call).finish_non_exhaustive()
    }
}

impl<'a> PendingExt<'a> for Pending<'a> {
    fn wait_up_to(&self, timeout: Duration) {
        if self.pipeline.link.origin.is_here() {
            self.pipeline.block(Some(timeout), || self.pipeline.progress(self.call));
        }
    }

    fn ends_without_sleeping(&self) -> bool {
        self.pipeline.ends_without_sleeping(self.call)
    }

    #[inline]
    fn wait_for_end(&self) -> Result<()> {
        self.pipeline.finish(self.call).map_err(|error| self.site.attach(error))
    }

    fn may_have_begun(&self) -> bool {
        self.pipeline.may_have_begun(self.call)
    }

    #[inline]
    fn take_outputs(&mut self, launch: &mut Launch<'a>) {
        if launch.has_outputs() {
            let (slices, _) = launch.layout(false);
            self.extras.get_or_insert_default().outputs.extend(launch.outputs(slices));
        }
    }

    fn detach(mut self, read: impl FnOnce(&[u8]) + Send + 'static) {
        let (event, call, room, site) = (self.event(), self.call, self.room, self.site);
        let pending = Pending {
            pipeline: self.pipeline.clone(),
            call,
            staging: self.staging.take(),
            room,
            site,
            extras: None,
        };
        event.add_listener(Box::new(move |outcome| {
            let pipeline = pending.pipeline.clone();
            let deliver = |reply: &[u8]| {
                read(reply);
                Ok(())
            };
            // The system's refusal of a thread is the one failure that the call's event does not show.
            if let Ok(Err(failure)) | Err(failure @ Error::Os { .. }) =
                outcome.map(|()| pending.wait_with(deliver))
            {
                pipeline.returns.lock().unreported.get_or_insert(failure);
            }
        }));
    }
}
