//! The *reserve*: a fixed amount of memory that each dispatch can spend on longer histories for
//! granules that are accessed often.
//!
//! With the reserve, a small test is usually checked in full. The memory is freed when the dispatch
//! ends.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::allocation::Allocation;
use super::history::{History, ROOM};
use super::record::Record;
use crate::access::AccessKind;
use crate::order::Stamp;

/// The size of the reserve, in bytes.
const RESERVE: usize = 1 << 20;
/// Limits the length of a history, because every store is compared with all its records.
const MOST_DOUBLINGS: u8 = 4;
/// In an allocation of more bytes than this, a granule that has only been read gets none of the
/// reserve. Such an allocation is most likely an input, and would use it all up.
const SMALL: u64 = 64 << 10;

pub(crate) struct Reserve {
    pub(super) is_bounded: bool,
    /// The number of records that can still be granted.
    left: AtomicUsize,
    /// The granules whose histories have been extended.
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

    /// Tries to double the limit of the full `history` of the granule at `address`, and returns
    /// whether it did so.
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
