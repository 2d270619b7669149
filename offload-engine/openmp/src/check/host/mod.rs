//! Looking at the host's own memory and code, which the program has not asked anybody to look at.

pub(super) mod fault;
mod malloc;
pub(super) mod memory;
pub(super) mod objects;
pub(super) mod symbols;
