//! The shadow of a group's LDS. A barrier orders all accesses to LDS, so it empties all histories.
//! An *epoch* is the time between two barriers.
//!
//! Within an epoch, most kernels only read their LDS or only write it. So until the first write, a
//! load of initialised bytes is merely added to a *log*. Any other access first enters the log into
//! the histories, and a barrier discards the log.

use offlane_isa::{LANES, Vector};

use super::bytes::{Bytes, GRANULE};
use super::history::{Conflict, Granule, ROOM};
use super::patterns::Patterns;
use super::record::Record;
use crate::access::{AccessKind, SharedAccess};
use crate::order::{Order, Stamp};

/// The number of loads that the log holds.
const LOG_ROOM: usize = 512;
/// The number of records at which a granule's history is pruned. At least half as many are then
/// kept, unless they are superseded.
const LDS_ROOM: usize = 16 * ROOM;

#[derive(Default)]
pub(super) struct Lds {
    granules: Vec<LdsGranule>,
    /// Counts the barriers of all groups that have used this shadow.
    epoch: u64,
    /// Whether this epoch has had a write.
    is_written: bool,
    /// All bytes below this offset are initialised.
    initialised: u64,
    /// Whether `initialised` may be too low, because LDS has been written since it was computed.
    is_initialised_stale: bool,
    /// Only the first `logged` are in use.
    log: Vec<LoggedLoad>,
    logged: usize,
}

#[derive(Clone)]
struct LoggedLoad {
    distances: [u16; LANES],
    least: u32,
    size: u32,
    lanes: u64,
    stamp: Stamp,
    pc: u32,
}

#[derive(Default)]
pub(super) struct LdsGranule {
    pub(super) granule: Granule,
    /// The bytes of all accesses in its history.
    touched: Bytes,
    /// The epoch that the history belongs to. A history of an older epoch is cleared when next
    /// used.
    epoch: u64,
}

impl Lds {
    /// Prepares for another group.
    pub(super) fn restart(&mut self) {
        self.granules.iter_mut().for_each(|it| it.granule.written = Bytes::NONE);
        self.initialised = 0;
        self.pass_barrier();
    }

    pub(super) fn pass_barrier(&mut self) {
        (self.epoch, self.is_written, self.logged) = (self.epoch + 1, false, 0);
    }

    /// Logs a plain load if it cannot have a problem yet, and returns whether it did so. `end` is
    /// the size of the group's LDS.
    #[inline(always)]
    pub(super) fn log(&mut self, access: &SharedAccess<'_>, stamp: Stamp, end: u64) -> bool {
        let (Some((least, distances)), (_, greatest)) =
            (access.addresses.near(), access.addresses.bounds())
        else {
            return false;
        };
        if self.is_written || self.logged == LOG_ROOM || greatest - least > u16::MAX.into() {
            return false;
        }
        let needed = greatest + u64::from(access.size);
        if needed > self.initialised
            && (!self.is_initialised_stale || needed > self.find_initialised(end))
        {
            return false;
        }
        if self.logged == self.log.len() {
            self.extend_log();
        }
        let entry = &mut self.log[self.logged];
        for lane in 0..LANES {
            entry.distances[lane] = distances[lane] as u16;
        }
        (entry.least, entry.size, entry.lanes) = (least as u32, access.size, access.lanes);
        (entry.stamp, entry.pc) = (stamp, access.pc as u32);
        self.logged += 1;
        true
    }

    #[inline(never)]
    fn find_initialised(&mut self, end: u64) -> u64 {
        let mut start = self.initialised - self.initialised % GRANULE;
        while let Some(it) = self.granules.get((start / GRANULE) as usize) {
            let leading = it.granule.written.leading();
            start += leading;
            if leading < GRANULE {
                break;
            }
        }
        (self.initialised, self.is_initialised_stale) = (start.min(end), false);
        self.initialised
    }

