//! The checks of one footprint that are the same for every kind of memory: its bounds, its
//! undefined bytes, and lanes that collide. The caller searches for races.

use offlane_isa::{LANES, Vector, each_lane};

use super::bytes::{Bytes, GRANULE};
use super::footprint::Footprint;
use super::history::{Conflict, Granule, History};
use super::record::Record;
use crate::access::AccessKind::{Load, Poll, Store, Update};
use crate::access::{SharedAccess, UndefinedBytes};
use crate::order::Stamp;
use crate::program::RacingAccess;

/// Something that is wrong with some lanes of an access.
#[derive(Clone, Debug)]
pub(crate) enum Found {
    /// Some of `lanes` go beyond `end`.
    Overrun {
        lanes: u64,
        end: u64,
    },
    Conflict(Footprint, Conflict),
    /// The lanes race with other work of the program.
    Unordered(Footprint, RacingAccess),
    /// Two lanes store different values to one item. `reader` is the `pc` of a load with which
    /// their wave has read that item.
    Collision {
        lanes: [u8; 2],
        reader: Option<u32>,
    },
}

/// One access, while its footprints are checked in turn.
pub(super) struct Visit<'a, const WRITES: bool> {
    pub(super) access: &'a SharedAccess<'a>,
    /// The address to which the granules of the footprints are relative.
    pub(super) base: u64,
    pub(super) stamp: Stamp,
    pub(super) undefined_read: &'a mut UndefinedBytes,
    pub(super) undefined_stored: &'a UndefinedBytes,
    pub(super) found: &'a mut Vec<Found>,
}

impl<const WRITES: bool> Visit<'_, WRITES> {
    /// Returns the bytes of the footprint's granule that lie before `end`, and notes an overrun if
    /// the footprint has any others.
    #[inline(always)]
    pub(super) fn inside(&mut self, footprint: &Footprint, end: u64) -> Bytes {
        let length = end.saturating_sub(self.base.wrapping_add(footprint.granule));
        let inside = Bytes::range(0, length.min(GRANULE));
        if !(footprint.bytes & !inside).is_empty() {
            add(self.found, Found::Overrun { lanes: footprint.lanes, end });
        }
        inside
    }

    /// Tracks which bytes are initialised. Returns a record of the footprint's bytes that can race,
    /// of which there may be none.
    #[inline(always)]
    pub(super) fn record(
        &mut self,
        granule: &mut Granule,
        footprint: &Footprint,
        end: u64,
        may_be_unwritten: bool,
    ) -> Record {
        let (access, mut inside) = (self.access, footprint.bytes);
        if end.saturating_sub(self.base.wrapping_add(footprint.granule)) < GRANULE {
            // The bytes of an overrun are not also reported as uninitialised.
            inside = inside & self.inside(footprint, end);
        }
        let unwritten = if may_be_unwritten { inside & !granule.written } else { Bytes::NONE };
        if (!WRITES || access.kind != Store) && !unwritten.is_empty() {
            mark_undefined(&footprint.at(self.base), access, unwritten, self.undefined_read);
        }
        let (bytes, kind) = if WRITES {
            granule.written = granule.written | footprint.bytes;
            if !self.undefined_stored.is_empty() {
                granule.written = granule.written
                    & !undefined_bytes(&footprint.at(self.base), access, self.undefined_stored);
            }
            // Writing the value that is already in memory races with nothing.
            let (changed, same) = footprint.split(self.base, access);
            let bytes = changed & inside | same & unwritten;
            if access.kind == Store {
                granule.history.rewrite(same & !unwritten);
                (bytes, Store)
            } else if access.is_swap {
                // A swap races with nothing, because every lock and every retry loop mixes swaps
                // with plain loads and stores.
                (Bytes::NONE, Update)
            } else {
                (bytes, Update)
            }
        } else if access.kind == Poll {
            // Polling a flag shows its store to the wave, although nothing has released that store.
            granule.history.rewrite(footprint.bytes);
            (Bytes::NONE, Load)
        } else {
            (inside, Load)
        };
        let digest = match access.digests {
            Some(digests) if WRITES => {
                if footprint.leaders != footprint.lanes && differ(digests, footprint.lanes) {
                    self.find_collision(&granule.history, footprint, digests);
                }
                sum(digests, footprint.leaders) | 1
            }
            _ => 0,
        };
        let (stamp, pc, spacing) = (self.stamp, access.pc as u32, footprint.spacing);
        Record { bytes, stamp, kind, pc, digest, spacing }
    }

    /// Looks for two lanes of a store that write different values to one item.
    #[inline(never)]
    fn find_collision(&mut self, history: &History, footprint: &Footprint, digests: &Vector) {
        let (addresses, mut firsts) = (self.access.addresses, [u8::MAX; GRANULE as usize]);
        for lane in each_lane(footprint.lanes) {
            let offset = addresses.lane(lane) % GRANULE;
            let first = &mut firsts[offset as usize];
            *first = (*first).min(lane as u8);
            if digests[usize::from(*first)] != digests[lane] {
                let (lanes, readers) = ([*first, lane as u8], history.readers(self.stamp, offset));
                let readers = readers.map(Some).chain([None]);
                return self.found.extend(readers.map(|reader| Found::Collision { lanes, reader }));
            }
        }
    }

    /// Moves `conflict`, if there is one, to the list of what has been found.
    #[inline(always)]
    pub(super) fn note(&mut self, footprint: &Footprint, conflict: &mut Option<Conflict>) {
        if let Some(it) = conflict {
            add(self.found, Found::Conflict(footprint.at(self.base), *it));
            *conflict = None;
        }
    }
}

#[cold]
fn add(list: &mut Vec<Found>, found: Found) {
    list.push(found);
}

#[cold]
fn mark_undefined(
    footprint: &Footprint,
    access: &SharedAccess<'_>,
    unwritten: Bytes,
    undefined_read: &mut UndefinedBytes,
) {
    let items = footprint.items(access).filter(|&(.., offset)| unwritten.has(offset));
    items.for_each(|(lane, index, _)| undefined_read.add(lane, index));
}

#[cold]
fn undefined_bytes(
    footprint: &Footprint,
    access: &SharedAccess<'_>,
    undefined_stored: &UndefinedBytes,
) -> Bytes {
    let items =
        footprint.items(access).filter(|&(lane, index, _)| undefined_stored.has(lane, index));
    items.fold(Bytes::NONE, |all, (.., offset)| all | Bytes::range(offset, 1))
}

/// Whether the `words` of `lanes` are not all equal.
#[inline(always)]
fn differ(words: &Vector, lanes: u64) -> bool {
    let first = words[lanes.trailing_zeros() as usize % LANES];
    let differ = |words: &[u32]| words.iter().fold(0, |all, word| all | word ^ first) != 0;
    match lanes {
        u64::MAX => differ(&words[..]),
        0xffff_ffff => differ(&words[..LANES / 2]),
        _ => each_lane(lanes).any(|lane| words[lane] != first),
    }
}

#[inline(always)]
fn sum(words: &Vector, lanes: u64) -> u32 {
    let (first, count) = (lanes.trailing_zeros() as usize % LANES, lanes.count_ones() as usize);
    let add = |sum: u32, word: &u32| sum.wrapping_add(*word);
    match count {
        LANES => words.iter().fold(0, add),
        16.. if lanes >> first == (1 << count) - 1 => words[first..][..count].iter().fold(0, add),
        _ => each_lane(lanes).map(|lane| &words[lane]).fold(0, add),
    }
}
