//! A work-group's waves, and the loop that gives them turns.
//!
//! A group runs on one thread at a time. A wave keeps its turn until it ends, meets a barrier, sleeps
//! or uses up the budget, and the next call begins with the wave after it, so none can starve.

use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;
use memmap2::{MmapMut, MmapOptions};

use crate::dispatch::{Dispatch, Position};
use crate::memory::{Bus, Cached};
use crate::registers::{LANES, Slot, Vector};
use crate::step::{Outcome, Step, Stop};
use crate::watch::{Shadow, Watched};
use crate::wave::{Mode, Wave};
use crate::{Event, Fault, FaultKind, Machine, Observer};

/// A mapping larger than this is not kept for a group that needs less.
const WORTH_KEEPING: usize = 1 << 20;

/// Why a [`Worker`] has stopped running a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Every wave has ended.
    Finished,
    /// Every wave that can run has slept, so the group waits for something outside it.
    Asleep,
    /// The budget is used up.
    Preempted,
}

/// The state of one work-group. Starting another in it reuses its memory.
#[derive(Default)]
pub struct WorkGroup {
    /// Only the first `position.waves()` are in use.
    waves: Vec<Resident>,
    position: Position,
    /// A bit for each wave.
    alive: u32,
    waiting: u32,
    next: u32,
    /// The ids of each wave's work-items, for `position.shape`.
    item_ids: Vec<[Vector; 3]>,
    lds: Segment,
    scratch: Segment,
    block_size: u64,
    private_size: u32,
    routines: Routines,
    /// For each wave, once the group has been watched.
    shadows: Vec<Shadow>,
    is_fresh: bool,
}

struct Resident {
    wave: Wave,
    /// `None` if it goes on at `wave.jump`.
    cursor: Option<Cursor>,
    /// The address of its last jump.
    origin: u64,
}

#[derive(Clone, Copy)]
struct Cursor {
    routine: usize,
    step: usize,
}

/// The code that this dispatch has used here, so that a jump takes no lock.
#[derive(Default)]
struct Routines {
    dispatch: u64,
    steps: Vec<Arc<[Step]>>,
    entries: HashMap<(u64, Mode), Cursor>,
}

/// Memory that takes no room until it is touched.
#[derive(Default)]
struct Segment {
    mapping: Option<MmapMut>,
    size: usize,
}

impl Segment {
    fn resize(&mut self, size: usize) -> Result<(), FaultKind> {
        let capacity = self.mapping.as_ref().map_or(0, |mapping| mapping.len());
        if !(size..=WORTH_KEEPING.max(16 * size)).contains(&capacity) {
            *self = Self::default();
            let mapping = MmapOptions::new().len(size).no_reserve_swap().map_anon();
            self.mapping = Some(mapping.map_err(|_| FaultKind::OutOfMemory { size })?);
        }
        self.size = size;
        Ok(())
    }

    fn bytes(&mut self) -> &mut [u8] {
        self.mapping.as_mut().map_or(&mut [], |mapping| &mut mapping[..self.size])
    }
}

impl WorkGroup {
    /// Becomes the group of `dispatch` that has this index, about to run its first instruction.
    pub fn start(&mut self, dispatch: &Dispatch, index: u64) -> Result<(), Fault> {
        let position = dispatch.position(index);
        if position.shape != self.position.shape {
            self.item_ids = item_ids(position);
        }
        (self.position, self.alive, self.waiting, self.next) = (position, 0, 0, 0);
        self.make_room(dispatch).map_err(|kind| Fault {
            kind,
            pc: dispatch.entry(),
            group: position.id,
            wave: 0,
        })?;
        if std::mem::replace(&mut self.routines.dispatch, dispatch.serial) != dispatch.serial {
            self.routines.steps.clear();
            self.routines.entries.clear();
        }
        let cursor =
            self.routines.entries.get(&(dispatch.entry(), dispatch.mode().essentials())).copied();
        let scratch = self.scratch.bytes().as_ptr().addr() as u64;
        for (resident, ids) in self.waves.iter_mut().zip(&self.item_ids) {
            let wave = &mut resident.wave;
            dispatch.prepare(wave, position, scratch + u64::from(wave.number) * self.block_size);
            for (register, ids) in (0..).zip(&ids[..dispatch.item_ids()]) {
                *wave.vectors.get_mut(Slot::register(register)) = *ids;
            }
            (wave.jump, resident.origin, resident.cursor) =
                (dispatch.entry(), dispatch.entry(), cursor);
        }
        (self.alive, self.is_fresh) = ((1 << position.waves()) - 1, true);
        Ok(())
    }