    #[cold]
    fn extend_log(&mut self) {
        let (distances, stamp) = ([0; LANES], Stamp::FIRST);
        self.log.push(LoggedLoad { distances, least: 0, size: 0, lanes: 0, stamp, pc: 0 });
    }

    /// Call this before each write. `stores_undefined` says that the write leaves some bytes
    /// undefined.
    #[inline(always)]
    pub(super) fn before_write(&mut self, stores_undefined: bool) {
        (self.is_written, self.is_initialised_stale) = (true, true);
        if stores_undefined {
            self.initialised = 0;
        }
    }

    /// Whether the log has any load. If so, call `enter_log` before any access that is not logged.
    #[inline(always)]
    pub(super) fn has_log(&self) -> bool {
        self.logged != 0
    }

    #[inline(always)]
    pub(super) fn enter_log(&mut self, patterns: &mut Patterns, order: &Order, is_bounded: bool) {
        let log = std::mem::take(&mut self.log);
        for load in &log[..std::mem::take(&mut self.logged)] {
            let distances = &Vector::from_fn(
                #[inline(always)]
                |lane| load.distances[lane].into(),
            );
            let (base, footprints) =
                patterns.find_near(load.least.into(), distances, load.lanes, load.size);
            for footprint in footprints {
                let (bytes, spacing, kind) = (footprint.bytes, footprint.spacing, AccessKind::Load);
                let new =
                    Record { bytes, stamp: load.stamp, kind, pc: load.pc, digest: 0, spacing };
                self.granule(base + footprint.granule).remember(&new, order, is_bounded);
            }
        }
        self.log = log;
    }

    #[inline(always)]
    pub(super) fn granule(&mut self, address: u64) -> &mut LdsGranule {
        let index = (address / GRANULE) as usize;
        if index >= self.granules.len() {
            self.grow(index);
        }
        let it = &mut self.granules[index];
        if it.epoch != self.epoch {
            (it.epoch, it.touched) = (self.epoch, Bytes::NONE);
            it.granule.history.clear();
        }
        it
    }

    #[cold]
    fn grow(&mut self, index: usize) {
        self.granules.resize_with(index + 1, LdsGranule::default);
    }
}

impl LdsGranule {
    /// Compares `new` with the history, and then adds it.
    #[inline(always)]
    pub(super) fn enter(
        &mut self,
        new: &Record,
        order: &Order,
        is_bounded: bool,
        conflict: &mut Option<Conflict>,
    ) {
        let history = &mut self.granule.history;
        if !history.is_harmless_to(new.kind) && !(self.touched & new.bytes).is_empty() {
            history.compare(new, order, conflict);
        }
        self.remember(new, order, is_bounded);
    }

    /// Like [`Self::enter`], for a stack. A wave loads the same variables there again and again, so
    /// `new` is always compared, which removes the loads that it supersedes.
    #[inline(always)]
    pub(super) fn enter_stack(
        &mut self,
        new: &Record,
        order: &Order,
        is_bounded: bool,
        conflict: &mut Option<Conflict>,
    ) {
        self.granule.history.compare(new, order, conflict);
        self.remember(new, order, is_bounded);
    }

    #[inline(always)]
    fn remember(&mut self, new: &Record, order: &Order, is_bounded: bool) {
        let history = &mut self.granule.history;
        self.touched = self.touched | new.bytes;
        if history.len() >= LDS_ROOM << history.doublings {
            self.make_room(new.stamp, order, is_bounded);
        }
        self.granule.history.push(new);
    }

    #[inline(never)]
    fn make_room(&mut self, now: Stamp, order: &Order, is_bounded: bool) {
        let history = &mut self.granule.history;
        let half = (LDS_ROOM / 2) << history.doublings;
        history.prune();
        if is_bounded {
            (half..history.len()).for_each(|_| history.forget_one(now, order));
        } else if history.len() > half {
            history.doublings += 1;
        }
    }
}
