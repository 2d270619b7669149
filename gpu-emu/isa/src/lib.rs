//! Decodes, disassembles and executes the compute instructions of AMD's gfx900 and gfx906.
//!
//! ```
//! use offlane_isa::{Target, decode};
//!
//! let instruction = decode(&[0x01, 0x05, 0x00, 0x02], Target::Gfx906)?;
//! assert_eq!(instruction.to_string(), "v_add_f32_e32 v0, v1, v2");
//! # Ok::<(), offlane_isa::DecodeError>(())
//! ```
//!
//! To run a kernel, describe its memory and [`Code`] with a [`Machine`], make a [`Dispatch`], and
//! let a [`Worker`] run each [`WorkGroup`]. This crate starts no threads and chooses no order among
//! groups. It models results, not timing, and has never been compared with a real GPU.
//!
//! # How it works
//!
//! Each opcode is one row in `ops`, which gives its number, name, operand types and meaning. The
//! decoder and the disassembler read the types. `translate` turns a function, once, into a flat list
//! of *steps*, each a handler with resolved operands. Whatever is not the opcode's own meaning
//! (modifiers, SDWA, DPP, flushing) becomes a step before or after it, so a plain instruction pays
//! for none of that and a handler is one loop over 64 lanes.

mod cpu;
mod decode;
mod dispatch;
mod fault;
mod group;
mod instruction;
mod lane;
mod lanewise;
mod machine;
mod memory;
mod opcode;
mod ops;
mod print;
mod registers;
mod step;
mod translate;
mod watch;
mod wave;

pub use decode::{DecodeError, decode};
pub use dispatch::{Dispatch, Launch, LaunchError};
pub use fault::{Fault, FaultKind};
pub use group::{Progress, WorkGroup, Worker};
pub use instruction::Instruction;
pub use machine::{MIRROR, Machine, PRIVATE_APERTURE, SHARED_APERTURE, Span};
pub use opcode::Target;
pub use translate::Code;
pub use watch::{Access, AccessKind, Event, Misuse, Observer, Origin, Site};
