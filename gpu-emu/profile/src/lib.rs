//! Counts what GPU kernels do, for coverage and profiles. These are counts, and say nothing of
//! time.
//!
//! There are two instruments. [`RunCounter`] counts the waves and the active lanes of each [`Run`]
//! of instructions, and [`TrafficCounter`] the [`Traffic`] of each access to memory. Both add to
//! tables that belong to one worker thread, so counting takes no lock. The runtime gives each
//! worker a [`Counts`], and [drains](Counts::drain) it from time to time.

mod banks;
mod counts;
mod runs;
mod table;
mod traffic;

pub use counts::{Counts, Measure, Reading};
pub use runs::{LaneEffect, Run, RunCounter};
pub use traffic::{Traffic, TrafficCounter};
