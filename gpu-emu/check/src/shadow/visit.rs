//! What an access does to one granule, wherever that lies, apart from the search for races.

use offlane_isa::{LANES, Vector, each_lane};

use super::bytes::{Bytes, GRANULE};
use super::footprint::Footprint;
use super::history::{Conflict, Granule, History};
use super::record::Record;
use crate::access::AccessKind::{Load, Poll, Store, Update};
use crate::access::{Gaps, SharedAccess};
use crate::order::Stamp;
use crate::program::Rival;

/// Something that is wrong with some lanes of an access.
#[derive(Clone, Debug)]
pub(crate) enum Found {
    /// Some of them go beyond `end`.
    Overrun {
        lanes: u64,
        end: u64,
    },
    Conflict(Footprint, Conflict),
    /// They race with other work of the program.
    Unordered(Footprint, Rival),
    /// Two of them store different values to one item. `reader` is the `pc` of a load with which
    /// their wave has read it.
    Collision {
        lanes: [u8; 2],
        reader: Option<u32>,
    },
}

pub(super) struct Visit<'a, const WRITES: bool> {
    pub(super) access: &'a SharedAccess<'a>,
    /// The address from which the granules of its footprints count.
    pub(super) base: u64,
    pub(super) stamp: Stamp,
    pub(super) read: &'a mut Gaps,
    pub(super) left: &'a Gaps,
    pub(super) found: &'a mut Vec<Found>,
}

impl<const WRITES: bool> Visit<'_, WRITES> {
    /// The bytes of the footprint's granule that lie before `end`. It must have no others.
    #[inline(always)]
    pub(super) fn inside(&mut self, footprint: &Footprint, end: u64) -> Bytes {
        let length = end.saturating_sub(self.base.wrapping_add(footprint.granule));
        let inside = Bytes::range(0, length.min(GRANULE));
        if !(footprint.bytes & !inside).is_empty() {
            add(self.found, Found::Overrun { lanes: footprint.lanes, end });
        }
        inside
    }

    /// Follows which bytes are initialised, and returns the record of those that can race, which may be none.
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
            // An overrun is reported as that, and not again for what it reads.
            inside = inside & self.inside(footprint, end);
        }
        let unwritten = if may_be_unwritten { inside & !granule.written } else { Bytes::NONE };
        if (!WRITES || access.kind != Store) && !unwritten.is_empty() {
            read_gaps(&footprint.at(self.base), access, unwritten, self.read);
        }
        let (bytes, kind) = if WRITES {
            granule.written = granule.written | footprint.bytes;
            if !self.left.is_empty() {
                granule.written =
                    granule.written & !gaps(&footprint.at(self.base), access, self.left);
            }
            // Writing what is there already races with nothing.
            let (changed, same) = footprint.split(self.base, access);
            let bytes = changed & inside | same & unwritten;
            if access.kind == Store {
                granule.history.rewrite(same & !unwritten);
                (bytes, Store)
            } else if access.is_swap {
                // Plain loads and stores meet a swap in every lock, and at the start of every retry loop.
                (Bytes::NONE, Update)
            } else {
                (bytes, Update)
            }
        } else if access.kind == Poll {
            // A flag's store has been seen once it is polled, although nothing has released it.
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

    /// For a store of which several lanes reach one item.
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

    /// Takes the conflict, if there is one.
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
fn read_gaps(footprint: &Footprint, access: &SharedAccess<'_>, unwritten: Bytes, read: &mut Gaps) {
    let items = footprint.items(access).filter(|&(.., offset)| unwritten.has(offset));
    items.for_each(|(lane, index, _)| read.add(lane, index));
}

#[cold]
fn gaps(footprint: &Footprint, access: &SharedAccess<'_>, left: &Gaps) -> Bytes {
    let items = footprint.items(access).filter(|&(lane, index, _)| left.has(lane, index));
    items.fold(Bytes::NONE, |all, (.., offset)| all | Bytes::range(offset, 1))
}

/// Whether `lanes` have more than one word.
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
