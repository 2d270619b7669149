//! What ATMI's C library needs beyond the stable interface. It may change in any release.
//!
//! A trait whose name ends in `Ext` adds methods to the type that it is named after.

#![allow(unsafe_code)]

use std::sync::Arc;

pub use crate::call::BufferSource;
pub use crate::kernel::GpuCode;
use crate::{Call, Launch, Place, Result};

/// Unstable methods of [`Runtime`](crate::Runtime).
pub trait RuntimeExt {
    /// For `atmi_finalize`: waits as dropping does, and returns a failure that no wait has reported.
    fn drain(&self) -> Result<()>;
}

/// Unstable methods of [`Group`](crate::Group).
pub trait GroupExt {
    /// For C's handles: a number that no other group has, and that is not zero.
    fn id(&self) -> u64;
}

/// Unstable methods of [`Kernel`](crate::Kernel).
pub trait KernelExt {
    /// For C's kernels, which are named after their implementations.
    fn rename(&mut self, name: &str);

    /// The machine code that a launch at `place` would run: that with the id, or else the first.
    fn gpu_code(&self, id: Option<u32>, place: Place) -> Result<&Arc<GpuCode>>;

    /// Whether a launch at `place` would find an implementation: that with the id, or else any.
    fn runs_on(&self, id: Option<u32>, place: Place) -> bool;

    /// As [`Kernel::call`](crate::Kernel::call). The bytes for a `__local` pointer are its size, as any unsigned integer.
    ///
    /// # Safety
    /// As for [`Kernel::call`](crate::Kernel::call).
    unsafe fn call_with_bytes(&self, launch: Launch, values: &[&[u8]]) -> Result<Call>;
}

/// Unstable methods of [`Launch`].
pub trait LaunchExt: Sized {
    /// A launch in which the dimensions after the last that has several items do not count, and a
    /// work-group may be larger than its kernel declares wherever that is harmless.
    fn loose(grid: [u64; 3], group: [u64; 3]) -> Result<Self>;

    /// For C programs that answer host calls themselves: asks for the buffer at each dispatch.
    fn host_call_buffer(self, source: BufferSource) -> Self;
}

/// Unstable methods of [`Item`](crate::Item).
pub trait ItemExt {
    /// The [id](GroupExt::id) of its task's group.
    fn group_id(&self) -> u64;
}
