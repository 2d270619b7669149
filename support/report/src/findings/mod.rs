//! What the checkers find, and how it gets from the checked processes to `offlane check`.
//!
//! The command creates a [`Log`], and names it in the environment. In each process, a checker gives
//! its [`Finding`]s to the [`Recorder`]. That appends each finding to the log before it returns, so
//! an abort loses none. Whatever a checker leaves unchecked is logged in the same way, as an
//! [`Omission`]. The command merges both at the end.

mod debug_info;
mod declarations;
mod exit;
mod finding;
mod fingerprint;
mod loaded_file;
mod locals;
mod log;
mod marks;
mod omission;
mod recorder;
mod render;
mod suppress;
mod test_name;
mod user_code;

pub(crate) use debug_info::Indexes;
pub use debug_info::Position;
pub use declarations::{Declared, Element};
pub(crate) use finding::place;
pub use finding::{Finding, Kind, Note, Severity};
pub use fingerprint::Fingerprint;
pub use loaded_file::LoadedFile;
pub use locals::{FrameBase, Local};
pub use log::{Log, Policy, Tally, own_command_line};
pub use marks::Running;
pub use omission::{Omission, OmissionTally};
pub use recorder::{Receipt, Recorder};
pub use render::{nearby, source_line};
pub use suppress::Suppression;
pub use test_name::current_test;
pub use user_code::{is_users_file, tidy_path};

pub use crate::debug_info::DebugInfo;
pub use crate::elf_file::ElfFile;

/// The exit status of a process, and of the command, that has failed its check.
pub const FAILED: u8 = 66;
