//! A reference-counted handle to a value in an arena, which any process can hold.
//!
//! With a single count, its cache line would move to the device and back in every call. So there
//! are two counts. The first handle and its clones use the *near* count. A handle that is sent to
//! another process is a *loan*, and it and its clones use the *far* count. Sending only adds to a
//! number of loans, which is stored beside the near count. The far count starts so high that it
//! cannot reach zero, until the last near handle corrects it by the number of loans. A process that
//! dies leaks its handles, so nothing is ever freed early.

#![allow(unsafe_code)]

mod guard;
mod ticket;

use std::alloc::Layout;
use std::cell::UnsafeCell;
use std::fmt;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicU64};

pub use guard::{ArenaGuard, ReadGuard, WriteGuard};
use offlane_channel::CACHE_LINE;
pub(crate) use ticket::Tickets;

use crate::argument::layout_of;
use crate::{Arena, Error, Heap, Result, Shareable};

const WHILE_NEAR: u64 = 1 << 62;

#[repr(C)]
struct Counts {
    near: AtomicU64,
    lent: AtomicU64,
    /// A digest of the value's type, which is set when the first ticket is made for it.
    fingerprint: AtomicU64,
    /// The arena's epoch when the value was made.
    epoch: AtomicU32,
    _apart: [u8; CACHE_LINE - 3 * size_of::<u64>() - size_of::<u32>()],
    far: AtomicU64,
}

#[repr(C)]
struct Cell<T> {
    counts: Counts,
    value: UnsafeCell<T>,
}

/// A value in the shared heap: an `Arc<RwLock<T>>` across processes, whose lock is its arena's.
///
/// Pass a clone to a kernel, return one from a kernel, or keep one in other shared data. The last
/// handle drops the value. Use one for a whole structure, with [`Box`](crate::Box)es inside it.
#[repr(C)]
pub struct Shared<T> {
    cell: NonNull<Cell<T>>,
    /// A constant, which is here so that a call can borrow the handle's [words](Self::words).
    layout: u64,
    arena: Arena,
    is_far: bool,
}

// SAFETY: as for `Arc<RwLock<T>>`.
unsafe impl<T: Send + Sync> Send for Shared<T> {}
// SAFETY: as for `Arc<RwLock<T>>`.
unsafe impl<T: Send + Sync> Sync for Shared<T> {}

impl<T: Shareable> Shared<T> {
    /// Moves `value` into `arena`.
    pub fn new_in(value: T, arena: Arena) -> Result<Self> {
        let _exposed = arena.expose();
        let cell = arena.allocate(Layout::new::<Cell<T>>())?.cast();
        let [near, lent, fingerprint, far] = [1, 0, 0, WHILE_NEAR].map(AtomicU64::new);
        let counts =
            Counts { near, lent, fingerprint, epoch: arena.epoch().into(), _apart: [0; _], far };
        // SAFETY: the block is new, and has the cell's layout.
        unsafe { cell.write(Cell { counts, value: value.into() }) };
        Ok(Self { cell, layout: layout_of::<T>(), arena, is_far: false })
    }

    /// Counts one more far handle, and returns the address to make it from.
    #[inline]
    pub(crate) fn lend(&self) -> Result<usize> {
        Heap::get()?;
        let (_exposed, counts) = (self.arena.expose(), self.counts());
        if self.is_far { &counts.far } else { &counts.lent }.fetch_add(1, Relaxed);
        Ok(self.cell.expose_provenance().get())
    }

    /// # Safety
    /// `address` is from [`lend`](Self::lend) on a `Shared<T>`. For each loan, only one handle is
    /// made and dropped.
    #[inline]
    pub(crate) unsafe fn from_loan(heap: Heap, address: usize) -> Result<Self> {
        let cell = std::ptr::with_exposed_provenance_mut::<Cell<T>>(address);
        let Some((cell, arena)) = NonNull::new(cell).zip(heap.arena_of(cell)) else {
            return Err(Error::Foreign(address));
        };
        Ok(Self { cell, layout: layout_of::<T>(), arena, is_far: true })
    }
}

impl<T> Shared<T> {
    /// The arena whose lock guards the value.
    pub fn arena(&self) -> Arena {
        self.arena
    }

    /// Whether a device has died while it could change the value, which then cannot be acquired.
    pub fn is_poisoned(&self) -> bool {
        let _exposed = self.arena.expose();
        self.arena.is_poisoned() || self.arena.has_lost(&self.counts().epoch)
    }

    /// Where the value is, in every process.
    pub fn as_ptr(&self) -> *mut T {
        // SAFETY: this only computes an address inside the cell.
        UnsafeCell::raw_get(unsafe { &raw const (*self.cell.as_ptr()).value })
    }

    /// The address that a loan would be of, and the value's layout.
    #[inline]
    pub(crate) fn words(&self) -> &[u64; 2] {
        // SAFETY: those are its first two fields, and they never change.
        unsafe { &*std::ptr::from_ref(self).cast() }
    }

    #[inline]
    fn counts(&self) -> &Counts {
        // SAFETY: this handle keeps the cell alive, and the counts are atomics.
        unsafe { &(*self.cell.as_ptr()).counts }
    }
}

/// A forked child's handles are its parent's, and it can use none of them.
impl<T> Clone for Shared<T> {
    #[inline]
    fn clone(&self) -> Self {
        if Heap::get().is_ok() {
            let (_exposed, counts) = (self.arena.expose(), self.counts());
            if self.is_far { &counts.far } else { &counts.near }.fetch_add(1, Relaxed);
        }
        Self { ..*self }
    }
}

impl<T> Drop for Shared<T> {
    #[inline]
    fn drop(&mut self) {
        let Ok(heap) = Heap::get() else { return };
        let (_exposed, counts) = (self.arena.expose(), self.counts());
        let share = match self.is_far {
            true => 1,
            false if counts.near.fetch_sub(1, AcqRel) == 1 => {
                WHILE_NEAR - counts.lent.load(Relaxed)
            }
            false => return,
        };
        if counts.far.fetch_sub(share, AcqRel) == share && !self.is_poisoned() {
            self.arena.forget_value(&counts.epoch);
            // SAFETY: this was the last handle, and every guard borrows one.
            unsafe {
                self.as_ptr().drop_in_place();
                let _ = heap.free(self.cell.cast());
            }
        }
    }
}

impl<T> fmt::Debug for Shared<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Shared({:p} in {:?})", self.as_ptr(), self.arena)
    }
}
