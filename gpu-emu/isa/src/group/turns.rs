//! The loop that gives a group's waves their turns and implements the group's barrier.

use std::mem::take;

use super::resident::Cursor;
use super::state::{WorkGroup, view};
use crate::code::Loader;
use crate::fault::{Fault, FaultKind};
use crate::instrument::{Context, Event};
use crate::interpreter::{self, Observed, Observers};
use crate::memory::{Bus, LiveSpan, SpanCache};
use crate::schedule::{Quantum, Schedule, Turn};
use crate::state::{SCC, Stop};

/// Why a [`Worker`](crate::Worker) has stopped running a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Every wave has ended.
    Finished,
    /// Every wave that can run has slept, so the group waits for something outside it.
    Asleep,
    /// The budget is used up.
    Preempted,
    /// An observer has [stopped](Context::stop) the group, during the turn of the wave with this
    /// number.
    Stopped(u32),
}

/// The memory and the code that the waves of a running group can access.
struct Resources<'a> {
    spans: &'a mut SpanCache,
    loader: &'a mut dyn Loader,
    /// The group's LDS, and the private memory of all its waves.
    segments: [LiveSpan<'a>; 2],
}

impl WorkGroup {
    /// This function is not generic, so that it is compiled with this crate's optimisation level.
    pub(crate) fn run(
        &mut self,
        spans: &mut SpanCache,
        loader: &mut dyn Loader,
        budget: u32,
    ) -> Result<Progress, Box<Fault>> {
        let (mut lds, mut scratch) = (take(&mut self.lds), take(&mut self.scratch));
        let segments = [&mut lds, &mut scratch].map(|it| LiveSpan::of_bytes(it.bytes_mut()));
        let progress = self.take_turns(&mut Resources { spans, loader, segments }, budget.max(1));
        (self.lds, self.scratch) = (lds, scratch);
        self.observers.list.iter_mut().for_each(|observer| observer.flush());
        if let Ok(Progress::Finished) | Err(_) = progress {
            self.alive = 0;
            self.observers.list.clear();
        }
        progress
    }

    fn take_turns(
        &mut self,
        resources: &mut Resources<'_>,
        mut budget: u32,
    ) -> Result<Progress, Box<Fault>> {
        // The waves that have slept since any wave last did something other than sleep.
        let mut asleep = 0;
        while self.alive != 0 {
            // The barrier is released once every live wave has arrived, even if they are at
            // different barrier instructions.
            if self.alive & !self.arrived == 0 {
                (self.arrived, self.waiting) = (0, 0);
                self.notify(resources, self.alive.trailing_zeros(), Event::Released)?;
            }
            let ready = self.alive & !self.waiting & !asleep;
            if ready == 0 {
                return Ok(Progress::Asleep);
            }
            let turn = self.next_turn(ready);
            let (stop, bit) = (self.take_turn(turn, resources, &mut budget)?, 1 << turn.wave);
            asleep = if stop == Stop::Sleep { asleep | bit } else { 0 };
            match stop {
                Stop::Halt => self.interrupted = Some(turn),
                Stop::Barrier | Stop::Signal | Stop::SignalFirst => {
                    if stop == Stop::Barrier {
                        self.waiting |= bit;
                    } else if stop == Stop::SignalFirst {
                        self.waves[turn.wave as usize]
                            .wave
                            .set_word(SCC, (self.arrived == 0).into());
                    }
                    self.arrived |= bit;
                    self.notify(resources, turn.wave, Event::Arrived)?;
                }
                Stop::Wait => self.waiting |= bit,
                Stop::End => {
                    self.alive &= !bit;
                    self.notify(resources, turn.wave, Event::Ended)?;
                }
                _ => self.notify(resources, turn.wave, Event::Paused)?,
            }
            if take(&mut self.observers.requests.stop) {
                return Ok(Progress::Stopped(turn.wave));
            } else if budget == 0 {
                return Ok(Progress::Preempted);
            }
        }
        Ok(Progress::Finished)
    }

    #[inline(always)]
    fn next_turn(&mut self, ready: u32) -> Turn {
        let turn = match (self.interrupted, &mut self.schedule) {
            (None, None) => return self.round_robin.next(ready),
            (None, Some(schedule)) => schedule.next(ready),
            (Some(turn), _) => turn,
        };
        self.interrupted = None;
        let is_ready = ready.unbounded_shr(turn.wave) & 1 != 0;
        if is_ready { turn } else { Turn { wave: ready.trailing_zeros(), ..turn } }
    }

