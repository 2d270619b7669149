//! Services of Linux that several layers need: a process's memory [`maps`], a [`probe`] of whether
//! an address can be read, the monotonic [`clock`], the sizes of the blocks of glibc's [`malloc`],
//! and [`signal`] handlers that share a signal with the program's own.

pub mod clock;
pub mod malloc;
pub mod maps;
pub mod probe;
pub mod signal;
