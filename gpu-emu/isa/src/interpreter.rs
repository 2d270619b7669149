//! The interpreter, which runs one wave within one routine. Its loop calls each step's handler, or
//! enters the compiled code that starts at that step.
//!
//! A second version of the loop also counts instructions and calls hooks. Both versions run the
//! same steps, so a wave that needs no counting and no hooks pays nothing for them.

use crate::addresses::Addresses;
use crate::cpu::{Cpu, Portable};
use crate::instrument::{Context, Marks, Observer, Requests, WaveView};
use crate::ir::{Access, Operation};
use crate::lanes::each_lane;
use crate::memory::{self, Bus};
use crate::routine::Routine;
use crate::state::{Outcome, Slot, Stop, Wave};
use crate::step::{Step, detail};

/// Runs the wave from the step `next` on. Returns why it stopped, and at which step. `branches` is
/// the number of branches that the wave may still take, and the last of them stops it.
#[inline(always)]
pub(crate) fn run(
    wave: &mut Wave,
    routine: &Routine,
    next: usize,
    bus: &mut Bus<'_>,
    branches: &mut u32,
) -> (Stop, usize) {
    each_step(routine, (wave, bus), next, branches, &mut Plain)
}

/// How a loop runs its steps.
trait Stepper {
    fn may_enter_compiled_code(&self) -> bool;
    fn step(&mut self, wave: &mut Wave, step: &Step, index: usize, bus: &mut Bus<'_>) -> Outcome;
}

struct Plain;

impl Stepper for Plain {
    #[inline(always)]
    fn may_enter_compiled_code(&self) -> bool {
        true
    }

    #[inline(always)]
    fn step(&mut self, wave: &mut Wave, step: &Step, _: usize, bus: &mut Bus<'_>) -> Outcome {
        step.run(wave, bus)
    }
}

#[inline(always)]
fn each_step(
    routine: &Routine,
    (wave, bus): (&mut Wave, &mut Bus<'_>),
    mut next: usize,
    branches: &mut u32,
    stepper: &mut impl Stepper,
) -> (Stop, usize) {
    let steps = &routine.steps[..];
    loop {
        let mut outcome = Ok(());
        if steps[next].marks & Marks::SEGMENT != 0 && stepper.may_enter_compiled_code() {
            (next, outcome) = routine.steps.run_compiled(next, wave, bus, branches);
        }
        let step = &steps[next];
        match outcome.and_then(|()| stepper.step(wave, step, next, bus)) {
            Ok(()) => next += 1,
            Err(Stop::Branch) if *branches > 1 => {
                (next, *branches) = (detail!(step, Branch(target) => *target), *branches - 1)
            }
            Err(stop) => return (stop, next),
        }
    }
}

/// The observers of a group, and their pending requests.
#[derive(Default)]
pub(crate) struct Observers {
    pub(crate) list: Vec<Box<dyn Observer>>,
    pub(crate) requests: Requests,
}

/// The state of a wave's turn that has observers, or whose length is measured in instructions.
pub(crate) struct Observed<'a> {
    pub(crate) observers: &'a mut Observers,
    pub(crate) routine: &'a Routine,
    pub(crate) callers: &'a [u64],
    /// How many more instructions the wave may begin, if they are counted.
    pub(crate) instructions: &'a mut Option<u32>,
    /// Whether the `instruction` hooks of the wave's next step have already run, and stopped the
    /// wave. They are not called again when it resumes.
    pub(crate) has_called_hooks: &'a mut bool,
}

/// The stepper that calls hooks. `enabled` caches the result of [`Observed::enabled`].
struct Hooked<'a, 'b> {
    observed: &'a mut Observed<'b>,
    enabled: u32,
}

impl Stepper for Hooked<'_, '_> {
    /// Compiled code can neither count nor trace instructions. Other hooks do not matter here,
    /// because compiled code returns before any step that has them.
    #[inline(always)]
    fn may_enter_compiled_code(&self) -> bool {
        self.enabled & (Marks::FIRST | Marks::all(Marks::OPERATION)) == 0
    }

    #[inline(always)]
    fn step(&mut self, wave: &mut Wave, step: &Step, index: usize, bus: &mut Bus<'_>) -> Outcome {
        if step.marks & self.enabled == 0 {
            return step.run(wave, bus);
        }
        let outcome = self.observed.marked(wave, step, index, bus);
        self.enabled = self.observed.enabled();
        outcome
    }
}

impl Observed<'_> {
    /// Like [`run`], but calls hooks. It is not inlined, so that it does not compete with the plain
    /// loop for the host's registers.
    #[inline(never)]
    pub(crate) fn run(
        &mut self,
        wave: &mut Wave,
        next: usize,
        bus: &mut Bus<'_>,
        branches: &mut u32,
    ) -> (Stop, usize) {
        let (routine, enabled) = (self.routine, self.enabled());
        each_step(routine, (wave, bus), next, branches, &mut Hooked { observed: self, enabled })
    }

