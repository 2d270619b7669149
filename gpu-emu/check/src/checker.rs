//! What all dispatches share.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};

use crate::shadow::{Allocation, Contents, Region, Running};
use crate::undefined::Followed;

/// Follows the memory of one process's GPUs.
pub struct Checker {
    allocations: RwLock<BTreeMap<u64, Arc<Allocation>>>,
    /// Changes with `allocations`.
    generation: AtomicU64,
    /// Changes whenever a kernel or a copy gets anywhere.
    pub(crate) progress: AtomicU64,
    pub(crate) patience: Duration,
    /// Whether the accesses that a dispatch remembers are limited by the memory that it touches.
    pub(crate) is_bounded: bool,
    pub(crate) finds_races: bool,
    pub(crate) finds_uninitialised: bool,
    /// From when and for how long no dispatch counts as stuck.
    excuse: Mutex<Option<(Instant, Duration)>>,
    /// How many have begun.
    pub(crate) dispatches: AtomicU64,
    pub(crate) running: Running,
    pub(crate) shuffles: Followed,
}

impl Checker {
    /// A dispatch is stuck once nothing has got anywhere for as long as `patience`.
    pub fn new(patience: Duration) -> Self {
        let (allocations, generation, progress, excuse, dispatches, running) = Default::default();
        let [is_bounded, finds_races, finds_uninitialised] = [true; 3];
        Self {
            allocations,
            generation,
            progress,
            patience,
            is_bounded,
            finds_races,
            finds_uninitialised,
            excuse,
            dispatches,
            running,
            shuffles: Followed::default(),
        }
    }

    /// The same checker, which spends nothing on a kind of problem that is not wanted. Without both of
    /// these, it needs no shadow.
    #[must_use]
    pub fn finding(self, races: bool, uninitialised: bool) -> Self {
        Self { finds_races: races, finds_uninitialised: uninitialised, ..self }
    }

    pub(crate) fn has_shadow(&self) -> bool {
        self.finds_races || self.finds_uninitialised
    }

    /// The same checker, but it remembers every access that could race, whatever memory and time that takes.
    #[must_use]
    pub fn unbounded(self) -> Self {
        Self { is_bounded: false, ..self }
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
        self.insert(Allocation::new(start, size, contents));
    }

    /// It takes over what the program has said of any allocation that it replaces.
    pub(crate) fn insert(&self, mut allocation: Allocation) {
        let mut allocations = self.allocations.write();
        if let Some(old) = allocations.get(&allocation.start) {
            allocation.ownership = old.ownership.clone();
        }
        let _old = allocations.insert(allocation.start, Arc::new(allocation));
        drop(allocations);
        self.generation.fetch_add(1, Release);
    }

    /// Kernels can read these whole pages, which belong to no allocation. From now on, such a load is
    /// an overrun. A store must fault there, and is not reported as well.
    pub fn add_gap(&self, pages: Range<u64>) {
        self.allocations.write().insert(pages.start, Arc::new(Allocation::gap(pages)));
        self.generation.fetch_add(1, Release);
    }

    /// Forgets the allocation or the gap that begins at `start`, if there is one.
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
        if let Some(allocation) = self.allocation(to).filter(|_| self.has_shadow()) {
            let source = from.and_then(|from| Some((self.allocation(from)?, from)));
            allocation.receive(
                to,
                source.as_ref().map(|(allocation, from)| (&**allocation, *from)),
                size,
            );
        }
    }

    pub(crate) fn allocation(&self, address: u64) -> Option<Arc<Allocation>> {
        self.region(address).allocation
    }

    /// The allocation that holds `address`, or else the gap between allocations that does.
    pub(crate) fn region(&self, address: u64) -> Region {
        let allocations = self.allocations.read();
        let before = allocations.range(..=address).next_back().map(|it| it.1);
        let after = allocations.range((Excluded(address), Unbounded)).next();
        let next = after.map_or(u64::MAX, |it| *it.0);
        match before {
            Some(it) if it.holds(address) => {
                Region { range: it.start..it.padded_end.min(next), allocation: Some(it.clone()) }
            }
            _ => Region { range: before.map_or(0, |it| it.padded_end)..next, allocation: None },
        }
    }

    #[inline(always)]
    pub(crate) fn generation(&self) -> u64 {
        self.generation.load(Acquire)
    }
}
