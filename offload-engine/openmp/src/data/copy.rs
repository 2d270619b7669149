//! Every copy to or from a device. The checker sees each, and so can the host's fault handler.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ops::Range;
use std::ptr::with_exposed_provenance_mut;
use std::sync::atomic::{Ordering::SeqCst, compiler_fence};

use coi::DeviceAddress;
use smallvec::SmallVec;

use super::Environment;
use crate::block::{Block, Purpose};
use crate::error::Result;
use crate::item::Item;
use crate::source::{Name, Site};
use crate::target::Target;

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
}

impl Environment {
    /// Copies as much of `item` as the mapping at `start` has, around its attached pointers.
    #[inline]
    pub(super) fn copy_item(
        &mut self,
        target: &Target,
        site: Site,
        item: &Item,
        direction: Direction,
        start: usize,
    ) -> Result {
        let Some(mapping) = self.table.get_mut(start) else { return Ok(()) };
        let block = mapping.block;
        let (mut from, end) = (item.begin.max(start), item.range().end.min(start + block.size));
        if from >= end {
            return Ok(());
        }
        if !mapping.attached.is_empty() {
            let reach = from.saturating_sub(size_of::<usize>() - 1)..end;
            for pointer in mapping.attached.range(reach).copied().collect::<SmallVec<[_; 8]>>() {
                self.copy_run(target, site, item.name, direction, &block, from..pointer)?;
                from = pointer + size_of::<usize>();
            }
        }
        self.copy_run(target, site, item.name, direction, &block, from..end)
    }

    /// Copies the bytes at `host`, which `block` holds.
    #[inline]
    pub(super) fn copy_run(
        &mut self,
        target: &Target,
        site: Site,
        name: Name,
        direction: Direction,
        block: &Block,
        host: Range<usize>,
    ) -> Result {
        let (address, length) = (block.translate(host.start), host.len());
        // A variable that has no view is a constant, and so is the same on both sides.
        if length == 0
            || (block.purpose == Purpose::Variable && target.view(address, length).is_none())
        {
            return Ok(());
        }
        let transfer = Transfer { direction, address, host: Some(host.start), length, name, site };
        // SAFETY: the program's clause says that these bytes are its own.
        unsafe { self.copy(target, &transfer, with_exposed_provenance_mut(host.start)) }
    }

    pub(super) fn write_pointer(
        &mut self,
        target: &Target,
        site: Site,
        item: &Item,
        slot: DeviceAddress,
        value: DeviceAddress,
    ) -> Result {
        let mut bytes = value.get().to_ne_bytes();
        let transfer = Transfer::unnamed(Direction::ToDevice, slot, None, bytes.len());
        // SAFETY: the array has that length.
        unsafe {
            self.copy(target, &Transfer { name: item.name, site, ..transfer }, bytes.as_mut_ptr())
        }?;
        if let Some(checker) = &mut self.checker {
            checker.attached(slot, value);
        }
        Ok(())
    }

    /// Makes `transfer`, with the host's end at `bytes`.
    ///
    /// # Safety
    /// They have its length, and may be written if it is from the device.
    #[inline]
    pub(crate) unsafe fn copy(
        &mut self,
        target: &Target,
        transfer: &Transfer,
        bytes: *mut u8,
    ) -> Result {
        IN_PROGRESS.set(Some(*transfer));
        compiler_fence(SeqCst);
        // SAFETY: passed on to the caller.
        let result = unsafe { self.copy_checked(target, transfer, bytes) };
        compiler_fence(SeqCst);
        IN_PROGRESS.set(None);
        result
    }

    #[inline]
    unsafe fn copy_checked(
        &mut self,
        target: &Target,
        transfer: &Transfer,
        bytes: *mut u8,
    ) -> Result {
        use std::slice::{from_raw_parts, from_raw_parts_mut};
        let &Transfer { direction, address, length, .. } = transfer;
        if let Some(checker) = &mut self.checker {
            checker.before_copy(target, transfer)?;
        }
        match direction {
            // SAFETY: the caller vouches for the bytes.
            Direction::ToDevice => {
                target.write(address, unsafe { from_raw_parts(bytes, length) })?
            }
            // SAFETY: as above.
            Direction::FromDevice => {
                target.read(address, unsafe { from_raw_parts_mut(bytes, length) })?
            }
        }
        self.checker.as_mut().map_or(Ok(()), |checker| checker.after_copy(target, transfer))
    }
}
