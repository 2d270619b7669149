//! One copy between the host and a device, and which copy this thread is making.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{Ordering::SeqCst, compiler_fence};

use coi::DeviceAddress;

use crate::source::{Name, Site};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    ToDevice,
    FromDevice,
}

/// One contiguous copy.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Transfer {
    pub(crate) direction: Direction,
    pub(crate) address: DeviceAddress,
    /// `None` if the other end is not the program's memory: a fill, a pointer, or another device.
    pub(crate) host: Option<usize>,
    pub(crate) length: usize,
    pub(crate) name: Name,
    pub(crate) site: Site,
}

thread_local! {
    static IN_PROGRESS: Cell<Option<Transfer>> = const { Cell::new(None) };
}

/// The copy that this thread is making. A fault in it means that the program named a bad range.
pub(crate) fn copy_in_progress() -> Option<Transfer> {
    IN_PROGRESS.get()
}

impl Transfer {
    /// For one of the `omp_target_*` routines.
    pub(crate) fn unnamed(
        direction: Direction,
        address: DeviceAddress,
        host: Option<usize>,
        length: usize,
    ) -> Self {
        Self { direction, address, host, length, name: Name::default(), site: Site::default() }
    }

    /// The bytes at its end on the device.
    pub(crate) fn bytes(&self) -> Range<u64> {
        self.address.get()..self.address.get().saturating_add(self.length as u64)
    }

    /// Runs `copy`, during which [`copy_in_progress`] returns this transfer.
    #[inline]
    pub(crate) fn during<T>(&self, copy: impl FnOnce() -> T) -> T {
        IN_PROGRESS.with(|in_progress| {
            in_progress.set(Some(*self));
            compiler_fence(SeqCst);
            let result = copy();
            compiler_fence(SeqCst);
            in_progress.set(None);
            result
        })
    }
}
