//! Every copy to or from a device. The checker sees each, and so can the host's fault handler.

#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr::with_exposed_provenance_mut;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use coi::DeviceAddress;
use smallvec::SmallVec;

use super::Environment;
use crate::block::{Block, Purpose};
use crate::error::Result;
use crate::info;
use crate::item::{Item, MapType};
use crate::source::{Name, Site};
use crate::target::Target;
use crate::transfer::{Direction, Transfer};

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
        let bytes = with_exposed_provenance_mut(host.start);
        // clang maps a constant `tofrom` if no clause names it, though the host's cannot be written.
        let may_be_constant = block.kind.contains(MapType::IMPLICIT);
        // SAFETY: the program's clause says that these bytes are its own.
        self.observe(target, &transfer, || unsafe {
            if direction == Direction::FromDevice
                && may_be_constant
                && is_same(target, &transfer, bytes)
            {
                offlane_trace::transfer(offlane_trace::Transfer::FromDevice, length, || Ok(()))
            } else {
                make(target, &transfer, bytes)
            }
        })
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
        if let Some(observer) = &mut self.observer {
            observer.attached(slot, value);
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
        // SAFETY: passed on to the caller.
        self.observe(target, transfer, || unsafe { make(target, transfer, bytes) })
    }

    /// Runs `copy` where the checker and the fault handler can see that it is `transfer`.
    #[inline]
    fn observe(
        &mut self,
        target: &Target,
        transfer: &Transfer,
        copy: impl FnOnce() -> Result,
    ) -> Result {
        info::copy(target.number, transfer);
        transfer.during(|| match &mut self.observer {
            None => copy(),
            Some(observer) => (observer.before_copy(target, transfer))
                .and_then(|()| copy())
                .and_then(|()| observer.after_copy(target, transfer)),
        })
    }
}

/// # Safety
/// As for [`Environment::copy`].
#[inline]
unsafe fn make(target: &Target, transfer: &Transfer, bytes: *mut u8) -> Result {
    let &Transfer { direction, address, length, .. } = transfer;
    // SAFETY: passed on to the caller.
    unsafe {
        match direction {
            Direction::ToDevice => target.write(address, from_raw_parts(bytes, length)),
            Direction::FromDevice => target.read(address, from_raw_parts_mut(bytes, length)),
        }
    }
}

/// Whether the two ends of `transfer` are equal already.
///
/// # Safety
/// `bytes` has its length.
unsafe fn is_same(target: &Target, transfer: &Transfer, bytes: *const u8) -> bool {
    let &Transfer { address, length, .. } = transfer;
    // SAFETY: the view has the length, and the caller vouches for the other end.
    target
        .view(address, length)
        .is_some_and(|view| unsafe { libc::memcmp(view.cast(), bytes.cast(), length) } == 0)
}
