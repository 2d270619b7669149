//! Bytes of the program's own, which an operation may use after the function that queued it returns.

use std::ptr::NonNull;

pub(crate) struct Memory(NonNull<[u8]>);

// SAFETY: the program leaves the bytes to the operation, on whichever thread that runs.
unsafe impl Send for Memory {}

impl Memory {
    /// No bytes at all if `start` is null.
    ///
    /// # Safety
    /// Otherwise there are `length` bytes there for as long as this lives, and nothing else writes
    /// them while they are borrowed. They are writable, and not read either, if borrowed mutably.
    #[inline]
    pub(crate) unsafe fn new(start: *mut u8, length: usize) -> Self {
        let (start, length) =
            NonNull::new(start).map_or((NonNull::dangling(), 0), |start| (start, length));
        Self(NonNull::slice_from_raw_parts(start, length))
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl AsRef<[u8]> for Memory {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the promise made to `new`.
        unsafe { self.0.as_ref() }
    }
}

impl AsMut<[u8]> for Memory {
    #[inline]
    fn as_mut(&mut self) -> &mut [u8] {
        // SAFETY: the promise made to `new`.
        unsafe { self.0.as_mut() }
    }
}
