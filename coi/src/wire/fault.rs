//! The layout of the fault file, in which a dying device records its fault for the host to read
//! afterwards.
//!
//! Each part has a fixed offset, and is written as soon as it is known. The part that is likeliest
//! to fail is written last. Whatever was not written reads as zeros.

use bytemuck::{Pod, Zeroable};

/// Return addresses, innermost first and ending at a zero. A faulting address has one added to it.
pub(crate) const STACK_AT: u64 = size_of::<Fault>() as u64;
pub(crate) const STACK_FRAMES: usize = 256;

/// A copy of `/proc/self/maps`, to the end of the file.
pub(crate) const MAPS_AT: u64 = STACK_AT + 8 * STACK_FRAMES as u64;

/// At the start of the file.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Fault {
    /// One of the constants below, or zero.
    pub(crate) kind: u32,
    /// The signal or the exit code; for corruption, whether a running call did it.
    pub(crate) status: i32,
    pub(crate) address: u64,
    pub(crate) stack_pointer: u64,
    /// The pipeline that the thread served, [`MAIN_THREAD`](Self::MAIN_THREAD), or zero.
    pub(crate) pipeline: u64,
}

impl Fault {
    pub(crate) const MAIN_THREAD: u64 = u64::MAX;

    /// An access to `address` faulted.
    pub(crate) const ACCESS: u32 = 1;
    /// Any other signal that the process brought on itself.
    pub(crate) const RAISED: u32 = 2;
    /// A signal from another process.
    pub(crate) const SENT: u32 = 3;
    pub(crate) const EXIT: u32 = 4;
    pub(crate) const CORRUPTION: u32 = 5;
}
