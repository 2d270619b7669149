//! The state that all dispatches of a process share: the allocations, and the checker's options.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};

use crate::shadow::{Allocation, Contents, Region, RunningDispatches};
use crate::undefined::TrackedPatterns;

/// Tracks the GPU memory of one process.
pub struct Checker {
    allocations: RwLock<BTreeMap<u64, Arc<Allocation>>>,
    /// Increases whenever `allocations` changes, so that cached look-ups can be discarded.
    generation: AtomicU64,
    /// Increases whenever a kernel or a copy makes progress.
    pub(crate) progress: AtomicU64,
    pub(crate) hang_timeout: Duration,
    /// Whether the checker limits its memory and time, at the risk of missing a problem.
    pub(crate) is_bounded: bool,
    pub(crate) finds_races: bool,
    pub(crate) finds_uninitialised: bool,
    /// The start and the length of a period in which no dispatch counts as stuck.
    hangs_suspended: Mutex<Option<(Instant, Duration)>>,
    /// How many dispatches have begun.
    pub(crate) dispatches: AtomicU64,
    pub(crate) running: RunningDispatches,
    pub(crate) shuffles: TrackedPatterns,
}

impl Checker {
    /// Creates a checker. A waiting dispatch counts as stuck once nothing in the process has made
    /// progress for `hang_timeout`.
    pub fn new(hang_timeout: Duration) -> Self {
        let (allocations, generation, progress, hangs_suspended, dispatches, running) =
            Default::default();
        let [is_bounded, finds_races, finds_uninitialised] = [true; 3];
        Self {
            allocations,
            generation,
            progress,
            hang_timeout,
            is_bounded,
            finds_races,
            finds_uninitialised,
            hangs_suspended,
            dispatches,
            running,
            shuffles: TrackedPatterns::default(),
        }
    }

    /// Chooses whether to look for races and for uses of uninitialised memory. A search that is
    /// turned off costs nothing, and with both off the checker needs no shadow memory.
    #[must_use]
    pub fn finding(self, races: bool, uninitialised: bool) -> Self {
        Self { finds_races: races, finds_uninitialised: uninitialised, ..self }
    }

    pub(crate) fn has_shadow(&self) -> bool {
        self.finds_races || self.finds_uninitialised
    }

    /// Makes the checker remember every access that could race, whatever memory and time that
    /// takes.
    #[must_use]
    pub fn unbounded(self) -> Self {
        Self { is_bounded: false, ..self }
    }

    /// Suspends the detection of hangs for `duration`, for when a dispatch may be waiting for
    /// something that the checker cannot see. This replaces any earlier suspension.
    pub fn suspend_hang_detection(&self, duration: Duration) {
        *self.hangs_suspended.lock() = Some((Instant::now(), duration));
    }

    pub(crate) fn are_hangs_suspended(&self) -> bool {
        self.hangs_suspended.lock().is_some_and(|(start, duration)| start.elapsed() < duration)
    }

    /// Begins to check an allocation of exactly `size` bytes. The rest of its last page must belong
    /// to no other allocation. Memory that no kernel writes, such as arguments and code, is not
    /// worth checking.
    pub fn allocated(&self, start: u64, size: u64, contents: Contents) {
        self.insert(Allocation::new(start, size, contents));
    }

    /// Adds an allocation. If it replaces one with the same start, it keeps that one's `ownership`.
    pub(crate) fn insert(&self, mut allocation: Allocation) {
        let mut allocations = self.allocations.write();
        if let Some(old) = allocations.get(&allocation.start) {
            allocation.ownership = old.ownership.clone();
        }
        let _old = allocations.insert(allocation.start, Arc::new(allocation));
        drop(allocations);
        self.generation.fetch_add(1, Release);
    }

    /// Adds a *gap*: whole pages that kernels can read, but that belong to no allocation. From now
    /// on, a load from them is an overrun. The caller must make a store to them fault, so the
    /// checker does not report stores there.
    pub fn add_gap(&self, pages: Range<u64>) {
        self.allocations.write().insert(pages.start, Arc::new(Allocation::gap(pages)));
        self.generation.fetch_add(1, Release);
    }

    /// Forgets the allocation or the gap that begins at `start`, if there is one.
    pub fn freed(&self, start: u64) {
        let _allocation = self.allocations.write().remove(&start);
        self.generation.fetch_add(1, Release);
    }

    /// Notes that an unchecked dispatch has made progress, so that a checked dispatch which waits
    /// for it does not count as stuck.
    pub fn note_progress(&self) {
        self.progress.fetch_add(1, Relaxed);
    }

    /// Notes that an unchecked dispatch may write the allocation of `size` bytes at `start`. From
    /// now on, none of the allocation counts as uninitialised.
    pub fn assume_initialised(&self, start: u64, size: u64) {
        if self.allocation(start).is_some_and(|it| it.contents == Contents::Device) {
            self.allocated(start, size, Contents::Image);
        }
    }

    /// Notes that the host has copied `size` bytes to `to`, or has filled them if `from` is `None`.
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

    /// The allocation that holds `address`, or else the unchecked range between two allocations
    /// that holds it.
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