    /// The bits of a step's marks that currently require a call of `marked`.
    #[inline(always)]
    fn enabled(&self) -> u32 {
        let Requests { stop, tracing, .. } = self.observers.requests;
        let first = if stop || self.instructions.is_some() { Marks::FIRST } else { 0 };
        first
            | Marks::all(Marks::INSTRUCTION)
            | Marks::all(Marks::ACCESS)
            | u32::from(tracing) << Marks::OPERATION
    }

    fn marked(&mut self, wave: &mut Wave, step: &Step, index: usize, bus: &mut Bus<'_>) -> Outcome {
        let (routine, hooked) = (self.routine, |kind: u32| (step.marks >> kind) as u8);
        if step.marks & Marks::FIRST != 0 {
            if self.observers.requests.stop {
                return Err(Stop::Halt);
            } else if let Some(left) = self.instructions {
                *left = left.checked_sub(1).ok_or(Stop::Yield)?;
            }
        }
        if hooked(Marks::INSTRUCTION) != 0 && !std::mem::take(self.has_called_hooks) {
            let instruction = routine.instruction(routine.origin(index));
            self.call(hooked(Marks::INSTRUCTION), wave, index, bus, |it, wave| {
                it.instruction(wave, instruction)
            })?;
            if self.observers.requests.stop {
                *self.has_called_hooks = true;
                return Err(Stop::Halt);
            }
        }
        let tracers = hooked(Marks::OPERATION) & self.observers.requests.tracing;
        if tracers != 0 {
            let operation = routine.operation(routine.origin(index));
            self.call(tracers, wave, index, bus, |it, wave| it.operation(wave, operation))?;
        }
        if hooked(Marks::ACCESS) != 0
            && let Operation::Access(access) = routine.operation(routine.origin(index))
        {
            return self.access(hooked(Marks::ACCESS), access, wave, index, bus);
        }
        step.run(wave, bus)
    }

    #[inline(always)]
    fn access(
        &mut self,
        hooked: u8,
        access: &Access,
        wave: &mut Wave,
        index: usize,
        bus: &mut Bus<'_>,
    ) -> Outcome {
        match self.routine.cpu {
            Some(cpu) => cpu.out_of_line(
                #[inline(always)]
                || self.access_with(cpu, hooked, access, wave, index, bus),
            ),
            None => self.access_with(Portable, hooked, access, wave, index, bus),
        }
    }

    #[inline(always)]
    fn access_with(
        &mut self,
        cpu: impl Cpu,
        hooked: u8,
        access: &Access,
        wave: &mut Wave,
        index: usize,
        bus: &mut Bus<'_>,
    ) -> Outcome {
        let (step, origin) = (&self.routine.steps[index], self.routine.origin(index));
        let (spec, mut addresses) = (detail!(step, Access(spec) => spec), Addresses::none());
        addresses.locate(cpu, wave, spec, bus);
        if let Some(preview) = origin
            .preview
            .as_ref()
            .filter(|_| addresses.global | addresses.lds | addresses.scratch != 0)
        {
            // If the preview faults, so will the access. Let the access report the fault, and call
            // no hooks.
            if preview.run(wave, bus).is_err() {
                return step.run(wave, bus);
            }
            addresses.changing = memory::changing(cpu, wave, spec, access.action, Slot::UNUSED);
        }
        let addresses = &addresses;
        self.call(hooked, wave, index, bus, |it, wave| it.before_access(wave, access, addresses))?;
        step.run(wave, bus)?;
        self.call(hooked, wave, index, bus, |it, wave| it.after_access(wave, access, addresses))
    }

    /// Calls `hook` on each observer that has a bit in `hooked`.
    #[inline(always)]
    fn call(
        &mut self,
        hooked: u8,
        wave: &Wave,
        index: usize,
        bus: &mut Bus<'_>,
        hook: impl Fn(&mut dyn Observer, &mut Context<'_>),
    ) -> Outcome {
        let (routine, Observers { list, requests }) = (self.routine, &mut *self.observers);
        let (origin, pc) = (routine.origin(index), routine.addresses[index]);
        let view = WaveView { wave, pc, callers: self.callers, lds: bus.lds, private: bus.private };
        let steps = &routine.steps[origin.first_step as usize..=index];
        for instrument in each_lane(hooked.into()) {
            let (tag, function) = (origin.tags[instrument], Some(&routine.function));
            let context = &mut Context { view, requests, instrument, tag, steps, function };
            hook(&mut *list[instrument], context);
        }
        match requests.fault {
            None => Ok(()),
            Some(_) => Err(Stop::Fault),
        }
    }
}
