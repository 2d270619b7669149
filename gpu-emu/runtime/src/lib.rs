//! An HSA runtime whose GPUs are emulated: it loads real AMDGPU code objects, and runs their
//! machine code on the host's cores. It models results, not timing.
//!
//! [`api`] returns the whole runtime, as the table of functions that `offlane-hsa` and `atmi` call.
//! `libhsa-runtime64.so.1` exports the same table to C. In this crate, the *client* is the code
//! that calls those functions, such as HIP or an OpenMP runtime. A *dispatch* is one launch of a
//! kernel, and a *worker* is a host thread that runs kernels.
//!
//! ```
//! let hsa = offlane_gpu_runtime::api();
//! // SAFETY: neither function takes a pointer.
//! unsafe {
//!     assert_eq!((hsa.hsa_init)(), hsa_sys::HSA_STATUS_SUCCESS);
//!     assert_eq!((hsa.hsa_shut_down)(), hsa_sys::HSA_STATUS_SUCCESS);
//! }
//! ```
//!
//! The first `hsa_init` reads the machine's description from the environment: `OFFLANE_GPUS`,
//! `OFFLANE_GPU_ARCH`, `OFFLANE_GPU_MEMORY`, `OFFLANE_GPU_CUS`, `OFFLANE_GPU_THREADS`,
//! `OFFLANE_GPU_APU`, `OFFLANE_GPU_PORTABLE`, `OFFLANE_SEED` and `ROCR_VISIBLE_DEVICES`.

mod analysis;
mod api;
mod check;
mod clock;
mod copies;
mod events;
mod execute;
mod exit;
mod fault;
mod handles;
mod image;
mod loader;
mod memory;
mod process;
mod queue;
mod recording;
mod runtime;
mod signal;
mod slab;
mod status;
mod threads;
mod topology;
mod unsupported;
mod waits;

pub use check::{mark_block, set_hook};
pub use unsupported::tell_unsupported;

pub use analysis::add_instrument;

/// The runtime's functions. One that it does not support fails, and says so once on standard error.
pub fn api() -> &'static hsa_sys::Api {
    &api::TABLE
}
