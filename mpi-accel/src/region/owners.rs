//! Who owns a row or a slot, and whether that owner is still alive.
//!
//! The users of a region share no process ids and no clock. So each locks a random byte of the
//! file, and the kernel releases that lock when the last process with that open file is gone. The
//! byte's offset is the user's *signature*, which it writes into whatever it owns. Locks are not
//! visible from one guest to another, so a signature also names its lock *domain*. Only an owner in
//! the same domain is ever judged to be dead.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use libc::{F_OFD_GETLK, F_OFD_SETLK, F_RDLCK, F_UNLCK, F_WRLCK};

use super::layout::Side;
use crate::sys::{self, Fd};

const OFFSET_BITS: u32 = 40;
const OFFSET_MASK: u64 = (1 << OFFSET_BITS) - 1;

/// The signature of a process that has opened the region, and of those forked from it. Never zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Holder(u64);

impl Holder {
    /// Takes a new lock. `domain` is the same for all who can see each other's locks.
    pub(super) fn register(file: Fd, domain: u64) -> Self {
        let offset = sys::random() & OFFSET_MASK | 1;
        let locked = sys::lock_byte(file, F_OFD_SETLK, F_RDLCK, offset).is_ok();
        Self(if locked { domain } else { sys::random() } & !OFFSET_MASK | offset)
    }

    /// Whether `other` is certainly gone.
    pub(super) fn outlives(self, other: Self, file: Fd) -> bool {
        other != self
            && (other.0 ^ self.0) & !OFFSET_MASK == 0
            && sys::lock_byte(file, F_OFD_GETLK, F_WRLCK, other.0 & OFFSET_MASK) == Ok(F_UNLCK)
    }
}

/// The owner of each side of a row or a slot, which is free when neither side has one.
#[repr(C)]
pub(crate) struct Owners([AtomicU64; 2]);

impl Owners {
    pub(crate) fn holder(&self, side: Side) -> Option<Holder> {
        Some(self.0[side as usize].load(SeqCst)).filter(|&word| word != 0).map(Holder)
    }

    /// Claims a side, if neither has an owner.
    pub(super) fn take_first(&self, side: Side, holder: Holder) -> bool {
        let alone = || self.holder(side.other()).is_none();
        if self.holder(side).is_some() || !alone() || !self.join(side, holder) {
            return false;
        }
        let first = alone();
        if !first {
            self.leave(side, holder);
        }
        first
    }

    /// Claims a side, if it has no owner.
    pub(crate) fn join(&self, side: Side, holder: Holder) -> bool {
        self.0[side as usize].compare_exchange(0, holder.0, SeqCst, SeqCst).is_ok()
    }

    /// Releases a side, if `holder` owns it.
    pub(crate) fn leave(&self, side: Side, holder: Holder) {
        let _ = self.0[side as usize].compare_exchange(holder.0, 0, SeqCst, SeqCst);
    }
}
