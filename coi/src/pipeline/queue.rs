//! The writing end of a lane's ring, and what happens when it is full.
//!
//! While the device makes progress the caller waits, which keeps the ring small and warm. When it
//! makes none, it may be waiting for something that the caller has yet to do, so the queue moves to
//! a larger ring. Invariant: there is always room for the record that says so.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use offlane_channel::{Futex, Producer, SharedWords, footprint};

use super::lane::Lane;
use crate::memory::Region;
use crate::wire::control::Request;
use crate::wire::lane::{RING, ring_bytes};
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
    pub(super) fn new(lane: &Lane) -> Result<Self> {
        Self::over(&lane.region, RING)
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
    pub(super) fn push(&mut self, lane: &Lane, record: Record, body: &[u64]) -> Result<()> {
        let needed = footprint(Record::WORDS + body.len()) + RESERVE;
        if self.0.has_room(needed) != Ok(true) {
            self.make_room(lane, needed)?;
        }
        self.push_reserved(lane, record, body)
    }

    #[inline(always)]
    fn push_reserved(&mut self, lane: &Lane, record: Record, body: &[u64]) -> Result<()> {
        if self.0.push([body, &record.encode()]) == Ok(true) {
            Ok(())
        } else {
            Err(lane.link.condemn())
        }
    }

    #[cold]
    fn make_room(&mut self, lane: &Lane, needed: usize) -> Result<()> {
        // The records before a call do not ring, and may be all that is in there.
        lane.header().work.ring(&Futex);
        loop {
            // Refilling in bulk keeps the two ends off each other's cache lines.
            let plenty = needed.max(self.0.capacity() / 4);
            lane.block(Some(PATIENCE), || {
                (self.0.has_room(plenty) != Ok(false) || lane.link.death().is_some()).then_some(())
            });
            lane.link.check()?;
            if self.0.has_room(needed).map_err(|_| lane.link.condemn())? || self.grow(lane)? {
                return Ok(());
            }
        }
    }

    /// Returns `false` at the limit, or if there is no memory for a larger ring.
    fn grow(&mut self, lane: &Lane) -> Result<bool> {
        let words = self.0.capacity() * GROWTH;
        if words > MAX_WORDS {
            return Ok(false);
        }
        let bytes = ring_bytes(words);
        let Ok(region) = Region::share(&lane.link, "offlane-ring", bytes, |_| (), Request::Map)
        else {
            return Ok(false);
        };
        let larger = Self::over(&region, 0..bytes)?;
        self.push_reserved(
            lane,
            Record::Switch { region: region.address.get(), bytes: bytes as u64 },
            &[],
        )?;
        *self = larger;
        // By the end of the next call the device has switched, and holds the mapping itself.
        lane.keep(lane.pushed() + 1, Arc::new(region));
        Ok(true)
    }
}
