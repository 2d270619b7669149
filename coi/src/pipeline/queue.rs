//! The writing end of a pipeline's ring, and what happens when the ring is full.
//!
//! While the device makes progress, the caller waits for room, which keeps the ring small and in
//! the cache. If the device makes none, it may be waiting for something that the caller has yet to
//! do. The queue then moves to a larger ring.
//!
//! Invariant: there is always room for the record that tells the device to switch rings.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use offlane_channel::{Futex, Producer, SharedWords, footprint};

use super::state::PipelineState;
use crate::memory::Region;
use crate::wire::control::Request;
use crate::wire::pipeline::{RING, ring_bytes};
use crate::wire::record::Record;
use crate::{Error, Result};

/// How long a full ring must stand still before it is replaced.
const PATIENCE: Duration = Duration::from_millis(10);
const GROWTH: usize = 4;

/// Room for half a million short calls. When that is full, the caller waits.
const MAX_WORDS: usize = 4 << 20;

const RESERVE: usize = footprint(Record::WORDS);

pub(super) struct Queue(Producer<SharedWords>);

impl Queue {
    pub(super) fn new(pipeline: &PipelineState) -> Result<Self> {
        Self::over(&pipeline.region, RING)
    }

    fn over(region: &Region, bytes: Range<usize>) -> Result<Self> {
        let producer =
            SharedWords::new(region.memory.clone(), bytes.clone()).and_then(Producer::new);
        producer
            .map(Self)
            .ok_or_else(|| Error::Invalid(format!("bytes {bytes:?} cannot hold a ring")))
    }

    /// Fails only if the process is dead by the time it returns.
    #[inline(always)]
    pub(super) fn push(
        &mut self,
        pipeline: &PipelineState,
        record: Record,
        body: &[u64],
    ) -> Result<()> {
        let needed = footprint(Record::WORDS + body.len()) + RESERVE;
        if self.0.has_room(needed) != Ok(true) {
            self.make_room(pipeline, needed)?;
        }
        self.push_reserved(pipeline, record, body)
    }

    #[inline(always)]
    fn push_reserved(
        &mut self,
        pipeline: &PipelineState,
        record: Record,
        body: &[u64],
    ) -> Result<()> {
        if self.0.push([body, &record.encode()]) == Ok(true) {
            Ok(())
        } else {
            Err(pipeline.link.kill_as_corrupt())
        }
    }

    #[cold]
    fn make_room(&mut self, pipeline: &PipelineState, needed: usize) -> Result<()> {
        // Only a call's record rings the doorbell, and the ring may be full of other records.
        pipeline.header().work.ring(&Futex);
        loop {
            // Refilling in bulk keeps the two ends off each other's cache lines.
            let plenty = needed.max(self.0.capacity() / 4);
            pipeline.block(Some(PATIENCE), || {
                (self.0.has_room(plenty) != Ok(false) || pipeline.link.death().is_some())
                    .then_some(())
            });
            pipeline.link.check()?;
            if self.0.has_room(needed).map_err(|_| pipeline.link.kill_as_corrupt())?
                || self.grow(pipeline)?
            {
                return Ok(());
            }
        }
    }

    /// Returns `false` at the limit, or if there is no memory for a larger ring.
    fn grow(&mut self, pipeline: &PipelineState) -> Result<bool> {
        let words = self.0.capacity() * GROWTH;
        if words > MAX_WORDS {
            return Ok(false);
        }
        let bytes = ring_bytes(words);
        let Ok(region) = Region::share(&pipeline.link, "offlane-ring", bytes, |_| (), Request::Map)
        else {
            return Ok(false);
        };
        let larger = Self::over(&region, 0..bytes)?;
        self.push_reserved(
            pipeline,
            Record::Switch { region: region.address.get(), bytes: bytes as u64 },
            &[],
        )?;
        *self = larger;
        // By the end of the next call the device has switched, and holds the mapping itself.
        pipeline.keep(pipeline.pushed() + 1, Arc::new(region));
        Ok(true)
    }
}
