//! A second heap, for code that may have interrupted the program's `malloc`.
//!
//! The monitor's handlers run wherever the program touches a watched page, and `malloc` keeps its own
//! records on such pages. So whatever this library allocates within [`during`] comes from a region of its
//! own. All other allocations go to `malloc` as usual, and memory of either kind may be freed anywhere.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr::{null_mut, with_exposed_provenance_mut};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};

/// The size of the region. Only the pages that are used take memory.
const SIZE: usize = 256 << 20;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

/// The region's address, or zero while there is none.
static START: AtomicUsize = AtomicUsize::new(0);
static HEAP: Mutex<Heap> = Mutex::new(Heap { used: 0, free: [0; _] });

thread_local! {
    static IS_PRIVATE: Cell<bool> = const { Cell::new(false) };
}

struct Allocator;

/// Each block's size is a power of two, and the block is aligned to it, or to a page if that is less.
struct Heap {
    used: usize,
    /// For each size, the address of a free block, whose first word leads to the next. Zero ends a list.
    free: [usize; usize::BITS as usize],
}

/// Maps the region. Returns whether that was possible.
pub(in crate::check) fn reserve() -> bool {
    let (access, flags) =
        (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::NORESERVE);
    // SAFETY: a new mapping, which replaces nothing.
    let region = unsafe { mmap_anonymous(null_mut(), SIZE, access, flags) };
    region.map(|start| START.store(start.expose_provenance(), Relaxed)).is_ok()
}

/// Runs `work` without any call of `malloc` or `free`. If it frees memory from `malloc`, that is leaked.
pub(in crate::check) fn during<T>(work: impl FnOnce() -> T) -> T {
    let was_private = IS_PRIVATE.replace(true);
    let result = work();
    IS_PRIVATE.set(was_private);
    result
}

#[inline]
fn is_private() -> bool {
    START.load(Relaxed) != 0 && IS_PRIVATE.get()
}

#[inline]
fn holds(pointer: *mut u8) -> bool {
    let start = START.load(Relaxed);
    start != 0 && pointer.addr().wrapping_sub(start) < SIZE
}

fn heap() -> MutexGuard<'static, Heap> {
    HEAP.lock().unwrap_or_else(PoisonError::into_inner)
}

fn size_class(layout: Layout) -> usize {
    layout.size().max(layout.align()).max(size_of::<usize>()).next_power_of_two().ilog2() as usize
}

impl Heap {
    /// Returns `None` if the region is full, or a page's alignment is not enough.
    fn take(&mut self, layout: Layout) -> Option<*mut u8> {
        let class = size_class(layout);
        let alignment =
            Some((1 << class).min(offlane_channel::PAGE)).filter(|&it| it >= layout.align())?;
        if self.free[class] != 0 {
            let block = with_exposed_provenance_mut::<usize>(self.free[class]);
            // SAFETY: `give` has written the word, and the block has been unused since.
            self.free[class] = unsafe { block.read() };
            return Some(block.cast());
        }
        let offset = self.used.next_multiple_of(alignment);
        self.used = offset.checked_add(1 << class).filter(|&end| end <= SIZE)?;
        Some(with_exposed_provenance_mut(START.load(Relaxed) + offset))
    }

    /// # Safety
    /// `take` has returned `block` for this layout, and it is no longer in use.
    unsafe fn give(&mut self, block: *mut u8, layout: Layout) {
        let next = std::mem::replace(&mut self.free[size_class(layout)], block.expose_provenance());
        // SAFETY: every block has room for an aligned word.
        unsafe { block.cast::<usize>().write(next) };
    }
}

// SAFETY: each block is returned to the heap that it came from, which its address shows. The blocks of the
// region are apart from each other, and at least as large and as aligned as their layouts.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let private = if is_private() { heap().take(layout) } else { None };
        // SAFETY: passed on to the caller.
        private.unwrap_or_else(|| unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let private = if is_private() { heap().take(layout) } else { None };
        // SAFETY: passed on to the caller. A private block has the layout's size.
        unsafe {
            let cleared = private.inspect(|block| block.write_bytes(0, layout.size()));
            cleared.unwrap_or_else(|| System.alloc_zeroed(layout))
        }
    }

    #[inline]
    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: passed on to the caller.
        unsafe {
            if holds(pointer) {
                heap().give(pointer, layout);
            } else if !is_private() {
                System.dealloc(pointer, layout);
            }
        }
    }

    #[inline]
    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: passed on to the caller. The new block is apart from the old one.
        unsafe {
            if !holds(pointer) && !is_private() {
                return System.realloc(pointer, layout, size);
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(pointer, size.min(layout.size()));
                self.dealloc(pointer, layout);
            }
            moved
        }
    }
}

#[test]
fn private_memory_is_apart_keeps_its_contents_and_is_reused() {
    assert!(reserve());
    let mut ordinary = vec![1_u8; 100];
    let mut grown = during(|| {
        let mut grown = vec![0_u8; 3];
        grown.extend(1..=255);
        grown
    });
    assert!(holds(grown.as_mut_ptr()) && !holds(ordinary.as_mut_ptr()));
    assert_eq!((grown[2], grown[3], grown[257]), (0, 1, 255));
    let (address, capacity) = (grown.as_ptr(), grown.capacity());
    drop(grown);
    let again = during(|| vec![0_u8; capacity]);
    assert!(again.as_ptr() == address && again.iter().all(|&byte| byte == 0));
}
