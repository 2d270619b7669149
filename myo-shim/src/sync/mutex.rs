//! A mutex with the value that it guards.

#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::fmt;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};

use crate::lock::Lock;
use crate::{Error, Heap, Result};

/// Lets the threads of all processes take turns with a value, under a read guard on its arena.
///
/// If a device dies holding it, every later attempt fails and the value is never dropped. Its arena
/// stays whole.
///
/// ```
/// # use myo_shim::{Heap, Mutex, Shared};
/// // SAFETY: there is no device.
/// let arena = unsafe { Heap::open() }?.default_arena();
/// let counters = Shared::new_in([Mutex::new(0_u32), Mutex::new(0)], arena)?;
/// *counters.read()?[1].lock()? += 1; // other readers go on, and may lock the first
/// assert_eq!(*counters.read()?[1].lock()?, 1);
/// # Ok::<(), myo_shim::Error>(())
/// ```
#[repr(C)]
pub struct Mutex<T> {
    lock: Lock,
    value: UnsafeCell<ManuallyDrop<T>>,
}

// SAFETY: one thread at a time reaches the value.
unsafe impl<T: Send> Sync for Mutex<T> {}

/// A locked [`Mutex`]. Dropping this unlocks it.
#[must_use = "dropping the guard unlocks the mutex"]
pub struct MutexGuard<'a, T>(&'a Mutex<T>, PhantomData<&'a mut T>);

fn holder_died() -> Error {
    Error::DeviceDied("mutex".into())
}

impl<T> Mutex<T> {
    /// An unlocked mutex.
    pub fn new(value: T) -> Self {
        Self { lock: Lock::default(), value: ManuallyDrop::new(value).into() }
    }

    /// Waits for the mutex, and locks it.
    #[inline]
    pub fn lock(&self) -> Result<MutexGuard<'_, T>> {
        let heap = Heap::get()?;
        self.lock.lock(heap, heap.me()?).map_err(|_| holder_died())?;
        Ok(MutexGuard(self, PhantomData))
    }

    /// Locks it, unless a living thread has it.
    pub fn try_lock(&self) -> Result<Option<MutexGuard<'_, T>>> {
        let heap = Heap::get()?;
        if self.lock.try_lock(heap.me()?) {
            return Ok(Some(MutexGuard(self, PhantomData)));
        }
        if self.lock.is_abandoned(heap) { Err(holder_died()) } else { Ok(None) }
    }

    /// For C, which has no guards. Says whether this process held it.
    pub(crate) fn unlock_if_held(&self) -> Result<bool> {
        let is_ours = self.lock.holder() == Some(Heap::get()?.me()?);
        Ok(is_ours.then(|| self.lock.unlock()).is_some())
    }
}

impl<T: Default> Default for Mutex<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> Drop for Mutex<T> {
    fn drop(&mut self) {
        if self.lock.holder().is_none() {
            // SAFETY: nobody was left half way through changing it, and it is not used again.
            unsafe { ManuallyDrop::drop(self.value.get_mut()) }
        }
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: this guard has the lock.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this guard has the lock, and is borrowed for as long as the value.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for MutexGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        // A forked child's guard is a copy of its parent's.
        if Heap::get().is_ok() {
            self.0.lock.unlock();
        }
    }
}

impl<T> fmt::Debug for Mutex<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mutex")
            .field("locked", &self.lock.holder().is_some())
            .finish_non_exhaustive()
    }
}

impl<T: fmt::Debug> fmt::Debug for MutexGuard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}
