//! Finds problems that involve more than one dispatch.
//!
//! The caller describes each launch or copy as a [`Work`], with the order that the program has
//! promised for it. Each page of the shadow memory remembers which work has used which of its
//! bytes. So a race is found whenever nothing orders the work of two conflicting accesses,
//! whichever of them happens to run first.

mod blocks;
mod memory;
mod uses;
mod work;

pub use self::blocks::Block;
pub(crate) use self::blocks::Blocks;
pub(crate) use self::uses::Uses;
pub use self::uses::{Mode, RacingAccess};
pub use self::work::{Clock, Position, Work};
