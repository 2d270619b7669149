//! `myoMutex*`, `myoSem*` and `myoBarrier*`.
//!
//! These objects are cells of a table in the heap's shared C area, outside every arena. A handle is
//! a cell's index together with the tag that the cell had when the object was created. So a handle
//! works in any process, and a stale one is refused.

use std::cell::UnsafeCell;
use std::ffi::c_int;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use myo_shim::{Barrier, Error, Mutex, Semaphore, raw};

use crate::argument::{Out, required};
use crate::{Result, Status, guard, heap, sanitizer};

const CELLS: usize = 65_536;

/// A tag is a count of uses, above two bits for the kind and one that says the cell is taken.
const TAKEN: u32 = 1;
const USE: u32 = 8;

#[repr(C, align(64))]
struct Cell {
    object: UnsafeCell<[u64; 7]>,
    tag: AtomicU32,
}

/// The shared C area.
#[repr(C)]
pub(crate) struct CArea {
    pub(crate) next_thunk: AtomicU32,
    next_cell: AtomicU32,
    cells: [Cell; CELLS],
}

impl CArea {
    pub(crate) fn get() -> Result<&'static Self> {
        const { assert!(size_of::<Self>() <= raw::SHARED_C_AREA) };
        // SAFETY: it fits, zeros are a valid start, and all of it may change under a reference.
        Ok(unsafe { &*std::ptr::with_exposed_provenance(raw::c_areas(heap()?).1) })
    }
}

type Handle = u64;

trait Object: Sized {
    const KIND: u32;
    const NAME: &str;
}

impl Object for Mutex<()> {
    const KIND: u32 = 2;
    const NAME: &str = "mutex";
}

impl Object for Semaphore {
    const KIND: u32 = 4;
    const NAME: &str = "semaphore";
}

impl Object for Barrier {
    const KIND: u32 = 6;
    const NAME: &str = "barrier";
}

fn create<T: Object>(make: impl FnOnce() -> Result<T>, out: Out<'_, Handle>) -> Status {
    const { assert!(size_of::<T>() <= size_of::<[u64; 7]>() && align_of::<T>() <= 8) };
    guard(|| {
        let (c_area, out, object) =
            (CArea::get()?, required(out, "the place for a handle")?, make()?);
        let take = |tag: u32| (tag & TAKEN == 0).then_some(tag.wrapping_add(USE) | TAKEN);
        let mut indexes =
            (0..CELLS).map(|_| c_area.next_cell.fetch_add(1, Relaxed) as usize % CELLS);
        let index =
            indexes.find(|&it| c_area.cells[it].tag.fetch_update(Acquire, Relaxed, take).is_ok());
        let index = index.ok_or_else(|| {
            Error::Limit(format!("mutexes, semaphores and barriers: the limit is {CELLS}"))
        })?;
        let cell = &c_area.cells[index];
        // SAFETY: it fits, and no handle matches a tag that has no kind.
        unsafe { cell.object.get().cast::<T>().write(object) };
        out.write(u64::from(cell.tag.fetch_or(T::KIND, Release) | T::KIND) << 32 | index as u64);
        Ok(())
    })
}

#[inline]
fn cell<T: Object>(handle: Handle) -> Result<&'static Cell> {
    let (tag, cell) = ((handle >> 32) as u32, CArea::get()?.cells.get(handle as u32 as usize));
    cell.filter(|cell| tag % USE == T::KIND | TAKEN && cell.tag.load(Acquire) == tag).ok_or_else(
        || {
            Status::InvalidArgument
                .because(format_args!("{handle:#x} is no {}; was it destroyed?", T::NAME))
        },
    )
}

/// Runs `work` on the object. It returns whether the operation succeeded.
#[inline]
fn with<T: Object>(handle: Handle, work: impl FnOnce(&T) -> myo_shim::Result<bool>) -> Status {
    guard(|| {
        let cell = cell::<T>(handle)?;
        sanitizer::release(cell);
        // SAFETY: the tag says that it holds a `T`, and the header forbids destroying one in use.
        let succeeded = work(unsafe { &*cell.object.get().cast() })?;
        sanitizer::acquire(cell);
        if succeeded { Ok(()) } else { Err(Status::Error) }
    })
}

fn destroy<T: Object>(handle: Handle) -> Status {
    guard(|| cell::<T>(handle).map(|cell| _ = cell.tag.fetch_and(!(USE - 1), Release)))
}

fn at_least(least: u32, count: c_int) -> Result<u32> {
    u32::try_from(count).ok().filter(|&count| count >= least).ok_or_else(|| {
        Status::InvalidArgument.because(format_args!("the count is {count}; use {least} or more"))
    })
}

#[unsafe(no_mangle)]
extern "C" fn myoMutexCreate(out: Out<'_, Handle>) -> Status {
    create(|| Ok(Mutex::new(())), out)
}

#[unsafe(no_mangle)]
extern "C" fn myoMutexLock(mutex: Handle) -> Status {
    with(mutex, |mutex: &Mutex<()>| mutex.lock().map(std::mem::forget).map(|()| true))
}

#[unsafe(no_mangle)]
extern "C" fn myoMutexTryLock(mutex: Handle) -> Status {
    with(mutex, |mutex: &Mutex<()>| Ok(mutex.try_lock()?.map(std::mem::forget).is_some()))
}

#[unsafe(no_mangle)]
extern "C" fn myoMutexUnlock(handle: Handle) -> Status {
    with(handle, |mutex| match raw::unlock(mutex)? {
        true => Ok(true),
        false => Err(Error::Invalid(format!("this process has not locked the mutex {handle:#x}"))),
    })
}

#[unsafe(no_mangle)]
extern "C" fn myoMutexDestroy(mutex: Handle) -> Status {
    destroy::<Mutex<()>>(mutex)
}

#[unsafe(no_mangle)]
extern "C" fn myoSemCreate(count: c_int, out: Out<'_, Handle>) -> Status {
    create(|| at_least(0, count).map(Semaphore::new), out)
}

#[unsafe(no_mangle)]
extern "C" fn myoSemWait(semaphore: Handle) -> Status {
    with(semaphore, |semaphore: &Semaphore| semaphore.wait().map(|()| true))
}

#[unsafe(no_mangle)]
extern "C" fn myoSemTryWait(semaphore: Handle) -> Status {
    with(semaphore, |semaphore: &Semaphore| Ok(semaphore.try_wait()))
}

#[unsafe(no_mangle)]
extern "C" fn myoSemPost(semaphore: Handle) -> Status {
    with(semaphore, |semaphore: &Semaphore| semaphore.post().map(|()| true))
}

#[unsafe(no_mangle)]
extern "C" fn myoSemDestroy(semaphore: Handle) -> Status {
    destroy::<Semaphore>(semaphore)
}

#[unsafe(no_mangle)]
extern "C" fn myoBarrierCreate(count: c_int, out: Out<'_, Handle>) -> Status {
    create(|| at_least(1, count).map(Barrier::new), out)
}

#[unsafe(no_mangle)]
extern "C" fn myoBarrierWait(barrier: Handle) -> Status {
    with(barrier, |barrier: &Barrier| barrier.wait().map(|_| true))
}

#[unsafe(no_mangle)]
extern "C" fn myoBarrierDestroy(barrier: Handle) -> Status {
    destroy::<Barrier>(barrier)
}
