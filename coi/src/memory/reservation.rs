//! Addresses that are kept inaccessible, so that nothing else is ever mapped there.

#![allow(unsafe_code)]

use std::io;
use std::ops::Range;
use std::ptr::without_provenance_mut;

use offlane_channel::PAGE;
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

/// It costs no memory, but counts towards `ulimit -v`.
#[derive(Debug)]
pub(crate) struct Reservation(Range<usize>);

impl Reservation {
    /// Reserves `range`, or fails with `AlreadyExists` if any of it is in use.
    pub(crate) fn at(range: &Range<usize>) -> io::Result<Self> {
        // Kernels before 4.17 take the address as a hint.
        let reservation = Self::map(range.start, range.len(), MapFlags::FIXED_NOREPLACE)?;
        if reservation.0 == *range {
            Ok(reservation)
        } else {
            Err(io::ErrorKind::AlreadyExists.into())
        }
    }

    pub(crate) fn anywhere(size: usize) -> io::Result<Self> {
        Self::map(0, size, MapFlags::empty())
    }

    fn map(address: usize, size: usize, flags: MapFlags) -> io::Result<Self> {
        let flags = flags | MapFlags::PRIVATE | MapFlags::NORESERVE;
        // SAFETY: without `MAP_FIXED` the mapping replaces nothing.
        let start = unsafe {
            mmap_anonymous(without_provenance_mut(address), size, ProtFlags::empty(), flags)
        }?;
        Ok(Self(start.addr()..start.addr() + size))
    }

    pub(crate) fn range(&self) -> Range<usize> {
        self.0.clone()
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // SAFETY: this is the whole of our own mapping, which nothing can have used.
        let _ = unsafe { munmap(without_provenance_mut(self.0.start), self.0.len()) };
    }
}

/// The end of the main thread's stack, give or take a page.
pub(crate) fn stack_top() -> usize {
    // SAFETY: reads a constant of the process: the address of the first string put on that stack.
    (unsafe { libc::getauxval(libc::AT_EXECFN) } as usize).next_multiple_of(PAGE)
}
