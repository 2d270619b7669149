//! The two `cilk_for` offloads: what the host sends, and running it on either side.

use std::ffi::c_void;

use myo_shim::raw;

use crate::sanitizer;

/// The type that a loop counts in.
pub trait Index: Copy + Into<u64> + TryFrom<u64> + Default {
    /// The remote function that runs such a loop.
    const FUNCTION: &[u8];
}

impl Index for u32 {
    const FUNCTION: &[u8] = b"__intel_cilk_for_32_offload";
}

impl Index for u64 {
    const FUNCTION: &[u8] = b"__intel_cilk_for_64_offload";
}

/// Runs the iterations from its second argument up to its third.
pub type Body<I> = extern "C" fn(*mut c_void, I, I);

/// The remote function's argument. The closure follows it directly.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Loop<I> {
    /// A thunk, unless the loop stays in the host.
    pub body: Body<I>,
    /// How many there are.
    pub iterations: I,
    /// The most in one call of the body, or zero to choose.
    pub grain: I,
}

impl<I: Index> Loop<I> {
    /// Runs it on rayon's threads.
    pub fn run(self, closure: *mut c_void) {
        let (body, closure, [start, end]) = (self.body, closure.expose_provenance(), &[0_u64; 2]);
        let narrow = |wide| I::try_from(wide).unwrap_or_default();
        sanitizer::release(start);
        raw::split(0..self.iterations.into(), self.grain.into(), &|piece| {
            sanitizer::acquire(start);
            body(
                std::ptr::with_exposed_provenance_mut(closure),
                narrow(piece.start),
                narrow(piece.end),
            );
            sanitizer::release(end);
        });
        sanitizer::acquire(end);
    }
}
