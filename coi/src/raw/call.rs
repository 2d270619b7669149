//! Making calls and waiting for them, in smaller steps than the stable interface has.

use std::time::Duration;

use super::{Calls, HostSlice};
use crate::{Function, Launch, Pending, Result};

/// Unstable methods of [`Launch`](crate::Launch).
pub trait LaunchExt {
    /// The call's data and slices, to run it in the host. `None` if it has a buffer.
    fn host_parts(&mut self) -> Option<(&[u8], Vec<HostSlice<'_>>)>;
}

/// Unstable methods of [`Pipeline`](crate::Pipeline).
pub trait PipelineExt {
    /// Like [`submit`](crate::Pipeline::submit), and leaves `launch` whole, so that it can be made again.
    ///
    /// No slice is copied back until the call has been [given them](PendingExt::take_outputs).
    fn start<'a>(&mut self, function: &Function, launch: &Launch<'a>) -> Result<Pending<'a>>;

    /// Like [`submit`](crate::Pipeline::submit) without the [`Pending`], and cheaper, for a C function.
    ///
    /// Its reply is not read, so the panic of a Rust function could go unheard.
    fn post(&mut self, function: &Function, launch: &mut Launch<'_>) -> Result<()>;

    /// A view of this pipeline's calls that other threads can keep.
    fn calls(&self) -> Calls;

    /// Starts the thread that runs this pipeline's callbacks, so that a later call need not.
    fn start_notifier(&self) -> Result<()>;
}

/// Unstable methods of [`Pending`](crate::Pending).
pub trait PendingExt<'a> {
    /// Waits at most `timeout`, for a caller that still wants the call to finish after that.
    fn wait_up_to(&self, timeout: Duration);

    /// Polls for some microseconds at most, and says whether the call has ended.
    fn ends_without_sleeping(&self) -> bool;

    /// Waits for the call, and leaves its reply unread. It fails only if the process has died.
    fn wait_for_end(&self) -> Result<()>;

    /// Returns `false` only if the process died before it entered the function.
    fn may_have_begun(&self) -> bool;

    /// Takes the mutable slices out of the `launch` that this call was [started](PipelineExt::start) with.
    fn take_outputs(&mut self, launch: &mut Launch<'a>);

    /// Like dropping, except that `read` is given the reply when it comes, as a callback would be.
    fn detach(self, read: impl FnOnce(&[u8]) + Send + 'static);
}

/// Unstable methods of [`Event`](crate::Event).
pub trait EventExt: Sized {
    /// Notes that the program has stopped waiting for the calls that this event needs.
    fn give_up(&self);

    /// Like [`wait_any`](crate::Event::wait_any), for a caller that will wait again.
    fn first_within(events: &[Self], timeout: Option<Duration>) -> Option<(usize, Result<()>)>;

    /// Returns an event that follows this one, and whose callbacks need no further thread.
    ///
    /// It fails if the thread that follows the event's pipeline cannot be started. Call it before
    /// queueing work that depends on the event, so that the work can still be refused.
    fn listen(&self) -> Result<Self>;

    /// Calls [`listen`](Self::listen) on each of `events`.
    fn listen_to_all<'a>(events: impl IntoIterator<Item = &'a Self>) -> Result<Vec<Self>>
    where
        Self: 'a,
    {
        events.into_iter().map(Self::listen).collect()
    }
}
