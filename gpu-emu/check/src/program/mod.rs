//! What the checker knows of the program beyond one dispatch.
//!
//! The caller describes each launch or copy as a [`Work`], with the order that the program has promised
//! for it. Each page of the shadow remembers which work has used which of its bytes. So two accesses
//! race whenever nothing orders their work, whichever of them happens to run first.

mod blocks;
mod memory;
mod uses;
mod work;

pub use self::blocks::Block;
pub(crate) use self::blocks::Blocks;
pub(crate) use self::uses::Uses;
pub use self::uses::{Mode, Rival};
pub use self::work::{Clock, Position, Work};
