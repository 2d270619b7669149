//! The shadow of a granule: which of its bytes are initialised, and the accesses that may yet race.
//!
//! A granule's *history* has a record for each of those accesses. A store supersedes all earlier
//! accesses to its bytes. A load or an update supersedes those of its own kind that are ordered
//! before it. Keeping a superseded record is harmless, so the search for such records is put off
//! while no race is possible. A full history drops records into a [`Forgotten`].

use std::collections::VecDeque;

use super::bytes::{Bytes, GRANULE};
use super::forgotten::Forgotten;
use super::record::Record;
use super::victim;
use crate::access::AccessKind::{self, Load, Store, Update};
use crate::order::{Order, Stamp};
use crate::simd::prefetch;

/// The number of records that a granule of global memory can always hold. With that many, its
/// shadow takes twice the granule's own size.
pub(super) const ROOM: usize = 6;

/// Once this many loads have been dropped into a summary that nothing can be ordered after, it is
/// no longer worth noting the bytes of each.
const MANY_LOADS: u8 = 4;

#[derive(Default)]
pub(super) struct Granule {
    pub(super) written: Bytes,
    pub(super) history: History,
}

#[derive(Default)]
pub(super) struct History {
    /// Oldest first.
    records: VecDeque<Record>,
    forgotten: Option<Box<Forgotten>>,
    /// The group of the newest record.
    last_group: u32,
    /// How many loads have been forgotten in a row. At `MANY_LOADS`, all bytes count as read.
    forgotten_loads: u8,
    /// A bit for each kind of access that the history may have, in its records or its summaries.
    kinds: u8,
    /// Whether `forgotten` is in use. Its memory outlasts a `clear`.
    has_forgotten: bool,
    /// Whether a `rewrite` may have left records empty.
    has_rewritten: bool,
    /// How often the limit on the number of records has been doubled.
    pub(super) doublings: u8,
}

/// An earlier access that races, or may race, with a new one.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Conflict {
    /// The new access races with this record, which is cut down to the bytes that they share.
    Race(Record),
    /// The new access may race with a forgotten one, whose `pc` lies within these bounds.
    Undecided([u32; 2]),
}

#[inline(always)]
fn bit(kind: AccessKind) -> u8 {
    1 << kind as u8
}