    fn make_room(&mut self, dispatch: &Dispatch) -> Result<(), FaultKind> {
        let waves = self.position.waves();
        for number in self.waves.len() as u32..waves {
            self.waves.push(Resident { wave: Wave::new(number)?, cursor: None, origin: 0 });
        }
        (self.block_size, self.private_size) =
            (dispatch.block_size() as u64, dispatch.private_size());
        self.lds.resize(dispatch.lds_size())?;
        self.scratch.resize(waves as usize * dispatch.block_size())
    }
}

fn item_ids(position: Position) -> Vec<[Vector; 3]> {
    let (mut waves, mut id) = (vec![[Vector::ZERO; 3]; position.waves() as usize], [0; 3]);
    for item in 0..position.items() as usize {
        let mut carry = 1;
        for (axis, id) in id.iter_mut().enumerate() {
            waves[item / LANES][axis][item % LANES] = *id;
            (*id, carry) =
                if *id + carry == position.shape[axis] { (0, 1) } else { (*id + carry, 0) };
        }
    }
    waves
}

impl Routines {
    fn find(&mut self, bus: &mut Bus<'_>, address: u64, mode: Mode) -> Option<Cursor> {
        let key = (address, mode.essentials());
        if let Some(&cursor) = self.entries.get(&key) {
            return Some(cursor);
        }
        let entry = bus.machine().code(address)?.entry(address, key.1);
        let cursor = Cursor { routine: self.steps.len(), step: entry.index };
        self.steps.push(entry.steps);
        self.entries.insert(key, cursor);
        Some(cursor)
    }
}

impl Resident {
    fn run(&mut self, routines: &mut Routines, bus: &mut Bus<'_>, budget: &mut u32) -> Stop {
        self.take_turn(routines, bus, budget, |wave, step, bus| step.handler.call(wave, step, bus))
    }

    fn watch(
        &mut self,
        routines: &mut Routines,
        bus: &mut Bus<'_>,
        budget: &mut u32,
        mut watched: Watched<'_>,
    ) -> Stop {
        let stop =
            self.take_turn(routines, bus, budget, |wave, step, bus| watched.run(wave, step, bus));
        // After a call or a return, the callers are already those of the new place.
        let has_jumped = stop == Stop::Branch && self.cursor.is_none();
        watched.stop(&self.wave, if has_jumped { self.wave.jump } else { self.origin }, stop, bus);
        stop
    }

    /// Runs the wave until it must wait or stop. `Stop::Branch` says that the budget is used up.
    #[inline(always)]
    fn take_turn(
        &mut self,
        routines: &mut Routines,
        bus: &mut Bus<'_>,
        budget: &mut u32,
        mut run: impl FnMut(&mut Wave, &Step, &mut Bus<'_>) -> Outcome,
    ) -> Stop {
        let wave = &mut self.wave;
        loop {
            let Some(Cursor { routine, step: mut next }) =
                self.cursor.or_else(|| routines.find(bus, wave.jump, wave.mode))
            else {
                return bus.fail(FaultKind::NoCode { address: wave.jump });
            };
            let steps = &routines.steps[routine][..];
            let (stop, step) = loop {
                let step = &steps[next];
                next += 1;
                match run(wave, step, bus) {
                    Ok(()) => {}
                    Err(Stop::Branch) if *budget > 1 => {
                        (next, *budget) = (step.immediate as usize, *budget - 1)
                    }
                    Err(stop) => break (stop, step),
                }
            };
            self.origin = step.address;
            self.cursor = match stop {
                Stop::Jump => None,
                Stop::Branch => Some(Cursor { routine, step: step.immediate as usize }),
                _ => Some(Cursor { routine, step: next }),
            };
            match stop {
                Stop::Jump if *budget > 1 => *budget -= 1,
                Stop::Jump => return Stop::Branch,
                _ => return stop,
            }
        }
    }
}

/// Runs work-groups on the calling thread.
pub struct Worker<M> {
    outside: Cached<M>,
}

impl<M: Machine> Worker<M> {
    /// A worker whose kernels reach what `machine` lets them.
    pub fn new(machine: M) -> Self {
        Self { outside: Cached::new(machine) }
    }

