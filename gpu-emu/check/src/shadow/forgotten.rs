//! What is left of the records that a full granule has dropped.
//!
//! It is as a rule enough to show that there is no race: a later access reaches other bytes, or only
//! reads what was only read, or is ordered after all that was dropped. It can name a race only where
//! all its records were of one wave and one instruction.

use super::bytes::Bytes;
use super::record::{Record, Spacing};
use crate::access::AccessKind;
use crate::order::{Order, Stamp};

/// The dropped records of one kind.
pub(super) struct Forgotten {
    pub(super) bytes: Bytes,
    pub(super) kind: AccessKind,
    /// No later than any of them while they are one wave's, and no earlier than any.
    earliest: Stamp,
    latest: Stamp,
    /// The least and the greatest of their `pc`s.
    pub(super) pcs: [u32; 2],
    owners: Owners,
    /// Those of another kind.
    pub(super) next: Option<Box<Forgotten>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Owners {
    Wave,
    Group,
    /// Several groups, which have all released them to the others.
    Published,
    Unknown,
}

impl Forgotten {
    pub(super) fn new(record: &Record) -> Self {
        let Record { bytes, kind, stamp: latest, pc, .. } = *record;
        Self {
            bytes,
            kind,
            earliest: latest,
            latest,
            pcs: [pc; 2],
            owners: Owners::Wave,
            next: None,
        }
    }

    /// Adds a record of its kind, which is dropped for the access that has got `now`.
    #[inline(always)]
    pub(super) fn add(&mut self, record: &Record, now: Stamp, order: &Order) {
        let (stamp, is_same_group) = (record.stamp, record.stamp.group() == self.latest.group());
        if self.bytes.is_empty() {
            (self.latest, self.pcs, self.owners) = (stamp, [record.pc; 2], Owners::Wave);
            self.earliest = stamp;
        } else {
            self.owners = match self.owners {
                Owners::Unknown => Owners::Unknown,
                Owners::Wave if is_same_group && stamp.wave() == self.latest.wave() => Owners::Wave,
                Owners::Wave | Owners::Group if is_same_group => Owners::Group,
                // Asking is slow, and of no use in a kernel that never acquires.
                _ if now.has_ticked() && self.is_published(order) => {
                    let is_published = order.is_published(stamp, self.kind);
                    if is_published { Owners::Published } else { Owners::Unknown }
                }
                _ => Owners::Unknown,
            };
            self.earliest = self.earliest.not_after(stamp);
            self.latest = self.latest.not_before(stamp);
            self.pcs = [self.pcs[0].min(record.pc), self.pcs[1].max(record.pc)];
        }
        self.bytes = self.bytes | record.bytes;
    }

    /// Whether any access that overlaps it and could race with its kind is undecided.
    #[inline(always)]
    pub(super) fn is_unordered(&self) -> bool {
        self.owners == Owners::Unknown
    }

    fn is_published(&self, order: &Order) -> bool {
        match self.owners {
            Owners::Wave => order.is_published(self.latest, self.kind),
            Owners::Group => order.is_published_by_all(&self.latest, self.kind),
            Owners::Published => true,
            Owners::Unknown => false,
        }
    }

    /// What stands for them, if `new` overlaps them and comes after none. Two stores may have had the
    /// same value, which is no longer known.
    #[cold]
    pub(super) fn certain_race(&self, new: &Record, order: &Order) -> Option<Record> {
        let Self { kind, earliest: stamp, pcs: [pc, last_pc], .. } = *self;
        let is_certain = self.owners == Owners::Wave
            && pc == last_pc
            && kind != new.kind
            && !order.follows(&new.stamp, &stamp, kind);
        let spacing = Spacing { stride: Spacing::IRREGULAR, ..Record::NONE.spacing };
        let bytes = self.bytes & new.bytes;
        is_certain.then_some(Record { bytes, stamp, kind, pc, digest: 0, spacing })
    }

    /// Whether it is certain that the access which has just got `now` comes after all of them.
    pub(super) fn precedes(&self, now: Stamp, order: &Order) -> bool {
        match self.owners {
            Owners::Wave => order.follows(&now, &self.latest, self.kind),
            Owners::Group if order.is_before_barrier(&self.latest) => true,
            _ => order.has_acquired(&now, &self.latest) && self.is_published(order),
        }
    }
}
