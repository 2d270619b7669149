//! Reports for people: crash backtraces, the checkers' findings, lines on standard error, and
//! result files.
//!
//! A crash is symbolised in the surviving process, from bytes that the dead process wrote, so any
//! of them may be wrong. Whatever cannot be understood is left out, and symbolising never fails.

mod address_space;
#[cfg_attr(not(feature = "findings"), expect(unreachable_pub, reason = "`findings` exports it"))]
mod debug_info;
mod demangle;
#[cfg_attr(not(feature = "findings"), expect(unreachable_pub, reason = "`findings` exports it"))]
mod elf_file;
mod file_cache;
#[cfg(feature = "findings")]
pub mod findings;
mod frame;
#[cfg(feature = "findings")]
pub mod launches;
mod loaded;
mod notice;
mod output;
#[cfg(feature = "findings")]
pub mod records;
mod signal;
mod size;
mod symbolise;

pub use address_space::AddressSpace;
pub use demangle::{abbreviate, demangle, table_name};
pub use frame::{Backtrace, Frame};
pub use loaded::file_holding;
pub use notice::{printable, tell};
pub use output::{Output, OutputFile};
pub use signal::Signal;
pub use size::Size;
pub use symbolise::symbolise;
