//! The fixed amount of memory with which a dispatch lets crowded granules remember more.
//!
//! With it, a small test is as a rule checked in full. It is given back when the dispatch ends.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::allocation::Allocation;
use super::history::{History, ROOM};
use super::record::Record;
use crate::access::AccessKind;
use crate::order::Stamp;

/// In bytes.
const RESERVE: usize = 1 << 20;
/// A store is compared with every record of its granule, so time limits their number too.
const MOST_DOUBLINGS: u8 = 4;
/// What has only been read gets none of it in an allocation that is larger than this. That is most
/// likely an input, and would use it all up.
const SMALL: u64 = 64 << 10;

pub(crate) struct Reserve {
    pub(super) is_bounded: bool,
    /// In records.
    left: AtomicUsize,
    /// The granules that have got any.
    grown: Mutex<Vec<(Arc<Allocation>, u64)>>,
}

impl Reserve {
    pub(crate) fn new(is_bounded: bool) -> Self {
        let left = AtomicUsize::new(RESERVE / size_of::<Record>());
        Self { is_bounded, left, grown: Mutex::default() }
    }

    #[cfg(test)]
    pub(super) fn use_up(&self) {
        self.left.store(0, Relaxed);
    }

    /// Doubles the room of the full `history` of the granule at `address`, if it may.
    #[inline(always)]
    pub(super) fn extend(
        &self,
        history: &mut History,
        allocation: &Arc<Allocation>,
        address: u64,
        now: Stamp,
    ) -> bool {
        let more = ROOM << history.doublings;
        let is_granted = !self.is_bounded
            || history.doublings < MOST_DOUBLINGS
                && (allocation.end - allocation.start <= SMALL
                    || !history.is_harmless_to(AccessKind::Load))
                // One wave that walks along a row would gain nothing but longer searches.
                && !history.begins_with(now)
                && self.left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(more)).is_ok();
        if is_granted {
            if history.doublings == 0 {
                self.grown.lock().push((allocation.clone(), address));
            }
            history.doublings += 1;
        }
        is_granted
    }
}

impl Drop for Reserve {
    fn drop(&mut self) {
        for (allocation, address) in self.grown.get_mut().drain(..) {
            allocation.with_granule(address, |granule| granule.history.shrink());
        }
    }
}
