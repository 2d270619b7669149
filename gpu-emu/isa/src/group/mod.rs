//! A work-group: its waves and its memory, and the loop that gives the waves turns.
//!
//! A group runs on one thread at a time. Between turns, each of its waves stands between two
//! instructions.

mod resident;
mod segment;
mod state;
mod turns;

pub use state::WorkGroup;
pub use turns::Progress;