    /// The machine. Replacing it does not end the promise of the old one.
    pub fn machine(&mut self) -> &mut M {
        &mut self.outside.machine
    }

    /// Stops using the spans that the machine has given, so that their memory can go.
    pub fn forget(&mut self) {
        self.outside.forget();
    }

    /// Runs `group` until it has taken about `budget` branches. After a fault, it is finished.
    pub fn run(&mut self, group: &mut WorkGroup, budget: u32) -> Result<Progress, Fault> {
        group.take_turns(&mut self.outside, budget, None)
    }

    /// As [`run`](Self::run), for code that is [`watched`](crate::Code::watched). The observer must
    /// see all of a group's turns.
    pub fn watch(
        &mut self,
        group: &mut WorkGroup,
        budget: u32,
        observer: &mut dyn Observer,
    ) -> Result<Progress, Fault> {
        group.take_turns(&mut self.outside, budget, Some(observer))
    }
}

impl WorkGroup {
    /// Not generic, so that it is optimised with this crate.
    fn take_turns(
        &mut self,
        outside: &mut Cached<dyn Machine + '_>,
        mut budget: u32,
        mut observer: Option<&mut dyn Observer>,
    ) -> Result<Progress, Fault> {
        if observer.is_some() && std::mem::take(&mut self.is_fresh) {
            self.shadows.resize_with(self.waves.len(), Shadow::default);
            for (shadow, resident) in self.shadows.iter_mut().zip(&self.waves) {
                shadow.start(&resident.wave);
            }
        }
        let bus = &mut Bus::new(outside, self.lds.bytes(), self.scratch.bytes(), self.block_size);
        // The waves that have slept since another did anything else.
        let mut asleep = 0;
        while self.alive != 0 {
            // A barrier counts the waves that have not ended, wherever each of them is.
            if self.waiting == self.alive {
                self.waiting = 0;
                if let Some(observer) = &mut observer {
                    let first = self.alive.trailing_zeros() as usize;
                    let site = self.shadows[first].site(self.waves[first].origin);
                    observer.notice(site, Event::Released);
                }
            }
            let ready = self.alive & !self.waiting;
            if ready & !asleep == 0 {
                return Ok(Progress::Asleep);
            }
            let number = (self.next + ready.rotate_right(self.next).trailing_zeros()) % u32::BITS;
            let (resident, bit) = (&mut self.waves[number as usize], 1 << number);
            self.next = number + 1;
            let (routines, budget) = (&mut self.routines, &mut budget);
            let stop = match &mut observer {
                None => resident.run(routines, bus, budget),
                Some(observer) => {
                    let (wave, private_size) =
                        (&mut self.shadows[number as usize], self.private_size);
                    resident.watch(
                        routines,
                        bus,
                        budget,
                        Watched { observer: *observer, wave, private_size },
                    )
                }
            };
            asleep = if stop == Stop::Sleep { asleep | bit } else { 0 };
            match stop {
                Stop::Sleep => {}
                Stop::Barrier => self.waiting |= bit,
                Stop::End => self.alive &= !bit,
                Stop::Branch | Stop::Jump => return Ok(Progress::Preempted),
                Stop::Fault => {
                    self.alive = 0;
                    let kind = bus.fault.take().expect("a step that faults says why");
                    return Err(Fault {
                        kind,
                        pc: resident.origin,
                        group: self.position.id,
                        wave: number,
                    });
                }
            }
        }
        Ok(Progress::Finished)
    }
}

impl fmt::Debug for WorkGroup {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "work-group {:?} with {} live waves", self.position.id, self.alive.count_ones())
    }
}

impl<M> fmt::Debug for Worker<M> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Worker").finish_non_exhaustive()
    }
}
