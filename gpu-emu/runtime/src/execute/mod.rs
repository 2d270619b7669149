//! The worker threads, and the choice of what each does next.
//!
//! All work is a [`Task`] in one run queue, first come first served. No task blocks: one that takes long
//! goes to the back when others are waiting. So a kernel that spins on anything at all lets that
//! thing happen, even with one worker.

mod grid;
mod hold;
mod lockstep;
mod machine;
mod reporting;
mod runner;
mod scheduler;
mod seeded;

pub(crate) use grid::{Grid, Ticket};
pub(crate) use runner::Runner;
pub(crate) use scheduler::{Scheduler, Task};
