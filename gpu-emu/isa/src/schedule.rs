//! Which wave of a work-group runs next, and for how long.

use std::num::NonZero;

/// Gives the waves of one work-group their turns.
///
/// It should give every ready wave a turn sooner or later, or a kernel whose waves wait for each
/// other may not end.
pub trait Schedule: Send {
    /// A group is about to start, which has this index in its grid.
    fn start(&mut self, group: u64);

    /// Chooses among the waves that have a bit in `ready`, which is never zero. If the chosen wave
    /// is not ready, the lowest ready wave runs instead.
    fn next(&mut self, ready: u32) -> Turn;
}

/// One turn of a wave. It ends early if the wave ends, sleeps or meets a barrier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Turn {
    /// The wave's number within its group.
    pub wave: u32,
    /// How long it may run.
    pub quantum: Quantum,
}

/// The length of a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Quantum {
    /// Until the worker's budget is used up.
    Unlimited,
    /// This many taken branches and jumps.
    Branches(NonZero<u32>),
    /// This many instructions, not counting those that do nothing. Code runs more slowly with this
    /// kind of quantum.
    Instructions(NonZero<u32>),
}

/// The usual schedule: the waves run in turn, each for as long as it can.
#[derive(Clone, Copy, Debug, Default)]
pub struct RoundRobin {
    next: u32,
}

impl Schedule for RoundRobin {
    fn start(&mut self, _: u64) {
        self.next = 0;
    }

    #[inline]
    fn next(&mut self, ready: u32) -> Turn {
        let wave = (self.next + ready.rotate_right(self.next).trailing_zeros()) % u32::BITS;
        self.next = wave + 1;
        Turn { wave, quantum: Quantum::Unlimited }
    }
}
