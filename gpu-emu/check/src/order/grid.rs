//! The order that the groups of a grid share: a clock, and how much each wave has released.
//!
//! The releases are kept in *chunks* of consecutive groups. In a regular grid, nearly all groups
//! end with the same releases. A chunk in which all groups have ended that way is dropped, so such
//! a grid takes a fixed amount of memory, whatever its size.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};

use foldhash::HashMap;
use parking_lot::RwLock;

/// The number of groups in a chunk.
const GROUPS: u32 = 64;

/// The number of the last access that a wave has released, and that of its last store which other
/// groups can see.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Releases {
    pub(super) accesses: u32,
    pub(super) stores: u32,
}

pub(crate) struct GridOrder {
    /// The greatest number of waves in a group.
    pub(super) waves: u32,
    /// Ticks whenever a wave acquires through global memory.
    clock: AtomicU64,
    table: RwLock<Table>,
}

#[derive(Default)]
struct Table {
    chunks: HashMap<u32, Arc<Chunk>>,
    /// The releases with which each wave ended, in every group whose chunk has been dropped.
    usual: Vec<Releases>,
}

pub(super) struct Chunk {
    index: u32,
    waves: u32,
    releases: Box<[AtomicU64]>,
    ended: AtomicU32,
}

impl GridOrder {
    pub(crate) fn new(waves: u32) -> Self {
        Self { waves, clock: AtomicU64::new(0), table: RwLock::default() }
    }

    #[inline(always)]
    pub(super) fn tick(&self) -> u64 {
        self.clock.load(SeqCst)
    }

    /// Advances the clock, and returns the new tick.
    pub(super) fn advance(&self) -> u64 {
        self.clock.fetch_add(1, SeqCst) + 1
    }

    /// The chunk of a group that is about to start.
    pub(super) fn open(&self, group: u32) -> Arc<Chunk> {
        let (index, waves) = (group / GROUPS, self.waves);
        let new = || {
            let releases = (0..GROUPS * waves).map(|_| AtomicU64::new(0)).collect();
            Arc::new(Chunk { index, waves, releases, ended: AtomicU32::new(0) })
        };
        self.table.write().chunks.entry(index).or_insert_with(new).clone()
    }

    /// Notes that `group` has ended, and that its `waves` ended with these releases.
    pub(super) fn finish(&self, chunk: &Chunk, group: u32, waves: impl Iterator<Item = Releases>) {
        (0..self.waves).zip(waves).for_each(|(wave, releases)| chunk.set(group, wave, releases));
        if chunk.ended.fetch_add(1, AcqRel) + 1 != GROUPS {
            return;
        }
        let of = |group| (0..self.waves).map(move |wave| chunk.get(group, wave));
        let table = &mut *self.table.write();
        if table.usual.is_empty() && (1..GROUPS).all(|group| of(group).eq(of(0))) {
            table.usual = of(0).collect();
        }
        if (0..GROUPS).all(|group| of(group).eq(table.usual.iter().copied())) {
            table.chunks.remove(&chunk.index);
        }
    }

    /// What `wave` of `group` has released. The group must have started.
    pub(super) fn releases(&self, group: u32, wave: u32) -> Releases {
        let table = self.table.read();
        match table.chunks.get(&(group / GROUPS)) {
            Some(chunk) => chunk.get(group, wave),
            None => table.usual.get(wave as usize).copied().unwrap_or_default(),
        }
    }

    #[cfg(test)]
    pub(super) fn chunks(&self) -> usize {
        self.table.read().chunks.len()
    }
}

impl Chunk {
    pub(super) fn has(&self, group: u32) -> bool {
        group / GROUPS == self.index
    }

    #[inline(always)]
    fn slot(&self, group: u32, wave: u32) -> &AtomicU64 {
        &self.releases[(group % GROUPS * self.waves + wave) as usize]
    }

    /// Only the group itself may call this.
    #[inline(always)]
    pub(super) fn set(&self, group: u32, wave: u32, Releases { accesses, stores }: Releases) {
        self.slot(group, wave).store(u64::from(stores) << 32 | u64::from(accesses), Release);
    }

    pub(super) fn get(&self, group: u32, wave: u32) -> Releases {
        let both = self.slot(group, wave).load(Acquire);
        Releases { accesses: both as u32, stores: (both >> 32) as u32 }
    }
}
