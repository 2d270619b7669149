//! Running a work-group under an [`Observer`].
//!
//! The steps and their handlers are the usual ones. Only the loop around them differs, so a group
//! that is not watched pays nothing.

mod access;
mod observer;
mod probe;
mod taint;

use foldhash::HashMap;
pub use observer::{Access, AccessKind, Event, Misuse, Observer, Origin, Site};

use crate::memory::Bus;
use crate::step::{Outcome, Role, Step, Stop};
use crate::wave::{DISCARDED, Mode, Wave};
use access::Spilled;
use taint::Taints;

/// Calls beyond this depth are not named.
const MOST_CALLERS: usize = 256;

/// What is known about a wave besides its state.
#[derive(Default)]
pub(crate) struct Shadow {
    number: u32,
    /// The lanes that it began with.
    lanes: u64,
    callers: Vec<u64>,
    taints: Taints,
    /// By the host's address.
    spilled: HashMap<u64, Spilled>,
    /// Where steps are probed.
    twin: Option<Box<Wave>>,
}

impl Shadow {
    pub(crate) fn start(&mut self, wave: &Wave) {
        (self.number, self.lanes) = (wave.number, wave.exec());
        self.callers.clear();
        self.taints.clear();
        self.spilled.clear();
    }

    pub(crate) fn site(&self, pc: u64) -> Site<'_> {
        Site { pc, callers: &self.callers, wave: self.number }
    }
}

/// One turn of a wave.
pub(crate) struct Watched<'a> {
    pub(crate) observer: &'a mut dyn Observer,
    pub(crate) wave: &'a mut Shadow,
    /// The bytes of private memory that each lane has asked for.
    pub(crate) private_size: u32,
}

impl Watched<'_> {
    #[inline(always)]
    pub(crate) fn run(&mut self, wave: &mut Wave, step: &Step, bus: &mut Bus<'_>) -> Outcome {
        match step.role {
            Role::Accesses(kind) => return self.access(kind, wave, step, bus),
            Role::Drains => self.notice(step.address, Event::Drained),
            Role::Times => self.notice(step.address, Event::Timed),
            Role::Moves | Role::Computes => {}
        }
        if !self.wave.taints.is_empty() {
            self.probe(wave, step, bus)?;
        }
        let outcome = step.handler.call(wave, step, bus);
        if outcome == Err(Stop::Jump) {
            self.jump(step, wave.jump);
        }
        outcome
    }

    /// Tells the observer why the turn is over.
    pub(crate) fn stop(&mut self, wave: &Wave, pc: u64, stop: Stop, bus: &Bus<'_>) {
        match stop {
            Stop::Barrier => {
                self.notice(pc, Event::Arrived { absent: self.wave.lanes & !wave.exec() })
            }
            Stop::End => self.notice(pc, Event::Ended),
            Stop::Fault => self.notice(pc, Event::Faulted),
            _ => self.notice(
                pc,
                Event::Paused { state: &|| wave.hash(pc, &bus.copy_block(wave.number)) },
            ),
        }
    }

    fn probe(&mut self, wave: &Wave, step: &Step, bus: &mut Bus<'_>) -> Outcome {
        let Shadow { taints, twin, .. } = self.wave;
        // Registers that M0 chooses are not followed, and forgetting raises no false alarm.
        if wave.mode.has(Mode::INDEXED) {
            taints.clear();
            return Ok(());
        }
        let twin = match twin {
            Some(twin) => twin,
            None => twin.insert(Box::new(Wave::new(wave.number).map_err(|it| bus.fail(it))?)),
        };
        if let Some((lane, origin)) = probe::follow(taints, twin, wave, step, bus) {
            self.misuse(step, Misuse::Branch, 1 << lane, origin);
        }
        Ok(())
    }

    fn jump(&mut self, step: &Step, target: u64) {
        let callers = &mut self.wave.callers;
        if step.scalar_result == DISCARDED {
            // Both instructions that call are one word long.
            callers.pop_if(|call| *call + 4 == target);
        } else if callers.len() < MOST_CALLERS {
            callers.push(step.address);
        }
    }

    fn misuse(&mut self, step: &Step, misuse: Misuse, lanes: u64, origin: Origin) {
        self.notice(
            step.address,
            Event::Undefined { misuse, lane: lanes.trailing_zeros(), origin },
        );
    }

    fn notice(&mut self, pc: u64, event: Event<'_>) {
        self.observer.notice(self.wave.site(pc), event);
    }
}
