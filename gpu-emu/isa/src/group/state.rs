//! The state of a work-group, with the methods that start a group and that inspect a stopped one.

use std::fmt;

use offlane_arch::{Features, Register, Target, WaveSize};

use super::resident::{Resident, Routines};
use super::segment::Segment;
use crate::dispatch::Dispatch;
use crate::fault::{Fault, FaultKind};
use crate::instrument::{Position, Requests, WaveView};
use crate::interpreter::Observers;
use crate::ir::Reg;
use crate::lanes::Vector;
use crate::memory::LiveSpan;
use crate::schedule::{RoundRobin, Schedule, Turn};
use crate::state::{Slot, Wave};

/// The state of one work-group. The same value can be started again for another group, which reuses
/// its memory.
pub struct WorkGroup {
    /// Only the first `position.waves` are in use.
    pub(super) waves: Vec<Resident>,
    pub(super) position: Position,
    /// A bit for each wave that has not ended, and for each that waits at a barrier.
    pub(super) alive: u32,
    pub(super) waiting: u32,
    /// A bit for each wave that has arrived at the barrier. One that has only signalled is not
    /// waiting.
    pub(super) arrived: u32,
    /// If this is `None`, `round_robin` is used, which avoids an indirect call for each turn.
    pub(super) schedule: Option<Box<dyn Schedule>>,
    pub(super) round_robin: RoundRobin,
    /// The turn in which an observer stopped the group.
    pub(super) interrupted: Option<Turn>,
    pub(super) lds: Segment,
    pub(super) scratch: Segment,
    /// The bytes of `scratch` that each wave has.
    pub(super) wave_scratch_size: u64,
    pub(super) routines: Routines,
    pub(super) observers: Observers,
    item_ids: ItemIds,
}

/// The ids of each wave's work-items, for groups of one shape.
#[derive(Default)]
struct ItemIds {
    /// The group's shape, its wave size, and whether the ids are packed into one register.
    shape: ([u32; 3], WaveSize, bool),
    waves: Vec<[Vector; 3]>,
}

/// A group whose waves take turns by [`RoundRobin`].
impl Default for WorkGroup {
    fn default() -> Self {
        Self::with(None)
    }
}

impl WorkGroup {
    /// Creates a group whose waves take turns as `schedule` says. It counts as finished until
    /// [`start`](Self::start) is called.
    pub fn new(schedule: Box<dyn Schedule>) -> Self {
        Self::with(Some(schedule))
    }

    fn with(schedule: Option<Box<dyn Schedule>>) -> Self {
        Self {
            waves: Vec::new(),
            position: Position::default(),
            alive: 0,
            waiting: 0,
            arrived: 0,
            schedule,
            round_robin: RoundRobin::default(),
            interrupted: None,
            lds: Segment::default(),
            scratch: Segment::default(),
            wave_scratch_size: 0,
            routines: Routines::default(),
            observers: Observers::default(),
            item_ids: ItemIds::default(),
        }
    }

    /// Resets the state to the group of `dispatch` that has this index, ready to run its first
    /// instruction.
    pub fn start(&mut self, dispatch: &Dispatch, index: u64) -> Result<(), Box<Fault>> {
        let (launch, position) = (dispatch.launch(), dispatch.position(index));
        (self.position, self.alive, self.waiting, self.interrupted) = (position, 0, 0, None);
        self.arrived = 0;
        self.make_room(dispatch).map_err(|kind| {
            self.position.waves = 0;
            let (pc, callers) = (launch.entry, Vec::new());
            Box::new(Fault { kind, pc, callers, group: position.id, wave: 0 })
        })?;
        let (entry, is_packed) =
            (launch.first_instruction(), launch.target.has(Features::PACKED_IDS));
        if self.item_ids.shape != (position.shape, launch.abi.wave_size, is_packed) {
            self.item_ids = ItemIds::new(&position, launch.abi.wave_size, is_packed);
        }
        if self.routines.dispatch != dispatch.serial {
            self.routines
                .reset(dispatch.serial, dispatch.instruments.iter().map(|it| it.selector()));
        }
        if self.routines.kernel.is_none() {
            self.routines.kernel = self.routines.known(entry, launch.abi.mode);
        }
        let (cursor, compute_unit) = (self.routines.kernel, dispatch.compute_unit(&position));
        let scratch = self.scratch.bytes().as_ptr().addr() as u64;
        for (resident, ids) in self.waves.iter_mut().zip(&self.item_ids.waves) {
            let wave = &mut resident.wave;
            dispatch.prepare(
                wave,
                &position,
                compute_unit,
                scratch + u64::from(wave.number) * self.wave_scratch_size,
            );
            let count = usize::from(launch.abi.workitem_ids).min(3);
            for (number, ids) in
                (0..).zip(&ids[if is_packed { count.max(1) - 1 } else { 0 }..count])
            {
                let register = wave.vectors.get_mut(Slot::of(Reg::of(Register::Vgpr(number))));
                // Copying each half separately avoids a call of `memcpy`, and a wave of 32 needs
                // only one half.
                register.halves_mut()[0] = ids.halves()[0];
                if launch.abi.wave_size == WaveSize::Wave64 {
                    register.halves_mut()[1] = ids.halves()[1];
                }
            }
            resident.start(entry, cursor);
        }
        self.round_robin.start(index);
        self.schedule.iter_mut().for_each(|schedule| schedule.start(index));
        self.observers.requests = Requests::default();
        self.observers.list.clear();
        if !dispatch.instruments.iter().all(|it| it.only_counts()) {
            self.observers.list.extend(dispatch.instruments.iter().map(|it| it.observe(&position)));
        }
        self.alive = ((1_u64 << position.waves) - 1) as u32;
        Ok(())
    }

