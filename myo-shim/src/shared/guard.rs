//! Acquire and release, as guards. A guard is on a whole arena, so it also opens its other values.

#![allow(unsafe_code)]

use std::fmt;
use std::ops::{Deref, DerefMut};

use crate::arena::Hold;
use crate::{Arena, Error, Result, Shared};

/// An arena that is acquired for reading, and one value in it. Dropping this releases the arena.
#[must_use = "dropping the guard releases the arena"]
pub struct ReadGuard<'a, T> {
    shared: &'a Shared<T>,
    hold: Hold,
}

/// An arena that is acquired for writing, and one value in it. Dropping this releases the arena.
#[must_use = "dropping the guard releases the arena"]
pub struct WriteGuard<'a, T> {
    shared: &'a Shared<T>,
    _arena: ArenaGuard,
}

/// An arena that is acquired for writing. Dropping this releases it.
#[must_use = "dropping the guard releases the arena"]
pub struct ArenaGuard(Hold);

impl<T> Shared<T> {
    /// Acquires the arena for reading, waiting while any thread of any process writes it.
    pub fn read(&self) -> Result<ReadGuard<'_, T>> {
        let hold = self.arena.hold(false)?;
        hold.reach(self).map(|_| ReadGuard { shared: self, hold })
    }

    /// Acquires the arena for writing, waiting while any thread of any process has a guard on it.
    ///
    /// A device that dies with this guard poisons the arena. A panic only releases it.
    pub fn write(&self) -> Result<WriteGuard<'_, T>> {
        let arena = self.arena.acquire()?;
        arena.0.reach(self)?;
        self.arena.confine_writes_to(&self.counts().epoch);
        Ok(WriteGuard { shared: self, _arena: arena })
    }
}

impl Arena {
    /// Acquires it for writing, as [`Shared::write`] does, to build new values or to visit several.
    pub fn acquire(self) -> Result<ArenaGuard> {
        self.hold(true).map(ArenaGuard)
    }
}

impl Hold {
    #[inline]
    fn reach<T>(&self, shared: &Shared<T>) -> Result<*mut T> {
        if shared.arena == self.arena {
            let is_lost = self.arena.has_lost(&shared.counts().epoch);
            return if is_lost {
                Err(Error::Poisoned(self.arena.id()))
            } else {
                Ok(shared.as_ptr())
            };
        }
        let (held, wanted) = (self.arena.id(), shared.arena.id());
        Err(Error::Invalid(format!(
            "the guard is on arena {held}; acquire the value's arena {wanted}"
        )))
    }
}

impl ArenaGuard {
    /// A value in this arena.
    pub fn get<'a, T>(&'a self, shared: &'a Shared<T>) -> Result<&'a T> {
        // SAFETY: nobody else has the arena, and `get_mut` needs this guard to itself.
        self.0.reach(shared).map(|value| unsafe { &*value })
    }

    /// A value in this arena, to change.
    pub fn get_mut<'a, T>(&'a mut self, shared: &'a Shared<T>) -> Result<&'a mut T> {
        // SAFETY: nobody else has the arena, and the guard is borrowed for as long as the value.
        self.0.reach(shared).map(|value| unsafe { &mut *value })
    }
}

impl<T> ReadGuard<'_, T> {
    /// Another value in the same arena, such as one that this value has a handle to.
    pub fn sibling<'a, U>(&'a self, shared: &'a Shared<U>) -> Result<&'a U> {
        // SAFETY: nobody writes the arena while the guard lives.
        self.hold.reach(shared).map(|value| unsafe { &*value })
    }
}

impl<T> Deref for ReadGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the handle keeps the value alive, and nobody writes the arena.
        unsafe { &*self.shared.as_ptr() }
    }
}

impl<T> Deref for WriteGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the handle keeps the value alive, and nobody else has the arena.
        unsafe { &*self.shared.as_ptr() }
    }
}

impl<T> DerefMut for WriteGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as above, and the guard is borrowed for as long as the value.
        unsafe { &mut *self.shared.as_ptr() }
    }
}

impl<T: fmt::Debug> fmt::Debug for ReadGuard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}

impl<T: fmt::Debug> fmt::Debug for WriteGuard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}

impl fmt::Debug for ArenaGuard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ArenaGuard").field(&self.0.arena).finish()
    }
}
