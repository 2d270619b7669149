//! The storage of a vector. It has three words, like the standard one, because the arena's index
//! shares a word with the capacity.
//!
//! The first `length` items are initialised. With no capacity, the pointer is dangling but aligned,
//! which is valid in every process. Items of size zero never need a block.

#![allow(unsafe_code)]

use std::alloc::Layout;
use std::marker::PhantomData;
use std::ptr::{NonNull, slice_from_raw_parts_mut};

use crate::memory::ARENAS;
use crate::{Arena, Heap, Result};

const FEWEST: usize = 4;

/// # Safety
/// As for [`Heap::free`]. It fails only where leaking is right: after a fork, or with poison.
#[inline]
pub(super) unsafe fn free<T>(block: NonNull<T>) {
    // SAFETY: the caller's promise.
    let _ = Heap::mapped().map(|heap| unsafe { heap.free(block.cast()) });
}

#[repr(C)]
pub(super) struct Buffer<T> {
    start: NonNull<T>,
    length: usize,
    /// The capacity of its block, times [`ARENAS`], plus the arena's index.
    room_and_arena: usize,
    owns: PhantomData<T>,
}

// SAFETY: it owns its items, as the standard vector does.
unsafe impl<T: Send> Send for Buffer<T> {}
// SAFETY: likewise.
unsafe impl<T: Sync> Sync for Buffer<T> {}

impl<T> Buffer<T> {
    pub(super) fn new(arena: Arena) -> Self {
        Self {
            start: NonNull::dangling(),
            length: 0,
            room_and_arena: arena.index(),
            owns: PhantomData,
        }
    }

    pub(super) fn arena(&self) -> Arena {
        let heap = Heap::mapped().expect("a module has no container before it has the heap");
        heap.arena_at(self.room_and_arena % ARENAS)
    }

    fn has_block(&self) -> bool {
        self.room_and_arena >= ARENAS
    }

    #[inline]
    pub(super) fn capacity(&self) -> usize {
        if size_of::<T>() == 0 { usize::MAX } else { self.room_and_arena / ARENAS }
    }

    #[inline]
    pub(super) fn reserve(&mut self, more: usize) -> Result<()> {
        if more <= self.capacity() - self.length { Ok(()) } else { self.grow_by(more) }
    }

    /// Doubles, unless the heap has room only for what is needed.
    #[cold]
    fn grow_by(&mut self, more: usize) -> Result<()> {
        let needed =
            self.length.checked_add(more).ok_or_else(|| self.arena().refusal(usize::MAX))?;
        self.grow_to(needed.max(2 * self.capacity()).max(FEWEST)).or_else(|_| self.grow_to(needed))
    }

    pub(super) fn grow_to(&mut self, capacity: usize) -> Result<()> {
        if capacity <= self.capacity() {
            return Ok(());
        }
        let arena = self.arena();
        let too_large = |_| arena.refusal(capacity.saturating_mul(size_of::<T>()));
        let layout = Layout::array::<T>(capacity).map_err(too_large)?;
        if !(self.has_block() && arena.grow_in_place(self.start.addr().get(), layout.size())) {
            let moved = arena.allocate(layout)?.cast::<T>();
            // SAFETY: the new block has room for the items, and the old one is not used again.
            unsafe {
                moved.copy_from_nonoverlapping(self.start, self.length);
                self.free_block();
            }
            self.start = moved;
        }
        // No heap is large enough for this to overflow.
        self.room_and_arena = capacity * ARENAS + arena.index();
        Ok(())
    }

    /// # Safety
    /// The block is not used again.
    unsafe fn free_block(&self) {
        if self.has_block() {
            // SAFETY: the caller's promise.
            unsafe { free(self.start) }
        }
    }

    #[inline]
    pub(super) fn push(&mut self, item: T) -> Result<()> {
        self.reserve(1)?;
        // SAFETY: there is room for it.
        unsafe { self.start.add(self.length).write(item) };
        self.length += 1;
        Ok(())
    }

    /// Adds `count` items. If `make` panics, those that it has made leak.
    #[inline]
    pub(super) fn append(&mut self, count: usize, mut make: impl FnMut(usize) -> T) -> Result<()> {
        self.reserve(count)?;
        let (start, length) = (self.start, self.length);
        // SAFETY: there is room for them all.
        (0..count).for_each(|index| unsafe { start.add(length + index).write(make(index)) });
        self.length += count;
        Ok(())
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<T> {
        self.length = self.length.checked_sub(1)?;
        // SAFETY: it was the last item, and is no longer counted.
        Some(unsafe { self.start.add(self.length).read() })
    }

    pub(super) fn truncate(&mut self, length: usize) {
        if let Some(surplus) = self.length.checked_sub(length) {
            self.length = length;
            // SAFETY: they were the last items, and are no longer counted.
            unsafe {
                slice_from_raw_parts_mut(self.start.add(length).as_ptr(), surplus).drop_in_place()
            }
        }
    }

    #[inline]
    pub(super) fn items(&self) -> &[T] {
        // SAFETY: the type's invariant.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.length) }
    }

    #[inline]
    pub(super) fn items_mut(&mut self) -> &mut [T] {
        // SAFETY: the type's invariant.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.length) }
    }
}

impl<T> Drop for Buffer<T> {
    /// This writes nothing to the vector itself, which in a forked child would be the parent's
    /// memory.
    fn drop(&mut self) {
        // SAFETY: the items and the block are ours, and are not used again.
        unsafe {
            std::ptr::drop_in_place(self.items_mut());
            self.free_block();
        }
    }
}
