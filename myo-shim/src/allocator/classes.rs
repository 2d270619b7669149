//! Size classes: steps of 16 bytes up to 256, and then eight to each doubling.
//!
//! A chunk is cut into blocks of one class, so a block is as aligned as its size is.

use std::alloc::Layout;

use crate::memory::CHUNK;

pub(super) const CLASSES: usize = 64;

/// Anything larger takes whole chunks, of which only the pages that it touches cost memory.
const LARGEST: usize = 16 << 10;

#[derive(Clone, Copy)]
struct Facts {
    size: u32,
    /// For a quick test of divisibility: the size divides an offset exactly if the offset times
    /// this, modulo 2³², is less than this.
    reciprocal: u32,
    cached: u32,
}

static FACTS: [Facts; CLASSES] = {
    let mut facts = [Facts { size: 0, reciprocal: 0, cached: 0 }; CLASSES];
    let mut index = 0;
    while index < CLASSES {
        let size = if index < 8 { 16 * (index + 1) } else { (9 + index % 8) << (3 + index / 8) };
        let (size, cached) = (size as u32, (CHUNK / size) as u32);
        let cached = if cached > 1024 { 1024 } else { cached };
        facts[index] = Facts { size, reciprocal: u32::MAX / size + 1, cached };
        index += 1;
    }
    facts
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Class(u8);

impl Class {
    /// The smallest class whose blocks fit `layout`, if there is one.
    #[inline]
    pub(super) fn of(layout: Layout) -> Option<Self> {
        // Rounding a multiple of the alignment up to a class's step keeps it a multiple.
        let last = (layout.size().max(1) - 1) | (layout.align() - 1);
        let step = (last | 128).ilog2() - 3;
        (last < LARGEST).then(|| Self((8 * (step as usize - 4) + (last >> step)) as u8))
    }

    #[inline]
    pub(super) fn numbered(index: usize) -> Option<Self> {
        (index < CLASSES).then_some(Self(index as u8))
    }

    #[inline]
    pub(super) fn index(self) -> usize {
        usize::from(self.0) % CLASSES
    }

    #[inline]
    pub(super) fn size(self) -> usize {
        FACTS[self.index()].size as usize
    }

    /// The most blocks that a thread keeps for itself.
    #[inline]
    pub(super) fn cached(self) -> usize {
        FACTS[self.index()].cached as usize
    }

    /// Whether a block starts `offset` bytes into a chunk.
    #[inline]
    pub(super) fn starts_at(self, offset: usize) -> bool {
        let reciprocal = FACTS[self.index()].reciprocal;
        (offset as u32).wrapping_mul(reciprocal) < reciprocal
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_layout_gets_the_smallest_class_that_is_large_and_aligned_enough() {
        for (size, align) in
            (0..LARGEST + 2).flat_map(|size| (0..16).map(move |it| (size, 1 << it)))
        {
            let fits = |it: &Class| it.size() >= size && it.size().is_multiple_of(align);
            let smallest = (0..CLASSES).filter_map(Class::numbered).find(fits);
            assert_eq!(Class::of(Layout::from_size_align(size, align).unwrap()), smallest);
        }
    }

    #[test]
    fn only_multiples_of_the_size_start_a_block() {
        for class in (0..CLASSES).filter_map(Class::numbered) {
            assert!((0..CHUNK).all(|it| class.starts_at(it) == it.is_multiple_of(class.size())));
        }
    }
}
