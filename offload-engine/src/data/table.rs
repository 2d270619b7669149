//! The pointer table: which ranges of host addresses have a copy on the device.
//!
//! It never touches the memory at those addresses. Invariant: no two entries overlap.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::{Error, Result};

/// The mappings of host ranges. Each has a `Mirror`, which stands for its copy on the device.
#[derive(Debug)]
pub struct PointerTable<Mirror> {
    /// By start.
    entries: BTreeMap<usize, Entry<Mirror>>,
    variables: Vec<usize>,
    next_id: u64,
}

#[derive(Debug)]
struct Entry<Mirror> {
    end: usize,
    copy: Mirror,
    /// `None` for a variable, which is never unmapped.
    references: Option<usize>,
    id: u64,
}

/// A range that lies inside a mapping.
#[derive(Debug)]
pub struct Found<'t, Mirror> {
    pub copy: &'t Mirror,
    /// Where the range starts in the copy.
    pub offset: usize,
    /// Tells the mapping from a later one at the same place.
    pub id: u64,
}

impl<Mirror> Default for PointerTable<Mirror> {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), variables: Vec::new(), next_id: 0 }
    }
}

impl<Mirror> PointerTable<Mirror> {
    /// The last mapping that has any of `range`, which is not empty.
    #[inline]
    fn last_in(&self, range: &Range<usize>) -> Option<(usize, &Entry<Mirror>)> {
        let (&start, entry) = self.entries.range(..range.end).next_back()?;
        (entry.end > range.start).then_some((start, entry))
    }

    /// The start of the mapping that holds `range`, which is not empty, and its entry.
    fn holder(&self, range: &Range<usize>) -> Result<Option<(usize, &Entry<Mirror>)>> {
        match self.last_in(range) {
            Some((start, entry)) if start > range.start || entry.end < range.end => {
                Err(Error::PartlyMapped { wanted: range.clone(), mapped: start..entry.end })
            }
            holder => Ok(holder),
        }
    }

    /// The mapping that holds `range`. It is an error if one holds only part of it.
    pub fn find(&self, range: &Range<usize>) -> Result<Option<Found<'_, Mirror>>> {
        let holder = self.holder(range)?;
        Ok(holder.map(|(start, entry)| Found {
            copy: &entry.copy,
            offset: range.start - start,
            id: entry.id,
        }))
    }

    /// Takes a reference to the mapping that holds `range`, or maps it to what `create` makes.
    pub fn enter(
        &mut self,
        range: &Range<usize>,
        create: impl FnOnce() -> Result<Mirror>,
    ) -> Result<Found<'_, Mirror>> {
        let start = match self.holder(range)? {
            Some((start, _)) => start,
            None => self.insert(range, create()?, Some(0)),
        };
        let entry = self.entries.get_mut(&start).ok_or(Error::Foreign)?;
        entry.references = entry.references.map(|count| count + 1);
        Ok(Found { copy: &entry.copy, offset: range.start - start, id: entry.id })
    }

    fn insert(&mut self, range: &Range<usize>, copy: Mirror, references: Option<usize>) -> usize {
        self.next_id += 1;
        self.entries
            .insert(range.start, Entry { end: range.end, copy, references, id: self.next_id });
        range.start
    }

    /// Gives up a reference, or with `delete` all of them, to the mapping `id` that holds `address`.
    ///
    /// Returns whether that removed it, or `None` if it was gone already.
    pub fn exit(&mut self, address: usize, id: u64, delete: bool) -> Option<bool> {
        let (&start, entry) =
            self.entries.range_mut(..=address).next_back().filter(|(_, entry)| entry.id == id)?;
        entry.references = entry.references.map(|count| if delete { 0 } else { count - 1 });
        Some(entry.references == Some(0) && self.entries.remove(&start).is_some())
    }

    /// Replaces the variables. One that is already mapped by other means is left as it is.
    pub fn set_variables(&mut self, mut variables: Vec<(Range<usize>, Mirror)>) {
        self.variables.drain(..).for_each(|start| drop(self.entries.remove(&start)));
        // In address order, each insertion finds its path in the cache.
        variables.sort_unstable_by_key(|(range, _)| range.start);
        for (range, copy) in variables {
            if !range.is_empty() && matches!(self.holder(&range), Ok(None)) {
                let start = self.insert(&range, copy, None);
                self.variables.push(start);
            }
        }
    }
}

