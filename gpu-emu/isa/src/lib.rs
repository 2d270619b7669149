//! Executes the compute instructions of AMD GPUs. It models results, not timing, and has never been
//! compared with a real GPU.
//!
//! To run a kernel, describe its memory with a [`Machine`] and its [`Code`] with a [`Loader`], make
//! a [`Dispatch`], and let a [`Worker`] run each [`WorkGroup`]. This crate starts no threads, and
//! chooses no order among groups.
//!
//! ```
//! use std::sync::atomic::{AtomicU32, Ordering};
//!
//! use offlane_arch::{GFX906, KernelAbi};
//! use offlane_isa::{BufferMachine, Code, Dispatch, Launch, Worker};
//!
//! // Each work-item stores the square of its id in the array that s[0:1] points to.
//! let words = [0xd285_0001_u32, 0x0002_0100, 0x2400_0082, 0xdc70_8000, 0x0000_0100, 0xbf81_0000];
//! let code = Code::new(0, words.map(u32::to_le_bytes).concat(), GFX906);
//! let squares = [const { AtomicU32::new(0) }; 100];
//! let machine = BufferMachine::new(code, &squares);
//!
//! let abi = KernelAbi { kernarg_segment_ptr: Some(0), ..KernelAbi::default() };
//! let launch = Launch { kernarg: machine.address(), ..Launch::linear(GFX906, abi, 1, 100) };
//! Worker::new(machine).run_all(&Dispatch::new(&launch)?)?;
//! assert_eq!(squares[12].load(Ordering::Relaxed), 144);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # How it works
//!
//! A function is translated when the first wave reaches it. `offlane-arch` decodes the function
//! into basic blocks, `lower` turns each instruction into operations of the [`ir`], and `passes`
//! optimises those operations. `select` then turns each operation into a *step*, which is a
//! *handler* function from `meaning` together with its resolved operands. The `interpreter` calls
//! one handler after another, and `jit` compiles the steps that run often to x86 code. An
//! [`Instrument`] chooses the instructions at which it is called, and a [`Schedule`] chooses which
//! wave of a group runs next.
//!
//! # Terms
//!
//! - The *host* is the CPU and the process in which the emulator runs.
//! - A *group* is a work-group. A *turn* is a period in which one of its waves runs.
//! - A *word* has 32 bits, and a *pair* is a 64-bit value in two consecutive registers.
//! - An *item* is the data that one lane loads or stores in one access.
//! - A *row* of lanes is as many lanes as one of the host's vector registers holds.
//! - A *span* is a range of addresses that kernels may access, usually one allocation.
//! - A *routine* is a function that has been translated into steps.

mod addresses;
mod backend;
mod buffer_machine;
mod code;
mod cpu;
mod dispatch;
mod fault;
mod group;
mod instrument;
mod interpreter;
pub mod ir;
mod jit;
mod lanes;
mod lower;
mod machine;
mod matrix_cpu;
mod meaning;
mod memory;
mod minifloat;
mod passes;
mod real;
mod routine;
mod schedule;
mod select;
mod state;
mod step;
mod sums;
mod texel;
mod worker;

pub use addresses::{Addresses, LaneAddresses, MIRROR};
pub use backend::{Backend, Compile, Simd};
pub use buffer_machine::BufferMachine;
pub use code::{Code, Loader};
pub use dispatch::{Dispatch, Launch, LaunchError, MOST_WAVES};
pub use fault::{Fault, FaultKind};
pub use group::{Progress, WorkGroup};
pub use instrument::{
    Context, DryRun, Event, Hooks, Instrument, MOST_INSTRUMENTS, Observer, Position, Selector,
    Site, WaveView,
};
pub use lanes::{LANES, Vector, each_lane};
pub use machine::{Counter, Machine, PRIVATE_APERTURE, SHARED_APERTURE, Span, WAVE_SYNC_COUNTERS};
pub use schedule::{Quantum, RoundRobin, Schedule, Turn};
pub use texel::pack_texel;
pub use worker::Worker;
