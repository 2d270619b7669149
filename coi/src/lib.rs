//! Device processes with buffers, pipelines and events: Intel's COI as a safe Rust library.
//!
//! An [`Engine`] runs a [`Process`]. The host gives it [`Buffer`]s and [`Library`]s, looks up its
//! [`Function`]s by name, and calls them in order through a [`Pipeline`]. [`Event`]s order work
//! across pipelines and processes. The other end is a program that runs a [`device::Server`].
//!
//! ```no_run
#![doc = include_str!("../examples/uppercase.rs")]
//! ```
//!
//! A process that dies, or that overwrites the memory it shares with the host, makes every call on
//! it fail with [`Error::Crashed`]. That contains faults, but a device can still do whatever the
//! host's user can. `offload-engine` has a sandbox.
//!
//! The module [`raw`] is for Offlane's other crates, and may change in any release.

mod address;
mod buffer;
mod crash;
mod descendants;
pub mod device;
mod elf;
mod error;
mod event;
mod fork;
mod library;
pub mod limits;
mod long_wait;
mod machine;
mod memory;
mod output;
mod panic;
mod pipeline;
mod process;
pub mod raw;
mod signals;
mod wire;

pub use address::DeviceAddress;
pub use buffer::{Access, Buffer, Contents, Mapping, State};
pub use crash::{Blame, Crash, Exit};
pub use error::{Error, Result};
pub use event::{Event, EventFuture, UserEvent};
pub use library::{Convention, Function, Library};
pub use machine::{CpuMask, Engine, EngineInfo};
pub use memory::Placement;
pub use offlane_report::{Frame, Signal};
pub use offlane_settings::BadSetting;
pub use panic::Panic;
pub use pipeline::{Launch, Pending, Pipeline, PipelineBuilder};
pub use process::{Process, Program};
