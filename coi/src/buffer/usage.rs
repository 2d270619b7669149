//! Which unfinished work touches which bytes of a buffer.
//!
//! Calls on one lane finish in order, so a lane needs only its last read and its last write, each
//! with a range that covers the earlier ones. The record therefore does not grow with the queue.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::Access;
use crate::Event;
use crate::pipeline::Lane;

#[derive(Default)]
pub(super) struct Usage {
    lanes: SmallVec<[LaneUsage; 1]>,
    /// The last deferred host operation. It counts as a write of everything.
    pub(super) deferred: Option<Event>,
}

struct LaneUsage {
    lane: Arc<Lane>,
    read: Touch,
    write: Touch,
}

/// Call zero stands for none: it has always finished.
#[derive(Default)]
struct Touch {
    call: u64,
    bytes: Range<usize>,
}

impl Touch {
    fn call_over(&self, bytes: &Range<usize>) -> u64 {
        if self.bytes.start < bytes.end && bytes.start < self.bytes.end { self.call } else { 0 }
    }
}

impl LaneUsage {
    fn last_call(&self) -> u64 {
        self.read.call.max(self.write.call)
    }
}

impl Usage {
    /// Adds to `found` the unfinished work that must precede `access` to `bytes`, other than on `own`.
    pub(super) fn hazards(
        &self,
        bytes: &Range<usize>,
        access: Access,
        own: Option<&Arc<Lane>>,
        found: &mut Vec<Event>,
    ) {
        for other in
            self.lanes.iter().filter(|other| own.is_none_or(|own| !Arc::ptr_eq(own, &other.lane)))
        {
            let read = if access == Access::Write { other.read.call_over(bytes) } else { 0 };
            let call = other.write.call_over(bytes).max(read);
            if !other.lane.has_finished(call) {
                found.push(Event::of_call(&other.lane, call, None));
            }
        }
        found.extend(self.deferred.iter().filter(|event| !event.is_done()).cloned());
    }

    pub(super) fn record(
        &mut self,
        bytes: Range<usize>,
        access: Access,
        lane: &Arc<Lane>,
        call: u64,
    ) {
        self.deferred.take_if(|event| event.is_done());
        let index =
            self.lanes.iter().position(|it| Arc::ptr_eq(&it.lane, lane)).unwrap_or_else(|| {
                self.lanes.retain(|other| !other.lane.has_finished(other.last_call()));
                self.lanes.push(LaneUsage {
                    lane: lane.clone(),
                    read: Touch::default(),
                    write: Touch::default(),
                });
                self.lanes.len() - 1
            });
        let usage = &mut self.lanes[index];
        let touch = if access == Access::Write { &mut usage.write } else { &mut usage.read };
        if touch.bytes != bytes {
            let covered = touch.bytes.start.min(bytes.start)..touch.bytes.end.max(bytes.end);
            touch.bytes = if lane.has_finished(touch.call) { bytes } else { covered };
        }
        touch.call = call;
    }

    /// The last call on each lane that has yet to finish with the buffer.
    pub(super) fn unfinished(&self) -> impl Iterator<Item = (&Arc<Lane>, u64)> {
        self.lanes
            .iter()
            .map(|it| (&it.lane, it.last_call()))
            .filter(|(lane, call)| !lane.has_finished(*call))
    }
}
