//! The context that an observer gets in a hook: read access to the wave, and the requests that it
//! can make.

#![allow(unsafe_code)]

use std::fmt;
use std::ops::Deref;

use super::view::WaveView;
use crate::fault::FaultKind;
use crate::ir::{Function, Reg};
use crate::lanes::Vector;
use crate::machine::{Machine, Span};
use crate::memory::{Bus, LiveSpan, SpanCache};
use crate::state::{Slot, Wave};
use crate::step::Step;

/// What a group's observers have asked for.
#[derive(Default)]
pub(crate) struct Requests {
    pub(crate) stop: bool,
    pub(crate) fault: Option<FaultKind>,
    /// A bit for each instrument that traces the running wave.
    pub(crate) tracing: u8,
}

/// The wave that has called a hook. It dereferences to a [`WaveView`].
pub struct Context<'a> {
    pub(crate) view: WaveView<'a>,
    pub(crate) requests: &'a mut Requests,
    pub(crate) instrument: usize,
    pub(crate) tag: u32,
    /// The steps of the operation that is about to run.
    pub(crate) steps: &'a [Step],
    pub(crate) function: Option<&'a Function>,
}

impl<'a> Deref for Context<'a> {
    type Target = WaveView<'a>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.view
    }
}

impl<'a> Context<'a> {
    /// The function that contains the instruction. It is `None` in
    /// [`Observer::event`](crate::Observer::event).
    #[inline]
    pub fn function(&self) -> Option<&'a Function> {
        self.function
    }

    /// The number with which the instrument has [tagged](crate::Hooks::tagged) this instruction's
    /// hooks.
    #[inline]
    pub fn tag(&self) -> u32 {
        self.tag
    }

    /// Turns the observer's [`OPERATIONS`](crate::Hooks::OPERATIONS) hooks on or off for this wave.
    /// They begin off.
    #[inline]
    pub fn trace(&mut self, is_on: bool) {
        let tracing = &mut self.requests.tracing;
        *tracing = *tracing & !(1 << self.instrument) | u8::from(is_on) << self.instrument;
    }

    /// Stops the group before the wave begins another instruction. In the `instruction` hook, the
    /// wave stops before the current instruction. The group continues from there when it is next
    /// run.
    pub fn stop(&mut self) {
        self.requests.stop = true;
    }

    /// Ends the group with a fault, as soon as the hook returns.
    pub fn fail(&mut self, fault: FaultKind) {
        self.requests.fault.get_or_insert(fault);
    }

    /// In the `operation` hook, runs that operation on `registers` instead of the wave's registers,
    /// with no access to memory. Returns whether a wave would continue with the next operation.
    pub fn dry_run(&self, registers: &mut DryRun) -> bool {
        let machine = &mut NoMachine;
        let bus = &mut Bus::new(&mut registers.spans, machine, [LiveSpan::of_bytes(&mut []); 3]);
        self.steps.iter().all(|step| step.run(&mut registers.wave, bus).is_ok())
    }
}

impl fmt::Debug for Context<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view.fmt(out)
    }
}

/// A separate set of registers, on which an observer can try an operation with other input values.
pub struct DryRun {
    wave: Wave,
    spans: SpanCache,
}

impl DryRun {
    /// Fails only if the host has no memory for the registers.
    pub fn new() -> Result<Self, FaultKind> {
        Ok(Self { wave: Wave::new(0)?, spans: SpanCache::default() })
    }

    /// Copies the size and the scalar registers of a wave. The vector registers stay as they are.
    pub fn copy_scalars(&mut self, view: &WaveView<'_>) {
        self.wave.copy_scalars(view.wave);
    }

    /// A register's word for each lane.
    pub fn get(&self, reg: Reg) -> Vector {
        self.wave.lanes(reg)
    }

    /// Sets a register. A scalar one takes the word of lane 0.
    pub fn set(&mut self, reg: Reg, value: &Vector) {
        match reg.is_vector() {
            true => *self.wave.vectors.get_mut(Slot::of(reg)) = *value,
            false => self.wave.set_word(reg.scalar_index(), value[0]),
        }
    }

    /// A bit for each active lane.
    pub fn exec(&self) -> u64 {
        self.wave.exec()
    }
}

impl fmt::Debug for DryRun {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("DryRun").finish_non_exhaustive()
    }
}

struct NoMachine;

// SAFETY: `span` never returns a span, so there is no memory to keep valid.
unsafe impl Machine for NoMachine {
    fn span(&mut self, _: u64) -> Option<Span> {
        None
    }
}
