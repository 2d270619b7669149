//! The tables that give objects their handles. One counter serves all, so kinds cannot be confused.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use offlane_coi_common::{Result, Status};
use parking_lot::RwLock;

/// What C sees as an opaque pointer.
pub(crate) type Handle = u64;

/// No small integer and no valid pointer is a handle.
const FIRST: Handle = 0x0c01 << 48;

static NEXT: AtomicU64 = AtomicU64::new(FIRST);

pub(crate) fn fresh() -> Handle {
    NEXT.fetch_add(1, Relaxed)
}

pub(crate) fn was_issued(handle: Handle) -> bool {
    (FIRST..NEXT.load(Relaxed)).contains(&handle)
}

pub(crate) struct Table<T>(RwLock<BTreeMap<Handle, T>>);

impl<T> Table<T> {
    pub(crate) const fn new() -> Self {
        Self(RwLock::new(BTreeMap::new()))
    }

    pub(crate) fn add(&self, value: T) -> Handle {
        self.insert(fresh(), value)
    }

    /// For a value that had to know its [`fresh`] handle.
    pub(crate) fn insert(&self, handle: Handle, value: T) -> Handle {
        self.0.write().insert(handle, value);
        handle
    }

    pub(crate) fn remove(&self, handle: Handle) -> Result<T> {
        self.0.write().remove(&handle).ok_or(Status::InvalidHandle)
    }
}

impl<T: Clone> Table<T> {
    #[inline]
    pub(crate) fn get(&self, handle: Handle) -> Result<T> {
        self.0.read().get(&handle).cloned().ok_or(Status::InvalidHandle)
    }

    pub(crate) fn all(&self) -> Vec<T> {
        self.0.read().values().cloned().collect()
    }
}
