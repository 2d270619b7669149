//! A call that has been submitted, and not yet waited for.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use super::lane::Lane;
use super::launch::Site;
use super::reply::ReplySlot;
use crate::event::{Latch, passed};
use crate::memory::Block;
use crate::{Error, Event, Result};

/// A call on its way. Its slices stay borrowed until it is waited for or dropped.
///
/// Dropping it does not cancel the call: it only discards the reply and copies nothing back.
#[must_use = "waiting is what reports a failure and copies slices back"]
pub struct Pending<'a> {
    pub(super) lane: Arc<Lane>,
    pub(super) call: u64,
    pub(super) gate: Option<Arc<Latch>>,
    /// Until the reply has been read.
    pub(super) parcel: Option<Block>,
    pub(super) room: usize,
    pub(super) outputs: SmallVec<[(usize, &'a mut [u8]); 1]>,
    pub(super) site: Site,
}

impl Pending<'_> {
    /// The end of the call.
    pub fn event(&self) -> Event {
        Event::of_call(&self.lane, self.call, self.gate.clone())
    }

    /// Waits at most `timeout`, and says whether [`wait`](Self::wait) would now return at once.
    #[inline]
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
        let ran = self.lane.wait(self.call, None).unwrap_or(Err(Error::Cancelled));
        ran.map_err(|error| self.site.attach(error))?;
        let parcel = self.parcel.take().ok_or(Error::Cancelled)?;
        passed(self.gate.as_deref())?;
        let value = ReplySlot::in_parcel(&parcel, self.room).read(&self.lane.link, read)??;
        for (offset, bytes) in &mut self.outputs {
            parcel.read(*offset, bytes);
        }
        self.lane.returns.lock().recycle(parcel);
        Ok(value)
    }

    /// Like dropping, except that `read` is given the reply when it comes, as a callback would be.
    pub fn detach(mut self, read: impl FnOnce(&[u8]) + Send + 'static) {
        let Self { call, room, site, .. } = self;
        let (lane, gate, parcel) = (self.lane.clone(), self.gate.take(), self.parcel.take());
        let pending = Pending { lane, call, gate, parcel, room, outputs: SmallVec::new(), site };
        pending.event().listen(Box::new(move |outcome| {
            let lane = pending.lane.clone();
            if outcome.is_ok()
                && let Err(failure) = pending.wait_with(|reply| {
                    read(reply);
                    Ok(())
                })
            {
                lane.returns.lock().unheard.get_or_insert(failure);
            }
        }));
    }
}

impl Drop for Pending<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(parcel) = self.parcel.take()
            && self.lane.link.check().is_ok()
        {
            self.lane.returns.lock().leave_parcel(self.call, parcel, self.room);
        }
    }
}

impl fmt::Debug for Pending<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending").field("call", &self.call).finish_non_exhaustive()
    }
}
