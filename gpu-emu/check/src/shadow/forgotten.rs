//! The summary of the records that a full history has dropped.
//!
//! The summary is usually enough to show that there is no race: a later access touches other bytes,
//! or only reads what was only read, or is ordered after all the dropped records. The summary can
//! prove a race only if all its records came from one wave and one instruction.

use super::bytes::Bytes;
use super::record::{Record, Spacing};
use crate::access::AccessKind;
use crate::order::{Order, Stamp};

/// A summary of the dropped records of one kind.
pub(super) struct Forgotten {
    pub(super) bytes: Bytes,
    pub(super) kind: AccessKind,
    /// A lower bound of the records' stamps, which is valid while they are all of one wave.
    earliest: Stamp,
    /// An upper bound of the records' stamps.
    latest: Stamp,
    /// The least and the greatest of the records' `pc`s.
    pub(super) pcs: [u32; 2],
    owners: Owners,
    /// The summary for another kind of access.
    pub(super) next: Option<Box<Forgotten>>,
}

/// Who made the dropped accesses.
#[derive(Clone, Copy, PartialEq)]
enum Owners {
    Wave,
    Group,
    /// Several groups, which have all released those accesses to other groups.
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

    /// Adds a `record` of this summary's kind, which is dropped to make room for the access that is
    /// stamped `now`.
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
                // `is_published` is slow, and of no use in a kernel that never acquires.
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

    /// Whether no later access can be shown to be ordered after these records, so that any
    /// conflicting access is undecided.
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

    /// Returns a record that stands for the dropped ones, if `new` is certain to race with them.
    /// `new` must overlap them. A race of two stores is never certain, because they may have stored
    /// the same value, and the summary does not keep values.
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

    /// Whether the access that was just stamped `now` is certain to happen after all these records.
    pub(super) fn precedes(&self, now: Stamp, order: &Order) -> bool {
        match self.owners {
            Owners::Wave => order.follows(&now, &self.latest, self.kind),
            Owners::Group if order.is_before_barrier(&self.latest) => true,
            _ => order.has_acquired(&now, &self.latest) && self.is_published(order),
        }
    }
}
