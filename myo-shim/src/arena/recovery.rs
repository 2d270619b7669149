//! Making the default arena usable again after a device has died in it.
//!
//! The default arena cannot be destroyed, so the next process to join the heap takes over the dead
//! process's locks. The poison then moves from the arena to the values that may be half changed.
//! That is the one value that was being written, if it is known, and otherwise every value. Each
//! value stores the arena's *epoch*, a count of recoveries, from when it was created. It is
//! poisoned if that differs from the arena's current epoch.

#![allow(unsafe_code)]

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::{Arena, Heap, Result};

/// An epoch that no arena ever reaches, which marks a single value as poisoned.
const LOST_EPOCH: u32 = u32::MAX;

impl Heap {
    /// If this process dies part of the way through, it is the dead holder of the locks, and the
    /// next process starts again.
    pub(crate) fn recover_default_arena(self) -> Result<()> {
        let (me, arena) = (self.me()?, self.default_arena());
        let locks = arena.locks();
        let taken @ [owner, writer, free_lists] = locks.map(|lock| lock.take_over(self, me));
        if !taken.contains(&true) {
            return Ok(());
        }
        let (state, _exposed) = (arena.0, arena.expose());
        state.has_recovered.store(true, SeqCst);
        match std::ptr::with_exposed_provenance::<AtomicU32>(state.access.written.load(SeqCst)) {
            // SAFETY: the dead process had a guard on that value. Its last handle would have
            // cleared the address, and frees nothing in a poisoned arena.
            epoch if writer && !owner && !epoch.is_null() => unsafe {
                (*epoch).store(LOST_EPOCH, SeqCst)
            },
            _ if writer || owner => _ = state.epoch.fetch_add(1, SeqCst),
            _ => {}
        }
        if writer {
            state.access.written.store(0, SeqCst);
        }
        if free_lists {
            arena.repair_free_lists(self.0);
        }
        arena.clear_poison(self);
        locks
            .into_iter()
            .zip(taken)
            .filter(|(_, taken)| *taken)
            .for_each(|(lock, _)| lock.unlock());
        Ok(())
    }
}

impl Arena {
    /// The epoch of a value that is made now.
    #[inline]
    pub(crate) fn epoch(self) -> u32 {
        self.0.epoch.load(Relaxed)
    }

    /// Whether a recovery has poisoned the value that has `epoch`. Before the first recovery, the
    /// epoch is not read.
    #[inline]
    pub(crate) fn has_lost(self, epoch: &AtomicU32) -> bool {
        self.0.has_recovered.load(Relaxed) && epoch.load(Relaxed) != self.epoch()
    }

    /// Notes that the write guard which this thread has just taken reaches only the value with `epoch`.
    #[inline]
    pub(crate) fn confine_writes_to(self, epoch: &AtomicU32) {
        self.0.access.written.store(std::ptr::from_ref(epoch).expose_provenance(), Relaxed);
    }

    /// Notes that the value with `epoch` is being freed, though a guard on it may have been leaked.
    #[inline]
    pub(crate) fn forget_value(self, epoch: &AtomicU32) {
        let (written, address) = (&self.0.access.written, std::ptr::from_ref(epoch).addr());
        if written.load(Relaxed) == address {
            written.store(0, SeqCst);
        }
    }
}
