//! Caches the footprints of accesses by their *pattern*: the active lanes, the size of their items,
//! and the distances between their addresses.
//!
//! A kernel's accesses have few patterns, such as rows, columns, tiles and broadcasts. So the lanes
//! of a pattern are sorted once, and after that one comparison of vectors finds its footprints. A
//! pattern is cached only once it has been seen twice, so that random accesses evict nothing.

use std::cell::Cell;

use offlane_isa::{LANES, Vector};

use super::bytes::GRANULE;
use super::footprint::{Footprint, Items};
use crate::access::SharedAccess;
use crate::simd::Simd;

const SLOTS: usize = 2048;
/// The bytes that one thread's patterns may take.
const BUDGET: usize = 768 << 10;

pub(crate) struct Patterns {
    /// For each slot, the hash of the last pattern that was not found there.
    candidates: [u16; SLOTS],
    slots: [Option<Box<Pattern>>; SLOTS],
    size: usize,
    simd: Simd,
    /// The footprints of an access whose pattern is not cached.
    spare: Vec<Footprint>,
}

struct Pattern {
    distances: Vector,
    /// The lanes, the size of an item, and the least address's offset in its granule.
    key: (u64, u32, u8),
    /// The footprints, whose granules are relative to the granule of the least address.
    footprints: Box<[Footprint]>,
}

thread_local!(static CACHE: Cell<Option<Box<Patterns>>> = const { Cell::new(None) });

impl Patterns {
    /// Takes this thread's cache, which is valid for all kernels.
    #[inline(never)]
    pub(super) fn take() -> Box<Self> {
        CACHE.take().unwrap_or_else(Self::new)
    }

    #[cold]
    fn new() -> Box<Self> {
        let (candidates, slots) = ([0; SLOTS], [const { None }; SLOTS]);
        Box::new(Self { candidates, slots, size: 0, simd: Simd::detect(), spare: Vec::new() })
    }

    pub(super) fn give_back(self: Box<Self>) {
        CACHE.set(Some(self));
    }

    /// Returns a base address, and the footprints of `access`, whose granules are relative to it.
    #[inline(always)]
    pub(super) fn find(&mut self, access: &SharedAccess<'_>) -> (u64, &[Footprint]) {
        let (lanes, size) = (access.lanes, u64::from(access.size));
        let first = lanes.trailing_zeros() as usize % LANES;
        let offset = access.addresses.lane(first) % GRANULE;
        if lanes == 1 << first && offset + size <= GRANULE {
            self.spare.clear();
            self.spare.push(Footprint::of_item(0, first, offset, size));
            return (access.addresses.lane(first) - offset, &self.spare);
        }
        let Some((least, distances)) = access.addresses.near() else {
            return (0, self.sort_far(access));
        };
        self.find_near(least, distances, lanes, access.size)
    }

    /// Like [`Self::find`], for lanes at these `distances` from the `least` address.
    #[inline(always)]
    pub(super) fn find_near(
        &mut self,
        least: u64,
        distances: &Vector,
        lanes: u64,
        size: u32,
    ) -> (u64, &[Footprint]) {
        let (base, key) = (least - least % GRANULE, (lanes, size, least as u8));
        let hash = hash(distances, key);
        let (slot, candidate) = ((hash >> 48) as usize % SLOTS, (hash >> 32) as u16);
        let is_known = self.slots[slot].as_ref().is_some_and(
            #[inline(always)]
            |known| known.key == key && are_equal(&known.distances, distances),
        );
        if !is_known {
            self.simd.run(
                #[inline(always)]
                || {
                    let mut addresses = [0; LANES];
                    for lane in 0..LANES {
                        addresses[lane] = least % GRANULE + u64::from(distances[lane]);
                    }
                    Items { addresses: &addresses, size: size.into(), lanes }
                        .footprints(&mut self.spare);
                },
            );
            if std::mem::replace(&mut self.candidates[slot], candidate) == candidate {
                self.keep(slot, distances, key);
            }
            return (base, &self.spare);
        }
        (base, self.slots[slot].as_ref().map_or(&[], |known| &known.footprints))
    }

    #[cold]
    fn sort_far(&mut self, access: &SharedAccess<'_>) -> &[Footprint] {
        let addresses = &std::array::from_fn(|lane| access.addresses.lane(lane));
        Items { addresses, size: access.size.into(), lanes: access.lanes }
            .footprints(&mut self.spare);
        &self.spare
    }

    #[inline(never)]
    fn keep(&mut self, slot: usize, distances: &Vector, key: (u64, u32, u8)) {
        if self.size > BUDGET {
            self.slots.fill_with(|| None);
            self.size = 0;
        }
        let size = |pattern: &Pattern| size_of::<Pattern>() + size_of_val(&*pattern.footprints);
        let new =
            Box::new(Pattern { distances: *distances, key, footprints: self.spare[..].into() });
        self.size += size(&new);
        self.size -= self.slots[slot].replace(new).map_or(0, |old| size(&old));
        self.candidates[slot] = 0;
    }
}

/// Hashes only a few lanes, which are enough to tell the usual patterns apart.
#[inline(always)]
fn hash(distances: &Vector, (lanes, size, offset): (u64, u32, u8)) -> u64 {
    let pairs: &[u64; LANES / 2] = bytemuck::must_cast_ref(distances);
    let sample =
        pairs[0] ^ pairs[4].rotate_left(7) ^ pairs[9].rotate_left(13) ^ pairs[31].rotate_left(19);
    let key = lanes.wrapping_mul(0xff51_afd7_ed55_8ccd)
        ^ (u64::from(size) << 8 | u64::from(offset)) << 16;
    let product = u128::from(sample.wrapping_add(key)) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}

/// Like `==`, but without its call to `memcmp`.
#[inline(always)]
fn are_equal(one: &Vector, other: &Vector) -> bool {
    let mut difference = 0;
    for lane in 0..LANES {
        difference |= one[lane] ^ other[lane];
    }
    difference == 0
}
