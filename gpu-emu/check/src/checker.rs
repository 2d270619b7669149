//! What all dispatches share, and what the groups of one do.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use offlane_isa::{Launch, Site};
use parking_lot::RwLock;

use crate::Place;
use crate::region::Region;

/// Follows the memory of one process's GPUs.
pub struct Checker {
    regions: RwLock<BTreeMap<u64, Arc<Region>>>,
    /// Changes with `regions`.
    generation: AtomicU64,
    /// Changes whenever a kernel or a copy gets anywhere.
    pub(crate) progress: AtomicU64,
    pub(crate) patience: Duration,
    grids: AtomicU64,
}

/// Where an allocation's contents come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contents {
    /// From kernels and copies alone, so it begins uninitialised.
    Device,
    /// From a code object, and then from kernels and copies.
    Image,
    /// From the host too, at any time and unseen.
    Host,
}

impl Checker {
    /// A dispatch is stuck once nothing has got anywhere for as long as `patience`.
    pub fn new(patience: Duration) -> Self {
        let (regions, generation, progress, grids) = Default::default();
        Self { regions, generation, progress, patience, grids }
    }

    /// Begins to check an allocation of exactly `size` bytes, which has the rest of its last page to
    /// itself. Memory that no kernel writes, such as arguments and code, is not worth checking.
    pub fn allocated(&self, start: u64, size: u64, contents: Contents) {
        self.regions.write().insert(start, Arc::new(Region::new(start, size, contents)));
        self.generation.fetch_add(1, Release);
    }

    /// Forgets the allocation that begins at `start`, if there is one.
    pub fn freed(&self, start: u64) {
        let _region = self.regions.write().remove(&start);
        self.generation.fetch_add(1, Release);
    }

    /// The host has copied `size` bytes to `to`, or without a source has filled them.
    pub fn copied(&self, to: u64, from: Option<u64>, size: u64) {
        self.progress.fetch_add(1, Relaxed);
        if let Some(region) = self.region(to) {
            let source = from.and_then(|from| Some((self.region(from)?, from)));
            region.receive(to, source.as_ref().map(|(region, from)| (&**region, *from)), size);
        }
    }

    pub(crate) fn region(&self, address: u64) -> Option<Arc<Region>> {
        let regions = self.regions.read();
        let (_, region) = regions.range(..=address).next_back()?;
        region.holds(address).then(|| region.clone())
    }

    pub(crate) fn generation(&self) -> u64 {
        self.generation.load(Acquire)
    }
}

/// One dispatch. Races are found among its waves, not with other dispatches.
pub struct Grid {
    pub(crate) checker: Arc<Checker>,
    /// Tells it from every other, and is never zero.
    pub(crate) serial: u64,
    /// Ticks whenever one of its waves acquires through global memory.
    pub(crate) clock: AtomicU64,
    pub(crate) lds_size: u32,
    /// Whether all work-items are meant to meet at each barrier.
    pub(crate) has_common_barriers: bool,
    /// The groups in each dimension.
    counts: [u64; 3],
}

impl Grid {
    /// For a launch of the kernel that has this mangled name.
    pub fn new(checker: Arc<Checker>, launch: &Launch, kernel: &str) -> Self {
        // The runtimes of OpenMP and OpenACC park threads at barriers, and let one lane stand for
        // its wave. GCC's are known by their shape.
        let is_directive = kernel.starts_with("__omp_offloading_") || launch.group[..2] == [1, 64];
        let count = |axis: usize| launch.grid[axis].div_ceil(launch.group[axis].max(1).into());
        Self {
            serial: checker.grids.fetch_add(1, Relaxed) + 1,
            checker,
            clock: AtomicU64::new(0),
            lds_size: launch.group_segment_size,
            has_common_barriers: !is_directive,
            counts: [0, 1, 2].map(|axis| count(axis).max(1).into()),
        }
    }

    pub(crate) fn place(&self, group: u64, at: Site<'_>, lane: Option<u32>) -> Place {
        let [across, down, _] = self.counts;
        let group = [group % across, group / across % down, group / across / down];
        let (group, callers) = (group.map(|id| id as u32), at.callers.to_vec());
        Place { pc: at.pc, callers, group, wave: at.wave, lane }
    }
}
