//! Inspecting the host's own memory, symbols and faults, without disturbing the program.

pub(super) mod fault;
pub(super) mod memory;
pub(super) mod objects;
pub(super) mod private_heap;
pub(super) mod symbols;
