//! What the C libraries need beyond the public interface. It may change in any release.

#![allow(unsafe_code)]

use std::os::fd::BorrowedFd;
use std::sync::atomic::{Ordering, fence};

pub use crate::directory::{Entry, Kind};
pub use crate::handshake::Step;
pub use crate::memory::{PRIVATE_C_AREA, Plan, SHARED_C_AREA};
pub use crate::parallel::split;
pub use crate::remote::{Queues, pick_device};
use crate::{Arena, Heap, Mutex, Result};

/// Creates the heap at the first address that the devices `accept`.
///
/// # Safety
/// As for [`Heap::open`], for the devices that are asked to join. There is no heap yet.
pub unsafe fn create(accept: impl FnMut(&Plan) -> bool) -> Result<Heap> {
    Heap::create(accept)
}

/// What a device needs in order to [join](Step::Join).
pub fn join_parameters(heap: Heap) -> (Plan, BorrowedFd<'static>) {
    (heap.0.plan, heap.file())
}

/// The addresses of the private and the shared C area: whole pages that start as zeros.
pub fn c_areas(heap: Heap) -> (usize, usize) {
    heap.0.c_areas()
}

/// The directory's entry for `name`.
pub fn find(heap: Heap, kind: Kind, name: &[u8]) -> Option<Entry> {
    heap.0.header.directory.find(kind, name)
}

/// The same, made with `value` as its first word if there was none.
pub fn intern(heap: Heap, kind: Kind, name: &[u8], value: u64) -> Result<Entry> {
    Ok(heap.0.header.directory.intern(kind, name, [value, 0])?.0)
}

/// The arena with this [id](Arena::id).
#[inline]
pub fn arena(heap: Heap, id: u32) -> Result<Arena> {
    heap.find_arena(id)
}

/// MYO's acquire, which unlike a guard excludes nobody.
#[inline]
pub fn acquire(heap: Heap, arena: Arena) -> Result<()> {
    arena.check_ownership(heap)?;
    fence(Ordering::Acquire);
    arena.set_acquired(true);
    Ok(())
}

/// MYO's release.
#[inline]
pub fn release(arena: Arena) -> Result<()> {
    fence(Ordering::Release);
    arena.set_acquired(false);
    arena.check_known_poison()
}

/// Keeps debug mode from protecting `arena`.
pub fn exempt(arena: Arena) {
    arena.exempt();
}

/// In debug mode, allows access until the result is dropped, unless another process owns it.
#[inline]
pub fn expose_default_arena(heap: Heap) -> impl Sized {
    let arena = heap.default_arena();
    (heap.0.plan.protected && arena.check_ownership(heap).is_ok()).then(|| arena.expose())
}

/// Unlocks a mutex whose guard was forgotten, and says whether this process held it.
pub fn unlock(mutex: &Mutex<()>) -> Result<bool> {
    mutex.unlock_if_held()
}
