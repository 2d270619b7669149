//! A box of one word. The heap knows which arena an address is in, so the box need not.

#![allow(unsafe_code)]

use std::alloc::Layout;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use super::buffer::free;
use crate::{Arena, Result, Shareable};

/// The one owner of a value in an arena.
pub struct Box<T>(NonNull<T>, PhantomData<T>);

// SAFETY: it owns its value, as the standard box does.
unsafe impl<T: Send> Send for Box<T> {}
// SAFETY: likewise.
unsafe impl<T: Sync> Sync for Box<T> {}

impl<T: Shareable> Box<T> {
    /// Moves `value` into `arena`.
    #[inline]
    pub fn new_in(value: T, arena: Arena) -> Result<Self> {
        let place = arena.allocate(Layout::new::<T>())?.cast();
        // SAFETY: the block is new, and has the value's layout.
        unsafe { place.write(value) };
        Ok(Self(place, PhantomData))
    }
}

impl<T> Box<T> {
    /// Moves the value out, and frees its place.
    #[inline]
    pub fn into_inner(boxed: Self) -> T {
        let place = ManuallyDrop::new(boxed).0;
        // SAFETY: the box is gone, so the value is read once and its block freed once.
        unsafe {
            let value = place.read();
            free(place);
            value
        }
    }
}

impl<T> Drop for Box<T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the box owns the value and the block, and is not used again.
        unsafe {
            self.0.drop_in_place();
            free(self.0);
        }
    }
}

impl<T> Deref for Box<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the box owns the value.
        unsafe { self.0.as_ref() }
    }
}

impl<T> DerefMut for Box<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the box owns the value.
        unsafe { self.0.as_mut() }
    }
}

impl<T: PartialEq> PartialEq for Box<T> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<T: Eq> Eq for Box<T> {}

impl<T: Hash> Hash for Box<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        T::hash(self, state);
    }
}

impl<T: fmt::Debug> fmt::Debug for Box<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}
