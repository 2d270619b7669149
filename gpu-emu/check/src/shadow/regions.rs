//! Finds the allocation that holds an address. Recent results are cached, so most look-ups take no
//! lock.

use std::ops::Range;
use std::sync::Arc;

use super::allocation::Allocation;
use crate::checker::Checker;

/// The number of regions that are cached.
const RECENT: usize = 16;

/// An allocation with its padding, or memory that is not checked, such as a kernel's arguments.
pub(crate) struct Region {
    pub(crate) range: Range<u64>,
    pub(crate) allocation: Option<Arc<Allocation>>,
}

#[derive(Default)]
pub(super) struct Regions {
    /// The cached regions, which are valid while `generation` equals the checker's.
    recent: Vec<Region>,
    generation: u64,
}

impl Regions {
    #[inline(always)]
    pub(super) fn find(&mut self, checker: &Checker, address: u64) -> &Region {
        let generation = checker.generation();
        let known = self.recent.iter().position(|region| region.range.contains(&address));
        match known {
            Some(index) if generation == self.generation => &self.recent[index],
            _ => self.look_up(checker, address, generation),
        }
    }

    #[cold]
    fn look_up(&mut self, checker: &Checker, address: u64, generation: u64) -> &Region {
        if std::mem::replace(&mut self.generation, generation) != generation {
            self.recent.clear();
        }
        self.recent.truncate(RECENT - 1);
        self.recent.insert(0, checker.region(address));
        &self.recent[0]
    }
}
