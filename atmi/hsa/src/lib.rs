//! A safe layer over any HSA runtime: AMD's, or Offlane's emulated one.
//!
//! It has three levels. [`sys`] declares the C interface. [`result`] turns its statuses, attributes
//! and iterations into Rust's. The types here own their handles and keep the [`Runtime`] open, so
//! that only handing work to a device is `unsafe`.
//!
//! ```no_run
//! use offlane_hsa::{Executable, Grid, Queue, Runtime};
//!
//! let runtime = Runtime::system()?;
//! let gpu = runtime.gpu(0)?;
//! let kernel = Executable::load(&gpu, &std::fs::read("double.hsaco")?)?.kernel("twice")?;
//! let numbers = gpu.memory()?.upload(&[1, 2, 3])?;
//! let arguments = numbers.address().to_le_bytes();
//! // SAFETY: the kernel takes one pointer, and touches one number for each work-item.
//! unsafe { Queue::new(&gpu, 64)?.run(&kernel, Grid::linear(3, 64), &arguments)? };
//! assert_eq!(numbers.to_vec()?, [2, 4, 6]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![allow(unsafe_code, reason = "every module wraps foreign calls")]

mod agent;
mod error;
mod executable;
mod fault;
mod memory;
mod packet;
mod queue;
pub mod raw;
pub mod result;
mod runtime;
mod signal;

pub use agent::{Agent, AgentKind};
pub use error::{Error, Result, Status};
pub use executable::{Executable, Kernel, Variable};
pub use fault::{Fault, MemoryFault};
pub use hsa_sys as sys;
pub use memory::{Buffer, Grain, Pool};
pub use packet::{Fence, Grid, Packet};
pub use queue::Queue;
pub use runtime::Runtime;
pub use signal::{Condition, Signal};
