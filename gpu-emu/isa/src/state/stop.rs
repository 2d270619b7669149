//! Why a wave does not go on to its next step.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    /// It goes to the step that this one names.
    Branch,
    /// It goes to the address in `Wave::jump`, in its present mode.
    Jump,
    /// The same, and it expects to come back.
    Call,
    Barrier,
    /// It arrives at the barrier without waiting.
    Signal,
    /// The same, and SCC is to say whether it is the first.
    SignalFirst,
    /// It waits for the barrier that it has signalled.
    Wait,
    Sleep,
    End,
    /// The bus holds the reason.
    Fault,
    /// Its quantum is used up. The step has not run.
    Yield,
    /// An observer has asked for that. The step has not run.
    Halt,
}

pub(crate) type Outcome<T = ()> = Result<T, Stop>;