    /// Runs a wave, across jumps, until it must wait or stop. Each taken branch costs one unit of
    /// `budget`, and so does the end of a quantum of instructions.
    fn take_turn(
        &mut self,
        turn: Turn,
        resources: &mut Resources<'_>,
        budget: &mut u32,
    ) -> Result<Stop, Box<Fault>> {
        let (allowed, mut instructions) = match turn.quantum {
            Quantum::Unlimited => (*budget, None),
            Quantum::Branches(count) => (count.get().min(*budget), None),
            Quantum::Instructions(count) => (*budget, Some(count.get())),
        };
        let (resident, mut branches) = (&mut self.waves[turn.wave as usize], allowed);
        let ([lds, scratch], size) = (resources.segments, self.wave_scratch_size);
        let private = scratch.part(u64::from(turn.wave) * size, size);
        let stop = loop {
            if resident.cursor.is_none() {
                resident.cursor = self.routines.find(resources.loader, &resident.wave);
            }
            let Some(Cursor { routine: index, step: first }) = resident.cursor else {
                let address = resident.wave.jump;
                return Err(self.fault(turn.wave, FaultKind::NoCode { address }));
            };
            let (routine, wave) = (&*self.routines.list[index], &mut resident.wave);
            let bus = &mut Bus::new(resources.spans, resources.loader, [lds, scratch, private]);
            let (stop, step) = if self.observers.list.is_empty() && instructions.is_none() {
                interpreter::run(wave, routine, first, bus, &mut branches)
            } else {
                self.observers.requests.tracing = resident.tracing;
                let mut observed = Observed {
                    observers: &mut self.observers,
                    routine,
                    callers: &resident.callers,
                    instructions: &mut instructions,
                    has_called_hooks: &mut resident.has_called_hooks,
                };
                let stopped = observed.run(wave, first, bus, &mut branches);
                resident.tracing = self.observers.requests.tracing;
                stopped
            };
            resident.advance(stop, Cursor { routine: index, step }, routine);
            match stop {
                Stop::Jump | Stop::Call if branches > 1 => branches -= 1,
                Stop::Jump | Stop::Call | Stop::Branch | Stop::Yield => {
                    branches -= 1;
                    break stop;
                }
                // The barrier has been released since the wave signalled it.
                Stop::Wait if self.arrived >> turn.wave & 1 == 0 => {}
                Stop::Fault => {
                    let kind = self.observers.requests.fault.take().or(bus.fault.take());
                    return Err(self.fault(turn.wave, kind.expect("a step that faults says why")));
                }
                _ => break stop,
            }
        };
        *budget -= allowed - branches;
        Ok(stop)
    }

    /// Builds a fault at the step where the wave last stopped.
    #[cold]
    fn fault(&self, wave: u32, kind: FaultKind) -> Box<Fault> {
        let resident = &self.waves[wave as usize];
        let (pc, mut callers) =
            (self.routines.address(resident.last, &resident.wave), resident.callers.clone());
        // A call that leads to no code has not been entered.
        callers.pop_if(|call| *call == pc);
        Box::new(Fault { kind, pc, callers, group: self.position.id, wave })
    }

    #[inline(always)]
    fn notify(
        &mut self,
        resources: &Resources<'_>,
        wave: u32,
        event: Event,
    ) -> Result<(), Box<Fault>> {
        if self.observers.list.is_empty() {
            Ok(())
        } else {
            self.notify_observers(resources, wave, event)
        }
    }

    fn notify_observers(
        &mut self,
        resources: &Resources<'_>,
        wave: u32,
        event: Event,
    ) -> Result<(), Box<Fault>> {
        let (resident, Observers { list, requests }) =
            (&self.waves[wave as usize], &mut self.observers);
        // After a call or a return, `callers` already describes the jump's target, so use the
        // target's address.
        let pc = self.routines.address(resident.cursor.and(resident.last), &resident.wave);
        let view = view(resident, pc, resources.segments, self.wave_scratch_size);
        requests.tracing = resident.tracing;
        for (instrument, observer) in list.iter_mut().enumerate() {
            let (tag, steps, function) = (0, &[], None);
            observer
                .event(&mut Context { view, requests, instrument, tag, steps, function }, event);
        }
        let callers = requests.fault.as_ref().map(|_| resident.callers.clone());
        self.waves[wave as usize].tracing = requests.tracing;
        match requests.fault.take().zip(callers) {
            Some((kind, callers)) => {
                Err(Box::new(Fault { kind, pc, callers, group: self.position.id, wave }))
            }
            None => Ok(()),
        }
    }
}
