//! Containers that live in an arena, and that any process can grow.
//!
//! They hold no address outside the heap. Whatever allocates returns a `Result`, since the heap may
//! be full or the arena poisoned.

mod boxed;
mod buffer;
mod map;
mod string;
mod vec;

pub use boxed::Box;
pub use map::HashMap;
pub use string::String;
pub use vec::Vec;
