//! What all dispatches share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};

use crate::allocation::{Allocation, Contents};

/// Follows the memory of one process's GPUs.
pub struct Checker {
    allocations: RwLock<BTreeMap<u64, Arc<Allocation>>>,
    /// Changes with `allocations`.
    generation: AtomicU64,
    /// Changes whenever a kernel or a copy gets anywhere.
    pub(crate) progress: AtomicU64,
    pub(crate) patience: Duration,
    /// From when and for how long no dispatch counts as stuck.
    excuse: Mutex<Option<(Instant, Duration)>>,
    /// How many have begun.
    pub(crate) dispatches: AtomicU64,
}

impl Checker {
    /// A dispatch is stuck once nothing has got anywhere for as long as `patience`.
    pub fn new(patience: Duration) -> Self {
        let (allocations, generation, progress, excuse, dispatches) = Default::default();
        Self { allocations, generation, progress, patience, excuse, dispatches }
    }

    /// No dispatch counts as stuck for this long from now, since it may be waiting for what the checker
    /// cannot see. This replaces any earlier excuse.
    pub fn excuse_hangs(&self, duration: Duration) {
        *self.excuse.lock() = Some((Instant::now(), duration));
    }

    pub(crate) fn excuses_hangs(&self) -> bool {
        self.excuse.lock().is_some_and(|(start, duration)| start.elapsed() < duration)
    }

    /// Begins to check an allocation of exactly `size` bytes, which has the rest of its last page to
    /// itself. Memory that no kernel writes, such as arguments and code, is not worth checking.
    pub fn allocated(&self, start: u64, size: u64, contents: Contents) {
        self.allocations.write().insert(start, Arc::new(Allocation::new(start, size, contents)));
        self.generation.fetch_add(1, Release);
    }

    /// Forgets the allocation that begins at `start`, if there is one.
    pub fn freed(&self, start: u64) {
        let _allocation = self.allocations.write().remove(&start);
        self.generation.fetch_add(1, Release);
    }

    /// A dispatch that is not checked has got somewhere, so a checked one that waits for it is not stuck.
    pub fn note_progress(&self) {
        self.progress.fetch_add(1, Relaxed);
    }

    /// A dispatch that is not checked may write the allocation of `size` bytes at `start`. From now on,
    /// none of it counts as uninitialised.
    pub fn lose_track(&self, start: u64, size: u64) {
        if self.allocation(start).is_some_and(|it| it.contents == Contents::Device) {
            self.allocated(start, size, Contents::Image);
        }
    }

    /// The host has copied `size` bytes to `to`, or without a source has filled them.
    pub fn copied(&self, to: u64, from: Option<u64>, size: u64) {
        self.progress.fetch_add(1, Relaxed);
        if let Some(allocation) = self.allocation(to) {
            let source = from.and_then(|from| Some((self.allocation(from)?, from)));
            allocation.receive(
                to,
                source.as_ref().map(|(allocation, from)| (&**allocation, *from)),
                size,
            );
        }
    }

    pub(crate) fn allocation(&self, address: u64) -> Option<Arc<Allocation>> {
        let allocations = self.allocations.read();
        let (_, allocation) = allocations.range(..=address).next_back()?;
        allocation.holds(address).then(|| allocation.clone())
    }

    pub(crate) fn generation(&self) -> u64 {
        self.generation.load(Acquire)
    }
}
