//! Objects that clients know by a number. No number is used twice, even after a shut-down.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hsa_sys::hsa_status_t;
use parking_lot::RwLock;

use crate::status::Result;

/// The live objects of one kind. `UNKNOWN` is the error for any other number.
pub(crate) struct Handles<T, const UNKNOWN: hsa_status_t>(RwLock<BTreeMap<u64, Arc<T>>>);

/// A number that no object of any kind has had.
pub(crate) fn fresh() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1 << 32);
    NEXT.fetch_add(1, Relaxed)
}

impl<T, const UNKNOWN: hsa_status_t> Handles<T, UNKNOWN> {
    pub(crate) fn add(&self, object: impl Into<Arc<T>>) -> u64 {
        let handle = fresh();
        self.insert(handle, object.into());
        handle
    }

    pub(crate) fn insert(&self, handle: u64, object: Arc<T>) {
        self.0.write().insert(handle, object);
    }

    pub(crate) fn get(&self, handle: u64) -> Result<Arc<T>> {
        self.0.read().get(&handle).cloned().ok_or(UNKNOWN)
    }

    pub(crate) fn remove(&self, handle: u64) -> Result<Arc<T>> {
        self.0.write().remove(&handle).ok_or(UNKNOWN)
    }

    /// A copy, so that no lock is held while the client is called back.
    pub(crate) fn all(&self) -> Vec<Arc<T>> {
        self.0.read().values().cloned().collect()
    }
}

impl<T, const UNKNOWN: hsa_status_t> Default for Handles<T, UNKNOWN> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}
