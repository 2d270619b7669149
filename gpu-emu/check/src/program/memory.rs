//! The methods through which the [`Checker`] learns who uses the program's memory, and answers
//! whether a use races.
//!
//! Each method ignores an address that lies in no allocation.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{Block, Clock, Mode, RacingAccess, Work};
use crate::checker::Checker;
use crate::shadow::{Allocation, JunkWords};

impl Checker {
    /// Sets whether the allocation that holds `address` is searched for races between one [`Work`]
    /// and another. Only the program's own memory should be, because a runtime orders the uses of
    /// its memory in ways that the checker cannot see.
    pub fn follow(&self, address: u64, is_followed: bool) {
        self.allocation(address).inspect(|it| it.ownership.is_followed.store(is_followed, Relaxed));
    }

    /// Forgets all that has happened to the allocation that holds `address`. Give `junk` if the
    /// host can write the allocation without the checker's knowledge. Its words then count as
    /// uninitialised for as long as they hold junk.
    pub fn renew(&self, address: u64, junk: Option<JunkWords>) {
        if let Some(old) = self.allocation(address) {
            let mut new = Allocation::new(old.start, old.end - old.start, old.contents);
            new.junk = junk;
            self.insert(new);
        }
    }

    /// Forgets which work has used the allocation that holds `address`, since it has a new owner.
    pub fn forget_uses(&self, address: u64) {
        self.allocation(address).inspect(|it| it.forget_uses());
    }

    /// Notes that `work` uses `range` without running a kernel, and returns the first access that
    /// races with this use.
    pub fn used(&self, work: &Arc<Work>, mode: Mode, range: Range<u64>) -> Option<RacingAccess> {
        self.allocation(range.start)
            .filter(|it| it.is_followed_for(work))?
            .note_use(work, mode, range)
    }

    /// Returns the first access that races with the host's own access to `range`, given that the
    /// host has waited only for the work that `completed` covers.
    pub fn against_host(
        &self,
        range: Range<u64>,
        writes: bool,
        completed: &Clock,
    ) -> Option<RacingAccess> {
        self.allocation(range.start)?.against_host(range, writes, completed)
    }

    /// Notes that a pool has handed out `range`. From now on, kernels must stay within the blocks
    /// of that allocation.
    pub fn add_block(&self, range: Range<u64>) {
        let Some(allocation) = self.allocation(range.start) else { return };
        let is_whole = range == (allocation.start..allocation.end);
        allocation.ownership.blocks.write().insert(range);
        allocation.ownership.is_divided.store(!is_whole, Relaxed);
    }

    /// Notes that the block which begins at `start` has been returned to its pool. Its bytes now
    /// count as uninitialised.
    pub fn free_block(&self, start: u64) {
        let Some(allocation) = self.allocation(start) else { return };
        let Some(range) = allocation.ownership.blocks.write().free(start) else { return };
        allocation.ownership.is_divided.store(true, Relaxed);
        allocation.forget_contents(range);
    }

    /// Lets kernels use all of the allocation that holds `address` again.
    pub fn forget_blocks(&self, address: u64) {
        let Some(allocation) = self.allocation(address) else { return };
        allocation.ownership.is_divided.store(false, Relaxed);
        *allocation.ownership.blocks.write() = Default::default();
    }

    /// The block that an access to `address` was likely meant for, if a pool divides that allocation.
    pub fn block_near(&self, address: u64) -> Option<Block> {
        let allocation = self.allocation(address).filter(|it| it.is_divided())?;
        allocation.ownership.blocks.read().near(address).cloned()
    }
}
