//! Tracking which unfinished work reads or writes which bytes of a buffer.
//!
//! The calls of a pipeline finish in order. So it is enough to keep each pipeline's last read and
//! last write, each with a range that also covers the earlier ones. The record therefore does not
//! grow with the queue.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::Access;
use crate::Event;
use crate::pipeline::PipelineState;

#[derive(Default)]
pub(super) struct Usage {
    pipelines: SmallVec<[PipelineUsage; 1]>,
    /// The last deferred host operation. It counts as a write of everything.
    pub(super) deferred: Option<Event>,
}

struct PipelineUsage {
    pipeline: Arc<PipelineState>,
    read: LastAccess,
    write: LastAccess,
}

/// A call and the bytes that it uses. Call zero means none, and always counts as finished.
#[derive(Default)]
struct LastAccess {
    call: u64,
    bytes: Range<usize>,
}

impl LastAccess {
    fn call_over(&self, bytes: &Range<usize>) -> u64 {
        if self.bytes.start < bytes.end && bytes.start < self.bytes.end { self.call } else { 0 }
    }
}

impl PipelineUsage {
    fn last_call(&self) -> u64 {
        self.read.call.max(self.write.call)
    }
}

impl Usage {
    /// Adds to `found` the unfinished work that must precede `access` to `bytes`, except that of
    /// the pipeline `own`.
    pub(super) fn hazards(
        &self,
        bytes: &Range<usize>,
        access: Access,
        own: Option<&Arc<PipelineState>>,
        found: &mut Vec<Event>,
    ) {
        for other in self
            .pipelines
            .iter()
            .filter(|other| own.is_none_or(|own| !Arc::ptr_eq(own, &other.pipeline)))
        {
            let read = if access == Access::Write { other.read.call_over(bytes) } else { 0 };
            let call = other.write.call_over(bytes).max(read);
            if !other.pipeline.has_finished(call) {
                found.push(Event::of_call(&other.pipeline, call, None));
            }
        }
        found.extend(self.deferred.iter().filter(|event| !event.is_done()).cloned());
    }

    pub(super) fn record(
        &mut self,
        bytes: Range<usize>,
        access: Access,
        pipeline: &Arc<PipelineState>,
        call: u64,
    ) {
        self.deferred.take_if(|event| event.is_done());
        let index = self
            .pipelines
            .iter()
            .position(|it| Arc::ptr_eq(&it.pipeline, pipeline))
            .unwrap_or_else(|| {
                self.pipelines.retain(|other| !other.pipeline.has_finished(other.last_call()));
                self.pipelines.push(PipelineUsage {
                    pipeline: pipeline.clone(),
                    read: LastAccess::default(),
                    write: LastAccess::default(),
                });
                self.pipelines.len() - 1
            });
        let usage = &mut self.pipelines[index];
        let touch = if access == Access::Write { &mut usage.write } else { &mut usage.read };
        if touch.bytes != bytes {
            let covered = touch.bytes.start.min(bytes.start)..touch.bytes.end.max(bytes.end);
            touch.bytes = if pipeline.has_finished(touch.call) { bytes } else { covered };
        }
        touch.call = call;
    }

    /// The last call on each pipeline that has yet to finish with the buffer.
    pub(super) fn unfinished(&self) -> impl Iterator<Item = (&Arc<PipelineState>, u64)> {
        self.pipelines
            .iter()
            .map(|it| (&it.pipeline, it.last_call()))
            .filter(|(pipeline, call)| !pipeline.has_finished(*call))
    }
}
