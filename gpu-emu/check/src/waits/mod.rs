//! Finds results that are used before the wave has waited for them.
//!
//! The emulator completes each access at once, so a missing wait changes no result here. It is
//! found with a [scoreboard], which lists the writes that hardware might not have completed yet.
//! When a function is translated, a scoreboard is carried along all its paths, which shows that
//! nearly all compiled code is correct. Only a function with [doubts] gets hooks, and a missing
//! wait is reported only if a wave really meets it.

mod doubts;
mod group;
mod scoreboard;

pub(crate) use doubts::Doubts;
pub(crate) use group::GroupWaits;
