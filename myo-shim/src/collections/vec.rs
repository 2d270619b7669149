//! A vector, in safe code over the few operations of a [`Buffer`].

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::ops::{Bound, Deref, DerefMut, RangeBounds};
use std::{fmt, slice};

use super::buffer::Buffer;
use crate::{Arena, Result, Shareable};

/// A growable array in an arena. It has the methods of a slice too.
pub struct Vec<T>(Buffer<T>);

impl<T: Shareable> Vec<T> {
    /// An empty vector that will grow in `arena`.
    pub fn new_in(arena: Arena) -> Self {
        Self(Buffer::new(arena))
    }

    /// An empty vector with room for `capacity` items.
    pub fn with_capacity_in(capacity: usize, arena: Arena) -> Result<Self> {
        let mut vector = Self::new_in(arena);
        vector.0.grow_to(capacity).map(|()| vector)
    }

    /// A vector of `items`.
    pub fn from_iter_in(items: impl IntoIterator<Item = T>, arena: Arena) -> Result<Self> {
        let items = items.into_iter();
        let mut vector = Self::with_capacity_in(items.size_hint().0, arena)?;
        vector.extend(items).map(|()| vector)
    }
}

impl<T> Vec<T> {
    /// The arena that it grows in.
    pub fn arena(&self) -> Arena {
        self.0.arena()
    }

    /// How many items it can hold without allocating.
    pub fn capacity(&self) -> usize {
        self.0.capacity()
    }

    /// Makes room for `more` items.
    #[inline]
    pub fn reserve(&mut self, more: usize) -> Result<()> {
        self.0.reserve(more)
    }

    /// Adds `item` at the end.
    #[inline]
    pub fn push(&mut self, item: T) -> Result<()> {
        self.0.push(item)
    }

    /// Adds `items` at the end. After an error, those that fitted stay.
    pub fn extend(&mut self, items: impl IntoIterator<Item = T>) -> Result<()> {
        let mut items = items.into_iter();
        self.reserve(items.size_hint().0)?;
        items.try_for_each(|item| self.push(item))
    }

    /// Adds clones of `items` at the end.
    pub fn extend_from_slice(&mut self, items: &[T]) -> Result<()>
    where
        T: Clone,
    {
        self.0.append(items.len(), |index| items[index].clone())
    }

    /// Cuts it to `length`, or fills it up with clones of `item`.
    pub fn resize(&mut self, length: usize, item: T) -> Result<()>
    where
        T: Clone,
    {
        self.truncate(length);
        self.0.append(length - self.len(), |_| item.clone())
    }

    /// Puts `item` at `index`, and moves the later ones up. It panics if `index` is past the end.
    pub fn insert(&mut self, index: usize, item: T) -> Result<()> {
        assert!(index <= self.len(), "cannot insert at {index} among {} items", self.len());
        self.push(item).map(|()| self[index..].rotate_right(1))
    }

    /// Takes out the last item.
    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        self.0.pop()
    }

    /// Takes out an item, and moves the later ones down. It panics if there is none at `index`.
    pub fn remove(&mut self, index: usize) -> T {
        self[index..].rotate_left(1);
        self.swap_remove(self.len() - 1)
    }

    /// Takes out an item, and puts the last in its place. It panics if there is none at `index`.
    pub fn swap_remove(&mut self, index: usize) -> T {
        let last = self.len().saturating_sub(1);
        self.swap(index, last);
        self.pop().expect("the swap found an item")
    }

    /// Takes out the items in `range`. It panics if that is out of bounds.
    pub fn drain(&mut self, range: impl RangeBounds<usize>) -> impl DoubleEndedIterator<Item = T> {
        let (start, end) = (range.start_bound().cloned(), range.end_bound().cloned());
        let count = self[(start, end)].len();
        self[(start, Bound::Unbounded)].rotate_left(count);
        let taken: std::vec::Vec<_> = (0..count).filter_map(|_| self.pop()).collect();
        taken.into_iter().rev()
    }

    /// Drops the items that `keep` refuses.
    pub fn retain(&mut self, mut keep: impl FnMut(&T) -> bool) {
        let mut kept = 0;
        for index in 0..self.len() {
            if keep(&self[index]) {
                self.swap(kept, index);
                kept += 1;
            }
        }
        self.truncate(kept);
    }

    /// Drops the items from `length` on.
    pub fn truncate(&mut self, length: usize) {
        self.0.truncate(length);
    }

    /// Drops all items, and keeps the capacity.
    pub fn clear(&mut self) {
        self.truncate(0);
    }
}

impl<T> Deref for Vec<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        self.0.items()
    }
}

impl<T> DerefMut for Vec<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        self.0.items_mut()
    }
}

impl<'a, T> IntoIterator for &'a Vec<T> {
    type Item = &'a T;
    type IntoIter = slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a, T> IntoIterator for &'a mut Vec<T> {
    type Item = &'a mut T;
    type IntoIter = slice::IterMut<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter_mut()
    }
}

impl<T: PartialEq> PartialEq for Vec<T> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<T: Eq> Eq for Vec<T> {}

impl<T: PartialOrd> PartialOrd for Vec<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (**self).partial_cmp(other)
    }
}

impl<T: Ord> Ord for Vec<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        (**self).cmp(other)
    }
}

impl<T: Hash> Hash for Vec<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}

impl<T: fmt::Debug> fmt::Debug for Vec<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