    fn make_room(&mut self, dispatch: &Dispatch) -> Result<(), FaultKind> {
        for number in self.waves.len() as u32..self.position.waves {
            self.waves.push(Resident::new(Wave::new(number)?));
        }
        self.wave_scratch_size = dispatch.wave_scratch_size as u64;
        self.lds.resize(dispatch.lds_size)?;
        self.scratch.resize(self.position.waves as usize * dispatch.wave_scratch_size)
    }

    /// Ends the group, and zeroes its memory and the registers that `target` has. As on hardware,
    /// the next group would otherwise find what this one has left there.
    pub fn clear(&mut self, target: &Target) {
        self.alive = 0;
        self.waves.iter_mut().for_each(|resident| resident.wave.clear(target.limits.vgprs.into()));
        self.lds.bytes_mut().fill(0);
        self.scratch.bytes_mut().fill(0);
    }

    /// The group's position in its grid.
    pub fn position(&self) -> &Position {
        &self.position
    }

    /// The wave that has this number. Its `pc` is the instruction that it runs next, or the one
    /// with which it ended. Unless the dispatch has an instrument, a register that the kernel will
    /// not read again may be out of date.
    pub fn wave(&self, number: u32) -> Option<WaveView<'_>> {
        let resident = self.waves.get(number as usize).filter(|_| number < self.position.waves)?;
        let pc = self.routines.address(resident.cursor, &resident.wave);
        let segments = [&self.lds, &self.scratch].map(|it| LiveSpan::of_shared_bytes(it.bytes()));
        Some(view(resident, pc, segments, self.wave_scratch_size))
    }

    /// The lowest wave that has not ended and waits at no barrier, or else the lowest that has not
    /// ended.
    pub fn ready_wave(&self) -> Option<WaveView<'_>> {
        let ready = [self.alive & !self.waiting, self.alive].into_iter().find(|&it| it != 0)?;
        self.wave(ready.trailing_zeros())
    }
}

pub(super) fn view<'a>(
    resident: &'a Resident,
    pc: u64,
    [lds, scratch]: [LiveSpan<'a>; 2],
    wave_scratch_size: u64,
) -> WaveView<'a> {
    let Resident { wave, callers, .. } = resident;
    let start = u64::from(wave.number) * wave_scratch_size;
    let private = scratch.part(start, wave_scratch_size);
    WaveView { wave, pc, callers, lds, private }
}

impl ItemIds {
    fn new(position: &Position, wave_size: WaveSize, is_packed: bool) -> Self {
        let (mut waves, mut id) = (vec![[Vector::ZERO; 3]; position.waves as usize], [0; 3]);
        let lanes = wave_size.lanes() as usize;
        for item in 0..position.items() as usize {
            let mut carry = 1;
            for (axis, id) in id.iter_mut().enumerate() {
                waves[item >> lanes.ilog2()][axis][item & (lanes - 1)] = *id;
                (*id, carry) =
                    if *id + carry == position.shape[axis] { (0, 1) } else { (*id + carry, 0) };
            }
        }
        // With packed ids, each axis's vector also holds the ids of the earlier axes, in its lower
        // bits.
        for [x, y, z] in waves.iter_mut().filter(|_| is_packed) {
            *y = Vector::from_fn(|lane| x[lane] | y[lane] << 10);
            *z = Vector::from_fn(|lane| y[lane] | z[lane] << 20);
        }
        Self { shape: (position.shape, wave_size, is_packed), waves }
    }
}

impl fmt::Debug for WorkGroup {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "work-group {:?} with {} live waves", self.position.id, self.alive.count_ones())
    }
}
