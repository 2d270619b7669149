//! Parcels: the block of the arena that a call's reply and staged slices travel in.
//!
//! A pipeline takes them from a stock of its own, with no lock. They come back through the lane's
//! [`Returns`], since any thread may finish with one, and the stock is refilled from there in bulk.
//! A parcel whose call nobody waits for stays there until the call has finished.

use std::any::Any;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use offlane_channel::{CACHE_LINE, PAGE};

use super::lane::Lane;
use super::reply::ReplySlot;
use crate::memory::{Arena, Block, Purpose};
use crate::{Error, Placement, Result};

/// Boxed, because it is moved far more often than it is made.
pub(super) type Parcel = Box<Block>;

/// Stocked sizes are the powers of two from a cache line to this. Beyond it, a copy dwarfs a trip
/// to the arena.
const LARGEST: usize = 64 << 10;
const CLASSES: usize = (LARGEST / CACHE_LINE).ilog2() as usize + 1;

/// The most that a lane keeps for reuse.
const SPARE_BYTES: usize = 8 << 20;

#[inline]
fn class_of(size: usize) -> usize {
    size.div_ceil(CACHE_LINE).next_power_of_two().ilog2() as usize
}

#[derive(Default)]
pub(super) struct Stock([Vec<Parcel>; CLASSES]);

impl Stock {
    /// A parcel of at least `size` bytes, aligned to its size or to a page.
    #[inline]
    pub(super) fn take(&mut self, lane: &Lane, size: usize) -> Result<Parcel> {
        if size > LARGEST {
            return large(lane, size);
        }
        let class = class_of(size);
        self.0[class].pop().map_or_else(|| self.refill(lane, class), Ok)
    }

    #[inline]
    pub(super) fn put(&mut self, parcel: Parcel) {
        if parcel.size() <= LARGEST {
            self.0[class_of(parcel.size())].push(parcel);
        }
    }

    #[cold]
    fn refill(&mut self, lane: &Lane, class: usize) -> Result<Parcel> {
        let (shelf, size) = (&mut self.0[class], CACHE_LINE << class);
        {
            let mut returns = lane.returns.lock();
            returns.sweep(lane);
            std::mem::swap(shelf, &mut returns.spare[class]);
            returns.spare_bytes -= shelf.len() * size;
        }
        if let Some(parcel) = shelf.pop() {
            return Ok(parcel);
        }
        let mut parcel =
            Arena::allocate(&lane.link, size.max(PAGE), Purpose::Bookkeeping, Placement::Pooled)?;
        while parcel.size() > size {
            shelf.push(Box::new(parcel.split_off(size)));
        }
        Ok(Box::new(parcel))
    }
}

#[cold]
fn large(lane: &Lane, size: usize) -> Result<Parcel> {
    Arena::allocate(&lane.link, size, Purpose::Data, Placement::Pooled)
        .inspect(Block::warm)
        .map(Box::new)
}

enum Leftover {
    /// Its reply has `room` bytes, and has not been read.
    Parcel {
        parcel: Parcel,
        room: usize,
    },
    Other {
        _kept: Arc<dyn Any + Send + Sync>,
    },
}

#[derive(Default)]
pub(super) struct Returns {
    spare: [Vec<Parcel>; CLASSES],
    spare_bytes: usize,
    /// Sorted by the call that each must outlive. Nearly all come in that order.
    in_flight: VecDeque<(u64, Leftover)>,
    stragglers: BTreeMap<u64, Vec<Leftover>>,
    /// The first failure of a call that nobody waited for.
    pub(super) unheard: Option<Error>,
}

impl Returns {
    #[inline]
    fn recycle(&mut self, parcel: Parcel) {
        if parcel.size() <= LARGEST && self.spare_bytes + parcel.size() <= SPARE_BYTES {
            self.spare_bytes += parcel.size();
            self.spare[class_of(parcel.size())].push(parcel);
        }
    }

    #[inline]
    fn leave(&mut self, call: u64, leftover: Leftover) {
        if self.in_flight.back().is_none_or(|(last, _)| *last <= call) {
            self.in_flight.push_back((call, leftover));
        } else {
            self.stragglers.entry(call).or_default().push(leftover);
        }
    }

    fn sweep(&mut self, lane: &Lane) {
        while let Some((_, leftover)) =
            self.in_flight.pop_front_if(|(call, _)| lane.has_finished(*call))
        {
            self.settle(lane, leftover);
        }
        while let Some(first) =
            self.stragglers.first_entry().filter(|first| lane.has_finished(*first.key()))
        {
            first.remove().into_iter().for_each(|leftover| self.settle(lane, leftover));
        }
    }

    #[inline]
    fn settle(&mut self, lane: &Lane, leftover: Leftover) {
        if let Leftover::Parcel { parcel, room } = leftover {
            if let Err(failure) = ReplySlot::in_parcel(&parcel, room).discard(&lane.link) {
                self.unheard.get_or_insert(failure);
            }
            self.recycle(parcel);
        }
    }

    /// After the death: frees everything, and remembers the first call that nobody saw fail.
    pub(super) fn write_off(&mut self, lane: &Lane) {
        self.sweep(lane);
        let Self { in_flight, stragglers, unheard, .. } = std::mem::take(self);
        let stragglers = stragglers
            .into_iter()
            .flat_map(|(call, leftovers)| leftovers.into_iter().map(move |it| (call, it)));
        let unread = in_flight
            .into_iter()
            .chain(stragglers)
            .filter(|(_, it)| matches!(it, Leftover::Parcel { .. }));
        self.unheard =
            unheard.or_else(|| unread.map(|(call, _)| call).min().map(|call| lane.failure(call)));
    }
}

impl Lane {
    /// Takes back the parcel of a call whose reply has been read.
    pub(super) fn recycle(&self, parcel: Parcel) {
        self.returns.lock().recycle(parcel);
    }

    /// Takes back the parcel of a call that nobody will wait for.
    pub(super) fn leave_unread(&self, call: u64, parcel: Parcel, room: usize) {
        if !self.link.origin.is_here() {
            return;
        }
        let mut returns = self.returns.lock();
        returns.leave(call, Leftover::Parcel { parcel, room });
        // Otherwise the next launches see to it.
        if self.link.death().is_some() {
            returns.write_off(self);
        } else if self.is_closed() {
            returns.sweep(self);
        }
    }

    /// Keeps `value` alive until call number `call` has finished.
    pub(crate) fn keep(&self, call: u64, value: Arc<dyn Any + Send + Sync>) {
        let mut returns = self.returns.lock();
        returns.sweep(self);
        returns.leave(call, Leftover::Other { _kept: value });
    }

    /// Lets go of what was kept for calls that have finished.
    pub(crate) fn sweep(&self) {
        self.returns.lock().sweep(self);
    }
}
