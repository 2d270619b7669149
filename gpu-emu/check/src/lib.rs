//! Finds the bugs in GPU kernels that hardware hides.
//!
//! A [`Checker`] is told about allocations and copies. Each dispatch gets a [`Grid`], and each of its
//! work-groups runs under a [`Watch`], which collects [`Problem`]s. They are raw: addresses, not
//! source lines.
//!
//! Machine code hides intent: an atomic store looks like any other. Where the code allows two
//! readings, the checker takes the one in which the program is right. Its memory is bounded by three
//! times what kernels touch, and what it forgets to stay within that can only hide a problem.
//!
//! Here a buffer of 64 words is written by one group and then by two, with the `Gpu` of the example `race`:
//!
//! ```
//! # #[path = "../examples/race/kernel.rs"] mod kernel;
//! # use kernel::Gpu;
//! use offlane_check::ProblemKind;
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! assert!(Gpu::new(64).run(1, 64)?.is_empty());
//! let problems = Gpu::new(64).run(2, 64)?;
//! assert!(matches!(problems[0].kind, ProblemKind::Race { is_lds: false, .. }));
//! # Ok(()) }
//! ```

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
