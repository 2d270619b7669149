//! The reasons why a wave does not continue with its next step.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    /// The wave branches to the step that this step names.
    Branch,
    /// The wave jumps to the address in `Wave::jump`, in its current mode.
    Jump,
    /// Like `Jump`, but the wave is expected to return.
    Call,
    Barrier,
    /// The wave arrives at the barrier without waiting.
    Signal,
    /// Like `Signal`, and SCC must be set if the wave is the first to arrive.
    SignalFirst,
    /// The wave waits for the barrier that it has signalled.
    Wait,
    Sleep,
    End,
    /// The wave has faulted. The bus or the observers' requests hold the reason.
    Fault,
    /// The wave's quantum is used up. The step has not run.
    Yield,
    /// An observer has asked to stop the wave. The step has not run.
    Halt,
}

pub(crate) type Outcome<T = ()> = Result<T, Stop>;
