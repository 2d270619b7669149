//! Records launches and transfers from many processes, and writes them as one Chrome trace.
//!
//! Each thread has a [`Track`], which stores a few words for each event in a piece of a shared log
//! file that it has mapped. So recording takes no lock or system call, and what a process recorded
//! survives its crash. Everything slow happens at the end: the last [`Session`] to finish reads the
//! [`Log`] and writes the JSON. Times are on the monotonic clock, which all processes share.

mod chrome;
mod finisher;
mod format;
mod host;
mod log;
mod process;
mod session;
mod summary;
mod task;
mod track;

pub use host::{Transfer, log_for_devices, note_offload, transfer};
pub use log::Log;
pub use session::Session;
pub use summary::Summary;
pub use task::{Task, task};
pub use track::Track;
