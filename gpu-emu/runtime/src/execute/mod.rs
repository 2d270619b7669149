//! The worker threads, and the choice of what each does next.
//!
//! All work is a [`Task`] in one run queue, first come first served. No task blocks, and a long
//! task goes to the back of the run queue when others are waiting. So even with one worker, a
//! kernel that spins cannot starve the work that it is waiting for.
//!
//! These terms are used throughout the folder:
//! - A *grid* is the state of one running dispatch, and a *group* is one of its work-groups.
//! - A group is *resident* from when it starts until it finishes.
//! - A *runner* runs a grid's groups one after another. It *claims* them from the grid in
//!   *batches*.
//! - A *slice* is one uninterrupted run of a group, which ends after a budget of taken branches.
//! - A runner is *parked* while its group is asleep. A timer unparks it, so that the group can poll
//!   again.

mod grid;
mod hold;
mod lockstep;
mod machine;
mod reporting;
mod runner;
mod scheduler;
mod seeded;

pub(crate) use grid::{Grid, LaunchedPacket};
pub(crate) use runner::Runner;
pub(crate) use scheduler::{Scheduler, Task};
