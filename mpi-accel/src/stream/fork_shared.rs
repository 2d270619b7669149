//! A value that a process shares with its forked children, as it shares a socket with them.
//!
//! The value lives in a shared page of its own, which the stream's peer cannot reach. Its lock
//! survives the death of a holder.

#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use libc::pthread_mutex_t;
use rustix::io::Errno;
use rustix::mm::{self, MapFlags, ProtFlags};

use crate::sys::Result;

struct Page<T> {
    lock: UnsafeCell<pthread_mutex_t>,
    value: UnsafeCell<T>,
}

/// `T` is never dropped, and may refer only to what was there before any fork and stays for good.
pub(super) struct ForkShared<T>(NonNull<Page<T>>);

// SAFETY: as for a `Mutex`.
unsafe impl<T: Send> Send for ForkShared<T> {}
// SAFETY: as for a `Mutex`.
unsafe impl<T: Send> Sync for ForkShared<T> {}

impl<T> ForkShared<T> {
    /// Hands `value` back if there is no memory.
    pub(super) fn new(value: T) -> Result<Self, T> {
        const { assert!(!std::mem::needs_drop::<T>()) };
        let (size, access) = (size_of::<Page<T>>(), ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: a new mapping, wherever there is room.
        let page =
            unsafe { mm::mmap_anonymous(std::ptr::null_mut(), size, access, MapFlags::SHARED) };
        let Some(page) = page.ok().and_then(NonNull::new) else { return Err(value) };
        let (page, mut options) = (page.cast::<Page<T>>(), MaybeUninit::uninit());
        // SAFETY: the page is large enough and nobody else has it. `options` is initialised first.
        unsafe {
            page.write(Page { lock: libc::PTHREAD_MUTEX_INITIALIZER.into(), value: value.into() });
            let options = options.as_mut_ptr();
            libc::pthread_mutexattr_init(options);
            libc::pthread_mutexattr_settype(options, libc::PTHREAD_MUTEX_ERRORCHECK);
            libc::pthread_mutexattr_setpshared(options, libc::PTHREAD_PROCESS_SHARED);
            libc::pthread_mutexattr_setrobust(options, libc::PTHREAD_MUTEX_ROBUST);
            libc::pthread_mutex_init(page.as_ref().lock.get(), options);
        }
        Ok(Self(page))
    }

    /// Fails with `EAGAIN` in a signal handler that has interrupted the lock's holder.
    #[inline]
    pub(super) fn lock(&self) -> Result<Guard<'_, T>> {
        // SAFETY: the page stays mapped while `self` lives, and `new` initialised its lock.
        unsafe {
            let page = self.0.as_ref();
            match libc::pthread_mutex_lock(page.lock.get()) {
                0 => {}
                libc::EOWNERDEAD => _ = libc::pthread_mutex_consistent(page.lock.get()),
                _ => return Err(Errno::AGAIN),
            }
            Ok(Guard { page, on_this_thread: PhantomData })
        }
    }
}

impl<T> Drop for ForkShared<T> {
    fn drop(&mut self) {
        // SAFETY: no guard is left in this process, and the others have mappings of their own.
        let _ = unsafe { mm::munmap(self.0.as_ptr().cast(), size_of::<Page<T>>()) };
    }
}

pub(super) struct Guard<'a, T> {
    page: &'a Page<T>,
    on_this_thread: PhantomData<*const ()>,
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the lock is held.
        unsafe { &*self.page.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the lock is held, by this guard alone.
        unsafe { &mut *self.page.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    fn drop(&mut self) {
        // SAFETY: this thread holds the lock.
        unsafe { libc::pthread_mutex_unlock(self.page.lock.get()) };
    }
}
