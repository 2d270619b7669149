//! Staging blocks: the shared memory that carries a call's copied slices to the device, and its
//! reply back.
//!
//! A pipeline takes these blocks from a private cache, with no lock. Any thread may be the last to
//! use one, so they come back through the pipeline's [`Returns`], from which the cache is refilled
//! in bulk. If nobody waits for a call, its block stays there until the call has finished.

use std::any::Any;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use offlane_channel::{CACHE_LINE, PAGE};

use super::reply::ReplySlot;
use super::state::PipelineState;
use crate::memory::{Arena, Block, Purpose};
use crate::{Error, Placement, Result};

/// Boxed, because it is moved far more often than it is made.
pub(super) type StagingBlock = Box<Block>;

/// The cache holds the powers of two from a cache line up to this size. For a larger block,
/// allocating from the arena costs little beside the copy.
const LARGEST: usize = 64 << 10;
const CLASSES: usize = (LARGEST / CACHE_LINE).ilog2() as usize + 1;

/// The most that a pipeline keeps for reuse.
const SPARE_BYTES: usize = 8 << 20;

#[inline]
fn class_of(size: usize) -> usize {
    size.div_ceil(CACHE_LINE).next_power_of_two().ilog2() as usize
}

#[derive(Default)]
pub(super) struct StagingCache([Vec<StagingBlock>; CLASSES]);

impl StagingCache {
    /// A staging block of at least `size` bytes, aligned to its size or to a page.
    #[inline]
    pub(super) fn take(&mut self, pipeline: &PipelineState, size: usize) -> Result<StagingBlock> {
        if size > LARGEST {
            return large(pipeline, size);
        }
        let class = class_of(size);
        self.0[class].pop().map_or_else(|| self.refill(pipeline, class), Ok)
    }

    #[inline]
    pub(super) fn put(&mut self, staging: StagingBlock) {
        if staging.size() <= LARGEST {
            self.0[class_of(staging.size())].push(staging);
        }
    }

    #[cold]
    fn refill(&mut self, pipeline: &PipelineState, class: usize) -> Result<StagingBlock> {
        let (shelf, size) = (&mut self.0[class], CACHE_LINE << class);
        {
            let mut returns = pipeline.returns.lock();
            returns.sweep(pipeline);
            std::mem::swap(shelf, &mut returns.spare[class]);
            returns.spare_bytes -= shelf.len() * size;
        }
        if let Some(staging) = shelf.pop() {
            return Ok(staging);
        }
        let mut staging = Arena::allocate(
            &pipeline.link,
            size.max(PAGE),
            Purpose::Bookkeeping,
            Placement::Pooled,
        )?;
        while staging.size() > size {
            shelf.push(Box::new(staging.split_off(size)));
        }
        Ok(Box::new(staging))
    }
}

#[cold]
fn large(pipeline: &PipelineState, size: usize) -> Result<StagingBlock> {
    Arena::allocate(&pipeline.link, size, Purpose::Data, Placement::Pooled)
        .inspect(Block::warm)
        .map(Box::new)
}

enum Retained {
    /// A block that holds an unread reply of up to `room` bytes.
    StagingBlock {
        staging: StagingBlock,
        room: usize,
    },
    Other {
        _kept: Arc<dyn Any + Send + Sync>,
    },
}

#[derive(Default)]
pub(super) struct Returns {
    spare: [Vec<StagingBlock>; CLASSES],
    spare_bytes: usize,
    /// Sorted by the call that each must outlive. Nearly all come in that order.
    in_flight: VecDeque<(u64, Retained)>,
    stragglers: BTreeMap<u64, Vec<Retained>>,
    /// The first failure of a call that nobody waited for.
    pub(super) unreported: Option<Error>,
}

impl Returns {
    #[inline]
    fn recycle(&mut self, staging: StagingBlock) {
        if staging.size() <= LARGEST && self.spare_bytes + staging.size() <= SPARE_BYTES {
            self.spare_bytes += staging.size();
            self.spare[class_of(staging.size())].push(staging);
        }
    }

    #[inline]
    fn leave(&mut self, call: u64, retained: Retained) {
        if self.in_flight.back().is_none_or(|(last, _)| *last <= call) {
            self.in_flight.push_back((call, retained));
        } else {
            self.stragglers.entry(call).or_default().push(retained);
        }
    }

    fn sweep(&mut self, pipeline: &PipelineState) {
        while let Some((_, retained)) =
            self.in_flight.pop_front_if(|(call, _)| pipeline.has_finished(*call))
        {
            self.settle(pipeline, retained);
        }
        while let Some(first) =
            self.stragglers.first_entry().filter(|first| pipeline.has_finished(*first.key()))
        {
            first.remove().into_iter().for_each(|retained| self.settle(pipeline, retained));
        }
    }

    #[inline]
    fn settle(&mut self, pipeline: &PipelineState, retained: Retained) {
        if let Retained::StagingBlock { staging, room } = retained {
            if let Err(failure) = ReplySlot::in_staging(&staging, room).discard(&pipeline.link) {
                self.unreported.get_or_insert(failure);
            }
            self.recycle(staging);
        }
    }

    /// After the device's death: frees everything, and remembers the first call whose failure
    /// nobody saw.
    pub(super) fn release_all(&mut self, pipeline: &PipelineState) {
        self.sweep(pipeline);
        let Self { in_flight, stragglers, unreported, .. } = std::mem::take(self);
        let stragglers = stragglers
            .into_iter()
            .flat_map(|(call, leftovers)| leftovers.into_iter().map(move |it| (call, it)));
        let unread = in_flight
            .into_iter()
            .chain(stragglers)
            .filter(|(_, it)| matches!(it, Retained::StagingBlock { .. }));
        self.unreported = unreported
            .or_else(|| unread.map(|(call, _)| call).min().map(|call| pipeline.failure(call)));
    }
}

impl PipelineState {
    /// Takes back the staging block of a call whose reply has been read.
    pub(super) fn recycle(&self, staging: StagingBlock) {
        self.returns.lock().recycle(staging);
    }

    /// Takes back the staging block of a call that nobody will wait for.
    pub(super) fn leave_unread(&self, call: u64, staging: StagingBlock, room: usize) {
        if !self.link.origin.is_here() {
            return;
        }
        let mut returns = self.returns.lock();
        returns.leave(call, Retained::StagingBlock { staging, room });
        // If the device is alive, later launches free the block.
        if self.link.death().is_some() {
            returns.release_all(self);
        } else if self.is_closed() {
            returns.sweep(self);
        }
    }

    /// Keeps `value` alive until call number `call` has finished.
    pub(crate) fn keep(&self, call: u64, value: Arc<dyn Any + Send + Sync>) {
        let mut returns = self.returns.lock();
        returns.sweep(self);
        returns.leave(call, Retained::Other { _kept: value });
    }

    /// Lets go of what was kept for calls that have finished.
    pub(crate) fn sweep(&self) {
        self.returns.lock().sweep(self);
    }
}
