//! Counts what GPU kernels do, for coverage and profiles. These are counts, and say nothing of time.
//!
//! There are two instruments. [`RunCounter`] counts the waves and the active lanes of each [`Run`] of
//! instructions, and [`TrafficCounter`] the [`Traffic`] of each access to memory. Both add to tables
//! that belong to one worker, so counting takes no lock. Whoever runs the workers gives each a
//! [`Counts`], and [drains](Counts::drain) that now and then.

mod banks;
mod counts;
mod runs;
mod table;
mod traffic;

pub use counts::{Counts, Measure, Reading};
pub use runs::{Role, Run, RunCounter};
pub use traffic::{Traffic, TrafficCounter};
