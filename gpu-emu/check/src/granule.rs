//! The shadow of a *granule* of 256 bytes: which are initialised, and the last few accesses to them.
//!
//! A record stands for all lanes of one instruction, so a wave that reads its memory in order makes
//! one record and not 64. A full granule forgets a record, which may hide a race but invents none.

use std::ops::{BitAnd, BitOr, Not};

use crate::access::AccessKind::{self, Load, Store, Update};
use crate::order::Stamp;

pub(crate) const GRANULE: u64 = 256;

/// A bit for each byte of a granule.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Bytes([u64; 4]);

impl Bytes {
    pub(crate) const NONE: Self = Self([0; 4]);

    /// Cut off at the end of the granule.
    pub(crate) fn range(start: u64, length: u64) -> Self {
        let mut bytes = Self::NONE;
        bytes.add(start, length);
        bytes
    }

    /// Says whether any of them is new.
    #[inline]
    pub(crate) fn add(&mut self, mut start: u64, length: u64) -> bool {
        let (end, mut is_new) = ((start + length).min(GRANULE), false);
        while start < end {
            let count = (end - start).min(64 - start % 64);
            let (word, bits) =
                (&mut self.0[start as usize / 64], u64::MAX >> (64 - count) << (start % 64));
            is_new |= *word & bits != bits;
            (*word, start) = (*word | bits, start + count);
        }
        is_new
    }

    pub(crate) fn is_empty(self) -> bool {
        self == Self::NONE
    }

    pub(crate) fn has(self, offset: u64) -> bool {
        self.0.get(offset as usize / 64).is_some_and(|word| word >> (offset % 64) & 1 != 0)
    }

    pub(crate) fn offsets(self) -> impl Iterator<Item = u64> {
        (0..if self.is_empty() { 0 } else { GRANULE }).filter(move |&offset| self.has(offset))
    }
}

impl BitAnd for Bytes {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] & other.0[index]))
    }
}

impl BitOr for Bytes {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] | other.0[index]))
    }
}

impl Not for Bytes {
    type Output = Self;

    fn not(self) -> Self {
        Self(self.0.map(|word| !word))
    }
}

/// Which lane has which bytes, where their addresses are evenly spaced.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Spacing {
    pub(crate) first_lane: u8,
    pub(crate) offset: u8,
    /// Zero for a single lane, and `IRREGULAR` if there is none.
    pub(crate) stride: i8,
}

impl Spacing {
    pub(crate) const IRREGULAR: i8 = i8::MIN;

    pub(crate) fn lane_at(self, offset: u64) -> Option<u32> {
        let (distance, stride) = (offset as i32 - i32::from(self.offset), i32::from(self.stride));
        let steps = match self.stride {
            Self::IRREGULAR => return None,
            0 => 0,
            _ => distance.div_euclid(stride.abs()) * stride.signum(),
        };
        u32::from(self.first_lane).checked_add_signed(steps)
    }
}

/// What one instruction did to one granule.
#[derive(Clone)]
pub(crate) struct Record {
    pub(crate) bytes: Bytes,
    pub(crate) stamp: Stamp,
    pub(crate) kind: AccessKind,
    /// The low half of the instruction's address.
    pub(crate) pc: u32,
    /// A hash of what it stored.
    pub(crate) digest: u32,
    pub(crate) spacing: Spacing,
}

#[derive(Default)]
pub(crate) struct Granule {
    pub(crate) written: Bytes,
    /// Oldest first.
    records: Vec<Record>,
}

impl Granule {
    pub(crate) fn forget_accesses(&mut self) {
        self.records.clear();
    }

    /// These bytes get the value that they have. It no longer matters who wrote it first.
    pub(crate) fn rewrite(&mut self, bytes: Bytes) {
        for record in self.records.iter_mut().filter(|record| record.kind == Store) {
            record.bytes = record.bytes & !bytes;
        }
    }

    /// Enters `new` among at most `room` records. Returns one that it races with, cut down to the
    /// bytes that they share.
    pub(crate) fn enter(
        &mut self,
        new: Record,
        room: usize,
        follows: impl Fn(&Record) -> bool,
    ) -> Option<Record> {
        let mut conflict = None;
        self.records.retain_mut(|old| {
            let shared = old.bytes & new.bytes;
            if shared.is_empty() {
                return !old.bytes.is_empty();
            }
            // Two threads may both have found the old value, before either stored the same new one.
            let is_harmless = old.kind == new.kind
                && (new.kind != Store || (old.bytes, old.digest) == (new.bytes, new.digest));
            let is_ordered = follows(old);
            if !is_ordered && !is_harmless {
                conflict.get_or_insert_with(|| Record { bytes: shared, ..old.clone() });
            }
            if new.kind == Store || is_ordered && old.kind == new.kind {
                old.bytes = old.bytes & !shared;
            }
            !old.bytes.is_empty()
        });
        if self.records.len() >= room {
            let oldest = |kind| self.records.iter().position(|old| old.kind == kind);
            let crowded =
                |&kind: &AccessKind| self.records.iter().filter(|old| old.kind == kind).count();
            let victim = [Store, Update, Load].into_iter().max_by_key(crowded).and_then(oldest);
            self.records.remove(victim.unwrap_or(0));
        } else if self.records.len() == self.records.capacity() {
            self.records.reserve_exact(2);
        }
        self.records.push(new);
        conflict
    }
}

#[test]
fn lanes_are_found_from_their_bytes_in_either_direction() {
    let lane = |stride, at| Spacing { first_lane: 10, offset: 100, stride }.lane_at(at);
    assert_eq!(
        [lane(4, 103), lane(4, 108), lane(-4, 103), lane(-4, 99)],
        [10, 12, 10, 11].map(Some)
    );
    assert_eq!([lane(0, 102), lane(Spacing::IRREGULAR, 100)], [Some(10), None]);
}