impl History {
    #[inline(always)]
    pub(super) fn clear(&mut self) {
        self.records.clear();
        (self.kinds, self.has_forgotten, self.doublings) = (0, false, 0);
        self.forgotten_loads = 0;
    }

    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.records.len()
    }

    /// Whether the oldest record is from the same wave as `now`.
    #[inline(always)]
    pub(super) fn begins_with(&self, now: Stamp) -> bool {
        self.records.front().is_some_and(|it| it.stamp.is_of_wave(now))
    }

    /// The `pc` of each load with which the wave of `now` has read the byte at `offset`.
    pub(super) fn readers(&self, now: Stamp, offset: u64) -> impl Iterator<Item = u32> {
        let own = self.records.iter().filter(move |it| it.stamp.is_of_wave(now));
        own.filter(move |it| it.kind == Load && it.bytes.has(offset)).map(|it| it.pc)
    }

    /// Frees the memory beyond `ROOM` records. Call this once the dispatch has ended.
    pub(super) fn shrink(&mut self) {
        self.records.shrink_to(ROOM);
    }

    /// Whether the history has no access that an access of `kind` could race with.
    #[inline(always)]
    pub(super) fn is_harmless_to(&self, kind: AccessKind) -> bool {
        self.kinds & !if kind == Store { 0 } else { bit(kind) } == 0
    }

    /// Forgets the earlier stores to `bytes`, whose value has just been stored again or polled. It
    /// no longer matters which wave wrote that value first.
    #[inline(always)]
    pub(super) fn rewrite(&mut self, bytes: Bytes) {
        if self.kinds & bit(Store) == 0 || bytes.is_empty() {
            return;
        }
        self.has_rewritten = true;
        for record in self.records.iter_mut().filter(|record| record.kind == Store) {
            record.bytes = record.bytes & !bytes;
        }
        let mut next = self.forgotten.as_deref_mut().filter(|_| self.has_forgotten);
        while let Some(forgotten) = next {
            if forgotten.kind == Store {
                forgotten.bytes = forgotten.bytes & !bytes;
            }
            next = forgotten.next.as_deref_mut();
        }
    }

    /// Compares `new` with all earlier accesses, and removes what it supersedes.
    #[inline(always)]
    pub(super) fn compare(&mut self, new: &Record, order: &Order, conflict: &mut Option<Conflict>) {
        let (older, newer) = self.records.as_slices();
        let mut touched = Bytes::NONE;
        for records in [older, newer] {
            for record in records {
                touched = touched | record.bytes;
            }
        }
        if !(touched & new.bytes).is_empty() || self.has_rewritten {
            self.compare_records(new, order, conflict);
        }
        self.forgotten_loads = 0;
        if self.has_forgotten {
            self.compare_forgotten(new, order, conflict);
        }
    }

    #[inline(always)]
    fn compare_records(&mut self, new: &Record, order: &Order, conflict: &mut Option<Conflict>) {
        let (mut kinds, mut has_empty) = (0, false);
        for index in 0..self.records.len() {
            let old = &self.records[index];
            let (shared, kind) = (old.bytes & new.bytes, old.kind);
            if !shared.is_empty() {
                let is_ordered = order.follows(&new.stamp, &old.stamp, kind);
                // Two stores of the same value are harmless. Two threads may both have found the
                // old value before either stored the new one, and each holder of a lock stores the
                // same value to release it.
                let is_harmless = kind == new.kind
                    && (kind != Store || new.digest != 0 && old.digest == new.digest);
                if !is_ordered && !is_harmless && conflict.is_none() {
                    *conflict = self.race_with(index, shared);
                }
                if new.kind == Store || is_ordered && kind == new.kind {
                    self.records[index].bytes = self.records[index].bytes & !shared;
                }
            }
            let is_empty = self.records[index].bytes.is_empty();
            has_empty |= is_empty;
            kinds |= if is_empty { 0 } else { bit(kind) };
        }
        (self.kinds, self.has_rewritten) = (kinds, false);
        if has_empty {
            self.remove_empty(0);
        }
    }

    /// The race with the record at `index`. Returns `None` if later records of the same wave and
    /// kind cover the `shared` bytes, because one of those is then reported instead.
    #[cold]
    fn race_with(&self, index: usize, shared: Bytes) -> Option<Conflict> {
        let old = self.records[index];
        let owner = |it: &Record| (it.stamp.group(), it.stamp.wave(), it.kind);
        let later = self.records.range(index + 1..).filter(|it| owner(it) == owner(&old));
        let bytes = later.fold(shared, |bytes, it| bytes & !it.bytes);
        (!bytes.is_empty()).then_some(Conflict::Race(Record { bytes, ..old }))
    }

    #[inline(always)]
    fn compare_forgotten(&mut self, new: &Record, order: &Order, conflict: &mut Option<Conflict>) {
        let mut next = self.forgotten.as_deref_mut();
        while let Some(forgotten) = next {
            if (forgotten.kind != new.kind || new.kind == Store)
                && !(forgotten.bytes & new.bytes).is_empty()
            {
                if conflict.is_none() && !forgotten.precedes(new.stamp, order) {
                    let race = forgotten.certain_race(new, order).map(Conflict::Race);
                    *conflict = race.or(Some(Conflict::Undecided(forgotten.pcs)));
                }
                if new.kind == Store {
                    forgotten.bytes = forgotten.bytes & !new.bytes;
                }
            }
            self.kinds |= if forgotten.bytes.is_empty() { 0 } else { bit(forgotten.kind) };
            next = forgotten.next.as_deref_mut();
        }
    }

    /// Removes what `new` supersedes among the last few records. Returns whether one of them has
    /// been extended to cover `new`, as happens when a lane walks along a row. The history must be
    /// harmless to `new`.
    #[inline(always)]
    pub(super) fn absorb(&mut self, new: &Record, order: &Order) -> bool {
        if u64::from(self.last_group) != new.stamp.group() && !new.stamp.has_ticked() {
            return false;
        }
        let (len, mut has_empty, mut is_absorbed) = (self.records.len(), false, false);
        let first = len.saturating_sub(ROOM);
        for index in (first..len).rev() {
            let old = &mut self.records[index];
            if old.stamp.group() != new.stamp.group() && !new.stamp.has_ticked() {
                break;
            }
            let (ours, theirs) = (new.spacing, old.spacing);
            let has_same_lanes = ours.first_lane == theirs.first_lane
                && ours.stride == theirs.stride
                && (ours.stride == 0 || ours.offset == theirs.offset);
            if old.pc == new.pc && old.stamp == new.stamp && has_same_lanes {
                (old.bytes, is_absorbed) = (old.bytes | new.bytes, true);
                break;
            } else if !(old.bytes & new.bytes).is_empty()
                && order.follows(&new.stamp, &old.stamp, old.kind)
            {
                old.bytes = old.bytes & !new.bytes;
                has_empty |= old.bytes.is_empty();
            }
        }
        if has_empty {
            self.remove_empty(first);
        }
        is_absorbed
    }

    /// Removes what each wave's own later accesses supersede. All records must be of one group.
    #[inline(always)]
    pub(super) fn prune(&mut self) {
        let mut later = [[Bytes::NONE; 2]; offlane_isa::MOST_WAVES as usize];
        for record in self.records.iter_mut().rev().filter(|it| it.kind != Store) {
            let later = &mut later[record.stamp.wave() as usize][usize::from(record.kind == Load)];
            (record.bytes, *later) = (record.bytes & !*later, *later | record.bytes);
        }
        self.remove_empty(0);
    }

    #[inline(always)]
    fn remove_empty(&mut self, first: usize) {
        let mut kept = first;
        for index in first..self.records.len() {
            if !self.records[index].bytes.is_empty() {
                self.records[kept] = self.records[index];
                kept += 1;
            }
        }
        self.records.truncate(kept);
    }

    /// Drops a record, to make room for the access that is stamped `now`.
    #[inline(always)]
    pub(super) fn forget_one(&mut self, now: Stamp, order: &Order) {
        let index = match self.kinds {
            kinds if kinds == bit(Load) || kinds == bit(Update) => 0,
            kinds => victim::choose(&self.records, kinds == bit(Store), now, order),
        };
        if (self.forgotten_loads < MANY_LOADS || self.kinds != bit(Load))
            && let Some(victim) = self.records.get(index)
        {
            match &mut self.forgotten {
                Some(first) if self.has_forgotten && first.kind == victim.kind => {
                    first.add(victim, now, order);
                    if self.kinds == bit(Load) && first.is_unordered() {
                        self.forgotten_loads += 1;
                    }
                    if self.forgotten_loads == MANY_LOADS {
                        (first.bytes, first.pcs) = (Bytes::range(0, GRANULE), [0, u32::MAX]);
                    }
                }
                _ => self.forget_another_kind(&{ *victim }, now, order),
            }
        }
        (0..index).rev().for_each(|index| self.records[index + 1] = self.records[index]);
        self.records.pop_front();
    }

    /// Prefetches the parts of the history that the next access will need.
    #[inline(always)]
    pub(super) fn prefetch(&self) {
        for record in [self.records.front(), self.records.back()].into_iter().flatten() {
            prefetch(record);
        }
        if let Some(forgotten) = &self.forgotten
            && self.forgotten_loads < MANY_LOADS
        {
            prefetch(&raw const **forgotten);
        }
    }

    fn forget_another_kind(&mut self, victim: &Record, now: Stamp, order: &Order) {
        if !std::mem::replace(&mut self.has_forgotten, true)
            && let Some(stale) = &mut self.forgotten
        {
            **stale = Forgotten::new(victim);
            return;
        }
        let mut next = &mut self.forgotten;
        while let Some(forgotten) = next {
            if forgotten.kind == victim.kind {
                return forgotten.add(victim, now, order);
            }
            next = &mut forgotten.next;
        }
        *next = Some(Box::new(Forgotten::new(victim)));
    }

    #[inline(always)]
    pub(super) fn push(&mut self, new: &Record) {
        if self.records.len() == self.records.capacity() {
            self.grow();
        }
        // The fields are copied one by one, since a copy of the whole record would go through the
        // stack and stall the CPU.
        let slot = self.records.push_back_mut(Record::NONE);
        (slot.bytes, slot.stamp, slot.kind) = (new.bytes, new.stamp, new.kind);
        (slot.pc, slot.digest, slot.spacing) = (new.pc, new.digest, new.spacing);
        self.last_group = new.stamp.group() as u32;
        self.kinds |= bit(new.kind);
    }

    /// Makes room for more records. Most granules need one or two, and most others need all `ROOM`.
    #[inline(never)]
    fn grow(&mut self) {
        self.records.reserve_exact(match self.records.len() {
            0 | 1 => 1,
            len @ ..ROOM => ROOM - len,
            len => len,
        });
    }
}
