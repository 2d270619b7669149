//! A call that has been submitted, and not yet waited for.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use super::lane::Lane;
use super::launch::{Launch, Site};
use super::parcels::Parcel;
use super::reply::ReplySlot;
use crate::event::{Latch, passed};
use crate::raw::PendingExt;
use crate::{Error, Event, Result};

/// A call on its way. Its slices stay borrowed until it is waited for or dropped.
///
/// Dropping it does not cancel the call: it only discards the reply and copies nothing back.
#[must_use = "waiting is what reports a failure and copies slices back"]
pub struct Pending<'a> {
    pub(super) lane: Arc<Lane>,
    pub(super) call: u64,
    /// Until the reply has been read.
    pub(super) parcel: Option<Parcel>,
    pub(super) room: usize,
    pub(super) site: Site,
    pub(super) extras: Option<Box<Extras<'a>>>,
}

/// What most queued calls do without. Keeping it apart keeps a [`Pending`] cheap to move.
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
        Event::of_call(&self.lane, self.call, self.gate())
    }

    /// Waits at most `timeout`, and says whether [`wait`](Self::wait) would now return at once.
    ///
    /// If a timeout above zero passes, the call counts as given up: see [`Process`](crate::Process).
    pub fn is_done_within(&self, timeout: Duration) -> bool {
        self.lane.wait(self.call, Some(timeout)).is_some()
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
        let Some(parcel) = self.parcel.take() else { return Err(Error::Cancelled.into()) };
        // This fails only when the device can no longer touch the parcel.
        self.wait_for_end()?;
        if let Some(extras) = &self.extras {
            passed(extras.gate.as_deref())?;
        }
        let value = ReplySlot::in_parcel(&parcel, self.room).read(&self.lane.link, read)?;
        for (offset, bytes) in self.extras.iter_mut().flat_map(|extras| &mut extras.outputs) {
            parcel.download(*offset, bytes);
        }
        self.lane.recycle(parcel);
        Ok(value)
    }
}

impl Drop for Pending<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(parcel) = self.parcel.take() {
            self.lane.leave_unread(self.call, parcel, self.room);
        }
    }
}

impl fmt::Debug for Pending<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending").field("call", &self.call).finish_non_exhaustive()
    }
}

impl<'a> PendingExt<'a> for Pending<'a> {
    fn linger(&self, timeout: Duration) {
        if self.lane.link.origin.is_here() {
            self.lane.block(Some(timeout), || self.lane.progress(self.call));
        }
    }

    fn ends_without_sleeping(&self) -> bool {
        self.lane.ends_without_sleeping(self.call)
    }

    #[inline]
    fn wait_for_end(&self) -> Result<()> {
        self.lane.finish(self.call).map_err(|error| self.site.attach(error))
    }

    fn may_have_begun(&self) -> bool {
        self.lane.may_have_begun(self.call)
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
            lane: self.lane.clone(),
            call,
            parcel: self.parcel.take(),
            room,
            site,
            extras: None,
        };
        event.add_listener(Box::new(move |outcome| {
            let lane = pending.lane.clone();
            let deliver = |reply: &[u8]| {
                read(reply);
                Ok(())
            };
            // The system's refusal of a thread is the one failure that the call's event does not show.
            if let Ok(Err(failure)) | Err(failure @ Error::Os { .. }) =
                outcome.map(|()| pending.wait_with(deliver))
            {
                lane.returns.lock().unheard.get_or_insert(failure);
            }
        }));
    }
}
