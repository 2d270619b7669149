//! Results that are used before the wave has waited for them.
//!
//! The emulator completes each access at once, so a missing wait changes no result here. It is found
//! with a [scoreboard](scoreboard) of what hardware might not have completed yet. When a function is
//! translated, that is followed along all its paths, which clears nearly all compiled code. Only a
//! function with [doubts](doubts) gets hooks, and only what a wave then really does is reported.

mod doubts;
mod group;
mod scoreboard;

pub(crate) use doubts::Doubts;
pub(crate) use group::GroupWaits;
