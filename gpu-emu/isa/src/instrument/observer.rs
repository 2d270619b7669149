//! The two traits that an analysis implements.

use offlane_arch::Instruction;

use super::context::Context;
use super::hooks::Selector;
use crate::addresses::Addresses;
use crate::ir::{Access, Operation};

/// An analysis of the kernels that it is [given to](crate::Dispatch::add_instrument).
pub trait Instrument: Send + Sync {
    /// The function that chooses its hooks. It is asked once for each instruction, at translation.
    fn selector(&self) -> Selector;

    /// The observer of a work-group that is about to start.
    fn observe(&self, group: &Position) -> Box<dyn Observer>;

    /// Whether the instrument uses only [counters](crate::Hooks::COUNT), and needs no other hooks
    /// and no events. A dispatch that has only such instruments creates no observers.
    fn only_counts(&self) -> bool {
        false
    }
}

/// Follows one work-group, on one thread at a time. It is dropped when the group has ended.
#[allow(unused_variables)]
pub trait Observer: Send {
    /// A wave is about to run `instruction`.
    fn instruction(&mut self, wave: &mut Context<'_>, instruction: &Instruction) {}

    /// A wave that this observer traces is about to run `operation`.
    fn operation(&mut self, wave: &mut Context<'_>, operation: &Operation) {}

    /// A wave is about to make an access, which may yet fault.
    fn before_access(&mut self, wave: &mut Context<'_>, access: &Access, addresses: &Addresses) {}

    /// The wave has made the access.
    fn after_access(&mut self, wave: &mut Context<'_>, access: &Access, addresses: &Addresses) {}

    /// Something has happened between the turns of waves. This needs no hook.
    fn event(&mut self, wave: &mut Context<'_>, event: Event) {}

    /// The worker has stopped running the group, temporarily or for good. The observer should pass
    /// on its findings now.
    fn flush(&mut self) {}
}

/// What happens to a wave between turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// The wave has arrived at a barrier.
    Arrived,
    /// The barrier has been released, for this wave and all others that have not ended.
    Released,
    /// The wave sleeps, or its turn is over.
    Paused,
    /// The wave has ended.
    Ended,
}

/// One work-group's place in its grid.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Position {
    /// Its number in the grid, with x varying fastest.
    pub index: u64,
    /// Its id in each dimension.
    pub id: [u32; 3],
    /// Its work-items in each dimension. The last group of a dimension may have fewer than the
    /// others.
    pub shape: [u32; 3],
    /// How many waves it has.
    pub waves: u32,
}

impl Position {
    /// How many work-items it has.
    #[inline]
    pub fn items(&self) -> u32 {
        self.shape.iter().product()
    }
}
