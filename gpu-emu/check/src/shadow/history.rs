//! The shadow of a granule: which of its bytes are initialised, and the accesses that may yet race.
//!
//! A store supersedes all earlier accesses to its bytes. A load or an update supersedes those of its
//! own kind that are ordered before it. Keeping a superseded record is harmless, so that is put off
//! where no race is possible. A full history drops records into a [`Forgotten`].

use std::collections::VecDeque;

use super::bytes::{Bytes, GRANULE};
use super::forgotten::Forgotten;
use super::record::Record;
use super::victim;
use crate::access::AccessKind::{self, Load, Store, Update};
use crate::order::{Order, Stamp};
use crate::simd::prefetch;

/// The records that a granule of global memory can always hold. With the rest, they take twice its size.
pub(super) const ROOM: usize = 6;

/// After this many loads that nothing is known to follow, it is no longer worth noting their bytes.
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
    /// That of the last record.
    last_group: u32,
    /// How many loads have been forgotten in a row, up to `MANY_LOADS`. All bytes then count as read.
    forgotten_loads: u8,
    /// A bit for each kind that it may have, remembered or forgotten.
    kinds: u8,
    /// Whether `forgotten` is in use. Its memory outlasts a `clear`.
    has_forgotten: bool,
    /// Whether a `rewrite` may have left records empty.
    has_rewritten: bool,
    /// How often its room has been doubled.
    pub(super) doublings: u8,
}

/// What stands against an access.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Conflict {
    /// A record that it races with, cut down to the bytes that they share.
    Race(Record),
    /// It may race with one that has been forgotten, whose `pc` lay from the first of these to the second.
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

    /// Whether its oldest record is of the wave that has got `now`.
    #[inline(always)]
    pub(super) fn begins_with(&self, now: Stamp) -> bool {
        self.records.front().is_some_and(|it| it.stamp.is_of_wave(now))
    }

    /// The `pc` of each load with which the wave that has got `now` has read the byte at `offset`.
    pub(super) fn readers(&self, now: Stamp, offset: u64) -> impl Iterator<Item = u32> {
        let own = self.records.iter().filter(move |it| it.stamp.is_of_wave(now));
        own.filter(move |it| it.kind == Load && it.bytes.has(offset)).map(|it| it.pc)
    }

    /// Gives back the memory beyond the usual room, once its dispatch has ended.
    pub(super) fn shrink(&mut self) {
        self.records.shrink_to(ROOM);
    }

    /// Whether it is empty, or has only accesses that one of `kind` cannot race with.
    #[inline(always)]
    pub(super) fn is_harmless_to(&self, kind: AccessKind) -> bool {
        self.kinds & !if kind == Store { 0 } else { bit(kind) } == 0
    }

    /// These bytes get the value that they have. It no longer matters who wrote it first.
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
                // Two threads may both have found the old value, before either stored the same new one.
                // And each holder of a lock stores the same value to release it.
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

    /// `None` if the same wave's later accesses supersede it, since one of those is then named.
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

    /// For a history that is harmless to `new`: removes what that supersedes among the last few records.
    /// Says whether one of those now stands for `new` too, as when a lane walks along a row.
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

    /// Drops a record, to make room for the access that has got `now`.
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

    /// Starts to fetch what an access is going to need.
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
        // Field by field, since a copy of the whole would go through the stack and stall.
        let slot = self.records.push_back_mut(Record::NONE);
        (slot.bytes, slot.stamp, slot.kind) = (new.bytes, new.stamp, new.kind);
        (slot.pc, slot.digest, slot.spacing) = (new.pc, new.digest, new.spacing);
        self.last_group = new.stamp.group() as u32;
        self.kinds |= bit(new.kind);
    }

    /// Most granules need one record or two, and most others all of their room.
    #[inline(never)]
    fn grow(&mut self) {
        self.records.reserve_exact(match self.records.len() {
            0 | 1 => 1,
            len @ ..ROOM => ROOM - len,
            len => len,
        });
    }
}
