//! A best-fit allocator of ranges of numbers. It never touches the memory that they stand for.
//!
//! Invariant: both indexes hold the same free ranges, and no two of those touch.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// The numbers that are free. At first there are none.
#[derive(Debug, Default)]
pub struct FreeList {
    ends_by_start: BTreeMap<u64, u64>,
    sizes_and_starts: BTreeSet<(u64, u64)>,
}

impl FreeList {
    /// Takes `size` numbers that start at a multiple of `align`, in logarithmic time.
    pub fn take(&mut self, size: u64, align: u64) -> Option<u64> {
        let smallest_of = |size| {
            self.sizes_and_starts
                .range((size, 0)..)
                .next()
                .map(|&(size, start)| start..start + size)
        };
        // The best fit may be misaligned. A range with `align` to spare cannot be.
        let range = smallest_of(size)
            .filter(|range| range.start.next_multiple_of(align) + size <= range.end)
            .or_else(|| smallest_of(size + align - 1))?;
        let start = range.start.next_multiple_of(align);
        self.remove(&range);
        self.insert(range.start..start);
        self.insert(start + size..range.end);
        Some(start)
    }

    /// Frees `range`, and returns the free range that it has become part of.
    pub fn give(&mut self, mut range: Range<u64>) -> Range<u64> {
        if let Some((&start, &end)) = self.ends_by_start.range(..range.start).next_back()
            && end == range.start
        {
            self.remove(&(start..end));
            range.start = start;
        }
        if let Some(&end) = self.ends_by_start.get(&range.end) {
            self.remove(&(range.end..end));
            range.end = end;
        }
        self.insert(range.clone());
        range
    }

    /// Whether `range` is free, and its neighbours are not.
    pub(crate) fn contains(&self, range: &Range<u64>) -> bool {
        self.ends_by_start.get(&range.start) == Some(&range.end)
    }

    /// Forgets a range that the list [`contains`](Self::contains).
    pub(crate) fn remove(&mut self, range: &Range<u64>) {
        self.ends_by_start.remove(&range.start);
        self.sizes_and_starts.remove(&(range.end - range.start, range.start));
    }

    /// The free ranges, in order.
    pub(crate) fn into_ranges(self) -> impl Iterator<Item = Range<u64>> {
        self.ends_by_start.into_iter().map(|(start, end)| start..end)
    }

    fn insert(&mut self, range: Range<u64>) {
        if !range.is_empty() {
            self.ends_by_start.insert(range.start, range.end);
            self.sizes_and_starts.insert((range.end - range.start, range.start));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::*;

    const SPACE: u64 = 2048;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn agrees_with_a_bitmap(
            steps in prop::collection::vec((1..200u64, 0..7u32, prop::option::of(any::<Index>())), 0..200),
        ) {
            let mut list = FreeList::default();
            list.give(0..SPACE);
            let mut used = [false; SPACE as usize];
            let mut taken = Vec::<Range<u64>>::new();
            for (size, power, victim) in steps {
                if let Some(victim) = victim.filter(|_| !taken.is_empty()) {
                    let range = taken.swap_remove(victim.index(taken.len()));
                    used[range.start as usize..range.end as usize].fill(false);
                    list.give(range);
                }
                let align = 1 << power;
                if let Some(start) = list.take(size, align) {
                    let cells = &mut used[start as usize..(start + size) as usize];
                    prop_assert!(start % align == 0 && !cells.contains(&true));
                    cells.fill(true);
                    taken.push(start..start + size);
                } else {
                    let longest_gap = used.split(|&cell| cell).map(<[bool]>::len).max().unwrap();
                    prop_assert!((longest_gap as u64) < size + align - 1);
                }
            }
            for range in taken {
                list.give(range);
            }
            prop_assert!(list.contains(&(0..SPACE)) && list.sizes_and_starts.len() == 1);
        }
    }
}
