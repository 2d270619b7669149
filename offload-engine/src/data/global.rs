//! Statics with a copy in the host and one on each device.

#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::fmt;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use parking_lot::ReentrantMutex;

use crate::Element;

/// The type of a [`global`](crate::global) static. Its methods reach this process's copy.
///
/// It never lends a reference, because the host may write a device's copy at any moment. A kernel
/// that reads it at that moment may see part of the old value and part of the new.
pub struct Global<T> {
    value: UnsafeCell<T>,
    /// Keeps this process's own threads from seeing a half-written value.
    turn: ReentrantMutex<()>,
}

// SAFETY: the value is plain data, and is reached only as atomic bytes.
unsafe impl<T: Element> Sync for Global<T> {}

impl<T> Global<T> {
    #[doc(hidden)]
    pub const fn new(value: T) -> Self {
        Self { value: UnsafeCell::new(value), turn: ReentrantMutex::new(()) }
    }

    #[doc(hidden)]
    pub fn extent(&self) -> (usize, usize) {
        (self.value.get().expose_provenance(), size_of::<T>())
    }
}

impl<T: Element> Global<T> {
    #[doc(hidden)]
    pub const fn zeroed() -> Self {
        // SAFETY: zeros are valid for plain data.
        Self::new(unsafe { std::mem::zeroed() })
    }

    fn bytes(&self) -> &[AtomicU8] {
        // SAFETY: plain data has no padding, the cell allows writes, and there is no other way in.
        unsafe { std::slice::from_raw_parts(self.value.get().cast(), size_of::<T>()) }
    }

    /// A copy of the value.
    pub fn get(&self) -> T {
        let _turn = self.turn.lock();
        load(self.bytes())
    }

    /// Replaces the value.
    pub fn set(&self, value: T) {
        let _turn = self.turn.lock();
        store(self.bytes(), &value);
    }

    /// Replaces the value with what `change` makes of it, as one step among this process's threads.
    pub fn update(&self, change: impl FnOnce(T) -> T) {
        let _turn = self.turn.lock();
        self.set(change(self.get()));
    }
}

impl<T: Element, const N: usize> Global<[T; N]> {
    /// A copy of one element of an array, if there is one at `index`.
    pub fn get_at(&self, index: usize) -> Option<T> {
        let _turn = self.turn.lock();
        (index < N).then(|| load(&self.bytes()[index * size_of::<T>()..]))
    }
}

fn load<T: Element>(bytes: &[AtomicU8]) -> T {
    let mut value = T::zeroed();
    let pairs = bytemuck::bytes_of_mut(&mut value).iter_mut().zip(bytes);
    pairs.for_each(|(to, from)| *to = from.load(Relaxed));
    value
}

fn store<T: Element>(bytes: &[AtomicU8], value: &T) {
    bytemuck::bytes_of(value).iter().zip(bytes).for_each(|(from, to)| to.store(*from, Relaxed));
}

impl<T: Element + fmt::Debug> fmt::Debug for Global<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Global").field(&self.get()).finish()
    }
}
