//! The library that `offlane` names in `LD_AUDIT`. The dynamic linker shows it every library that a
//! process asks for, so it can choose the runtimes of each process, whatever paths that process has.
//!
//! Invariants:
//! - It is loaded into every process, so it has no C library, and a process that loads no runtime
//!   costs it a few system calls. `offlane-link` builds it that way, with `--cfg freestanding`.
//! - What it learns goes to the command as [`Note`]s, since a test runner may hide the program's streams.
//!
//! The command links this crate as an ordinary one, for the names and the notes.

#![no_std]

extern crate alloc;

mod driver;
mod exec;
#[cfg(freestanding)]
mod freestanding;
mod images;
#[doc(hidden)]
pub mod interface;
mod interpose;
mod notes;
mod object;
mod process;
mod restart;
mod search;
mod static_tls;
mod system;
mod usage;
mod valgrind;

pub use notes::{Event, Note};

/// The dynamic linker's list of audit libraries.
pub const AUDIT: &str = "LD_AUDIT";

/// Where this library is, under `lib`. The dynamic linker fills in the platform, so that a 32-bit
/// process finds a library of its own kind.
pub const LIBRARY: &str = "audit/$PLATFORM/libofflane-audit.so";

/// Set by `run` and `check`: names the file that notes are added to.
pub const NOTES: &str = "OFFLANE_NOTES";

/// Set to 1 by `--gpu`: OpenMP code that could run on either kind of device runs on the GPU.
pub const PREFER_GPU: &str = "OFFLANE_PREFER_GPU";

/// Whether `entry` of [`AUDIT`] is this library, from any installation.
pub fn is_library(entry: &[u8]) -> bool {
    search::file_name(entry) == search::file_name(LIBRARY.as_bytes())
}