/// For an owner that counts references by rules of its own, as OpenMP does.
impl<Mirror> PointerTable<Mirror> {
    /// The last mapping that has any of `range`, which is not empty.
    #[inline]
    pub fn overlapping(&self, range: &Range<usize>) -> Option<&Mirror> {
        self.last_in(range).map(|(_, entry)| &entry.copy)
    }

    /// The first mapping that starts at `address` or above.
    pub fn following(&self, address: usize) -> Option<&Mirror> {
        self.entries.range(address..).next().map(|(_, entry)| &entry.copy)
    }

    /// The mapping that starts at `start`.
    #[inline]
    pub fn get_mut(&mut self, start: usize) -> Option<&mut Mirror> {
        self.entries.get_mut(&start).map(|entry| &mut entry.copy)
    }

    /// Maps `range`, which overlaps no mapping, until it is [removed](Self::remove).
    #[inline]
    pub fn pin(&mut self, range: &Range<usize>, copy: Mirror) {
        debug_assert!(!range.is_empty() && self.last_in(range).is_none());
        self.insert(range, copy, None);
    }

    /// Takes out the mapping that starts at `start`.
    #[inline]
    pub fn remove(&mut self, start: usize) -> Option<Mirror> {
        self.entries.remove(&start).map(|entry| entry.copy)
    }

    /// The mappings, by address.
    pub fn iter(&self) -> impl Iterator<Item = &Mirror> {
        self.entries.values().map(|entry| &entry.copy)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_variable_outlasts_every_exit() {
        let mut table = PointerTable::default();
        table.set_variables(vec![(10..20, 'v')]);
        let id = table.enter(&(12..14), || Ok('x')).unwrap().id;
        assert_eq!([false, true].map(|delete| table.exit(12, id, delete)), [Some(false); 2]);
        assert_eq!(
            table.find(&(19..20)).unwrap().map(|found| (*found.copy, found.offset)),
            Some(('v', 9))
        );
        table.set_variables(Vec::new());
        assert!(table.find(&(10..20)).unwrap().is_none());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn agrees_with_a_list(steps in prop::collection::vec((0..60_usize, 1..12_usize, 0..4_u8), 0..100)) {
            let (mut table, mut model) = (PointerTable::default(), Vec::<(Range<usize>, u64, usize)>::new());
            for (start, length, action) in steps {
                let range = start..start + length;
                let touching = model.iter().position(|(other, ..)| other.start < range.end && range.start < other.end);
                let partial = touching.is_some_and(|index| model[index].0.start > range.start || model[index].0.end < range.end);
                prop_assert_eq!(table.find(&range).is_err(), partial);
                match (touching, action) {
                    _ if partial => {}
                    (None, _) => model.push((range.clone(), table.enter(&range, || Ok(start)).unwrap().id, 1)),
                    (Some(index), 0 | 1) => {
                        let found = table.enter(&range, || Ok(usize::MAX)).unwrap();
                        prop_assert_eq!((found.copy + found.offset, found.id), (start, model[index].1));
                        model[index].2 += 1;
                    }
                    (Some(index), _) => {
                        let (id, last) = (model[index].1, action == 3 || model[index].2 == 1);
                        prop_assert_eq!(table.exit(start, id, action == 3), Some(last));
                        model[index].2 -= 1;
                        if last {
                            model.swap_remove(index);
                            prop_assert_eq!(table.exit(start, id, false), None);
                        }
                    }
                }
            }
        }
    }
}
