//! The parts of its own memory that the client has locked for the GPUs.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Allocation;

/// Locked ranges, which may overlap and repeat.
#[derive(Default)]
pub(super) struct Locks {
    /// By the number of bits in their size, so that a search can tell how far back to look.
    by_magnitude: BTreeMap<u32, BTreeMap<(u64, u64), Arc<Allocation>>>,
    made: u64,
}

impl Locks {
    pub(super) fn insert(&mut self, lock: Allocation) {
        self.made += 1;
        let peers = self.by_magnitude.entry((lock.end - lock.start).ilog2() + 1).or_default();
        peers.insert((lock.start, self.made), Arc::new(lock));
    }

    /// Removes the latest of those that start at `start`.
    pub(super) fn remove(&mut self, start: u64) -> Option<Arc<Allocation>> {
        let latest = self.by_magnitude.values_mut().filter_map(|peers| {
            Some((*peers.range((start, 0)..=(start, u64::MAX)).next_back()?.0, peers))
        });
        let (key, peers) = latest.max_by_key(|(key, _)| *key)?;
        peers.remove(&key)
    }

    /// Of those that hold `address`, the one that reaches furthest.
    pub(super) fn holding(&self, address: u64) -> Option<&Arc<Allocation>> {
        let near = self.by_magnitude.iter().flat_map(|(&bits, peers)| {
            peers.range((address.saturating_sub(1 << bits), 0)..=(address, u64::MAX))
        });
        near.map(|(_, lock)| lock).filter(|lock| address < lock.end).max_by_key(|lock| lock.end)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Arc<Allocation>> {
        self.by_magnitude.values().flat_map(BTreeMap::values)
    }
}
