//! Finds the bugs in GPU kernels that hardware hides.
//!
//! A [`Checker`] is told about allocations and copies. Each dispatch gets a [`Grid`], and each of its
//! work-groups runs under a [`Watch`], which collects [`Problem`]s. They are raw: addresses, not
//! source lines.
//!
//! Machine code hides intent: an atomic store looks like any other. Where the code allows two
//! readings, the checker takes the one in which the program is right. Its memory is bounded by three
//! times what kernels touch, and what it forgets to stay within that can only hide a problem.

mod barrier;
mod checker;
mod line;
mod order;
mod problem;
mod region;
mod stall;
mod touch;
mod watch;

pub use checker::{Checker, Contents, Grid};
pub use problem::{Place, Problem, ProblemKind};
pub use watch::Watch;
