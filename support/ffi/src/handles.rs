//! Tables of the objects that a C program knows by number.
//!
//! All tables of a library draw their handles from one [`Counter`], so a handle of one kind of object
//! is never valid for another kind.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::RwLock;

/// Issues each number once.
#[derive(Debug)]
pub struct Counter {
    first: u64,
    next: AtomicU64,
}

impl Counter {
    /// Choose a `first` that is large enough for no small integer to pass as a handle.
    pub const fn starting_at(first: u64) -> Self {
        Self { first, next: AtomicU64::new(first) }
    }

    /// A number that has not been issued before.
    #[inline]
    pub fn issue(&self) -> u64 {
        self.next.fetch_add(1, Relaxed)
    }

    /// Whether `handle` was ever issued, even if its object has been destroyed since.
    pub fn has_issued(&self, handle: u64) -> bool {
        (self.first..self.next.load(Relaxed)).contains(&handle)
    }
}

/// Tells a table where its handles come from, and how its library reports an unknown one.
pub trait HandleKind {
    /// The library's error or status.
    type Error;

    /// A handle that the library has not issued before.
    fn issue() -> u64;

    /// The error for a handle that is not in the table.
    fn unknown(handle: u64) -> Self::Error;
}

/// The live objects of one kind. Objects are cloned or moved out, so no lock is held while they are used.
pub struct Handles<T, K>(RwLock<BTreeMap<u64, T>>, PhantomData<K>);

impl<T, K: HandleKind> Handles<T, K> {
    /// An empty table.
    pub const fn new() -> Self {
        Self(RwLock::new(BTreeMap::new()), PhantomData)
    }

    /// Gives `object` a new handle.
    pub fn add(&self, object: impl Into<T>) -> u64 {
        let handle = K::issue();
        self.insert(handle, object.into());
        handle
    }

    /// Adds an object whose handle was issued first, because the object holds it.
    pub fn insert(&self, handle: u64, object: T) {
        self.0.write().insert(handle, object);
    }

    /// Lends the object to `change`, which must not use this table.
    pub fn update<R>(&self, handle: u64, change: impl FnOnce(&mut T) -> R) -> Result<R, K::Error> {
        self.0.write().get_mut(&handle).map(change).ok_or_else(|| K::unknown(handle))
    }

    /// Takes the object out, after which its handle is unknown.
    pub fn remove(&self, handle: u64) -> Result<T, K::Error> {
        self.0.write().remove(&handle).ok_or_else(|| K::unknown(handle))
    }
}

impl<T: Clone, K: HandleKind> Handles<T, K> {
    /// The object that has this handle.
    #[inline]
    pub fn get(&self, handle: u64) -> Result<T, K::Error> {
        self.0.read().get(&handle).cloned().ok_or_else(|| K::unknown(handle))
    }

    /// All the objects, in the order of their handles.
    pub fn all(&self) -> Vec<T> {
        self.0.read().values().cloned().collect()
    }
}

impl<T, K: HandleKind> Default for Handles<T, K> {
    fn default() -> Self {
        Self::new()
    }
}
