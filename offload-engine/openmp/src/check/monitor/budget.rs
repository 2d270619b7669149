//! How many steps the monitor takes for each clause item.
//!
//! A step is one trapped access or system call. An item first uses its own steps, then a reserve that all
//! items share. After that, only the pages that hold nothing else are watched, since a correct program
//! seldom touches those. When a further allowance is used up too, the item is no longer watched.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::check::protocol::{PAGE, page_of, pages_of};
use crate::source::{Name, Site};

/// The size of an item's own allowance, and of its further one.
const OWN_STEPS: u64 = 1024;

/// The steps in the reserve, unless `OFFLANE_CHECK_BUDGET` says otherwise.
pub(super) const RESERVE: u64 = 4096;

/// A clause item, as its directive, its name and, for a program without `-g`, the logarithm of its size.
pub(super) type WatchedItem = (Site, Name, u32);

/// Which of an item's pages are watched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Coverage {
    #[default]
    AllPages,
    WholePages,
    Nothing,
}

pub(super) struct Budget {
    /// `None` if there is no limit.
    pub(super) reserve: Option<u64>,
    /// Each item's coverage, and the steps that it has taken with that coverage.
    items: BTreeMap<WatchedItem, (Coverage, u64)>,
}

impl Budget {
    pub(super) const fn new() -> Self {
        Self { reserve: Some(RESERVE), items: BTreeMap::new() }
    }

    pub(super) fn coverage(&self, item: &WatchedItem) -> Coverage {
        self.items.get(item).map_or_else(Coverage::default, |(coverage, _)| *coverage)
    }

    /// The pages to watch for these `bytes` of `item`. The range may be empty or reversed.
    pub(super) fn pages(&self, item: &WatchedItem, bytes: &Range<u64>) -> Range<u64> {
        match self.coverage(item) {
            Coverage::AllPages if !bytes.is_empty() => pages_of(bytes),
            Coverage::WholePages => bytes.start.next_multiple_of(PAGE)..page_of(bytes.end),
            _ => 0..0,
        }
    }

    /// Stops watching `item`. Returns whether it was watched until now.
    pub(super) fn exclude(&mut self, item: WatchedItem) -> bool {
        self.items
            .insert(item, (Coverage::Nothing, 0))
            .is_none_or(|(coverage, _)| coverage != Coverage::Nothing)
    }

    /// Returns whether the item's coverage has shrunk.
    pub(super) fn charge(&mut self, item: WatchedItem, steps: u64) -> bool {
        let Some(reserve) = &mut self.reserve else { return false };
        let (coverage, taken) = self.items.entry(item).or_default();
        let excess = (*taken + steps).saturating_sub(OWN_STEPS);
        *taken += steps - excess;
        match *coverage {
            _ if excess == 0 => false,
            Coverage::Nothing => false,
            Coverage::AllPages if excess <= *reserve => {
                *reserve -= excess;
                false
            }
            Coverage::AllPages => {
                (*coverage, *taken) = (Coverage::WholePages, 0);
                true
            }
            Coverage::WholePages => {
                *coverage = Coverage::Nothing;
                true
            }
        }
    }
}

#[test]
fn an_item_loses_its_edges_first_and_another_item_starts_afresh() {
    let (mut budget, bytes) = (Budget::new(), PAGE - 1..2 * PAGE + 1);
    let [first, second] = [1, 2].map(|size| (Site::default(), Name::default(), size));
    let mut steps = |item| {
        let pages = budget.pages(&item, &bytes);
        (pages, (1..).find(|_| budget.charge(item, 1)).unwrap() - 1)
    };
    assert_eq!(steps(first), (0..3 * PAGE, OWN_STEPS + RESERVE));
    assert_eq!(steps(first), (PAGE..2 * PAGE, OWN_STEPS));
    assert_eq!(steps(second), (0..3 * PAGE, OWN_STEPS));
    assert!(budget.pages(&first, &bytes).is_empty());
}
