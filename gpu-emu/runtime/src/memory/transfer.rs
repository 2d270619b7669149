//! Copying and filling. What lies in our address space is checked; the rest is the client's word.

#![allow(unsafe_code)]

use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use std::sync::Arc;

use hsa_sys::*;
use offlane_isa::MIRROR;
use offlane_report::Size;

use super::{ADDRESS_LIMIT, Allocation, GRANULE, Memory, Role};
use crate::status::{Result, refuse, require};

/// An address that the client has given us to copy from or to.
#[derive(Clone, Copy)]
pub(crate) struct Pointer(u64);

/// Bytes that stay mapped for as long as this lives.
pub(crate) struct Extent {
    start: u64,
    size: u64,
    /// `None` for the client's own memory.
    allocation: Option<Arc<Allocation>>,
    _under_way: Option<Arc<()>>,
}

impl Pointer {
    /// # Safety
    /// Unless the address is in the runtime's memory, the bytes that the client's call names at it
    /// must stay valid until the work of that call has been done.
    pub(crate) unsafe fn new(pointer: *const c_void) -> Self {
        Self(pointer.expose_provenance() as u64 & !MIRROR)
    }

    pub(crate) fn address(self) -> u64 {
        self.0
    }
}

impl Memory {
    /// The `size` bytes that start `offset` bytes after `pointer`.
    pub(crate) fn extent(&self, pointer: Pointer, offset: u64, size: u64) -> Result<Extent> {
        let start = pointer.0.saturating_add(offset);
        let end = start.saturating_add(size);
        require(pointer.0 >= GRANULE && end < ADDRESS_LIMIT)?;
        let allocation = self.find(pointer.0).filter(|it| it.is_ours());
        let limit = match &allocation {
            Some(allocation) => allocation.end,
            None => self.space.foreign(pointer.0).map_or(0, |(foreign, _)| foreign.end),
        };
        // A large allocation leaves our address space when it is freed.
        let is_stale = || {
            let was_ours = |it: &super::AllocationSummary| it.distance(start) == 0;
            self.table
                .read()
                .freed
                .iter()
                .take(super::REMEMBERED)
                .filter(|it| it.size >= super::pages::LARGE)
                .any(was_ours)
                && self.host_span(start).is_none_or(|span| span.end < end)
        };
        if end > limit || (allocation.is_none() && is_stale()) {
            let (size, place) = (Size(size), self.locate(start));
            let reason = format!("cannot copy {size} at {start:#x}: {place}");
            return Err(refuse(HSA_STATUS_ERROR_INVALID_ARGUMENT, reason));
        }
        // Count the copy as running before lifting the protection, or that could be restored.
        let _under_way = self.is_checked().then(|| self.copies.clone());
        self.protection.lift(start..end);
        allocation.iter().for_each(|it| it.note_use());
        Ok(Extent { start, size, allocation, _under_way })
    }
}

impl Extent {
    pub(crate) fn start(&self) -> u64 {
        self.start
    }

    /// Whether [`Self::copy_from`] would change nothing.
    pub(crate) fn equals(&self, source: &Self, [to, from]: [u64; 2], length: u64) -> bool {
        assert!(to + length <= self.size && from + length <= source.size);
        let [to, from] =
            [self.start + to, source.start + from].map(|it| with_exposed_provenance(it as usize));
        // SAFETY: both ranges are within their extents, which are kept or vouched for.
        unsafe { libc::memcmp(to, from, length as usize) == 0 }
    }

    /// Whether it is in an accelerator's memory.
    pub(crate) fn is_on_device(&self) -> bool {
        self.allocation.as_ref().is_some_and(|allocation| match &allocation.role {
            Role::Pool(pool) | Role::Attached(pool) => !pool.owner.is_cpu(),
            role => matches!(role, Role::Segment(_) | Role::Mapped { .. }),
        })
    }

    /// Copies `length` bytes from `source`, at the offsets `[to, from]`.
    pub(crate) fn copy_from(&self, source: &Self, [to, from]: [u64; 2], length: u64) {
        assert!(to + length <= self.size && from + length <= source.size);
        let _in_place = self.begin_write(to, Some(source.start + from), length);
        let to = with_exposed_provenance_mut::<u8>((self.start + to) as usize);
        let from = with_exposed_provenance((source.start + from) as usize);
        // SAFETY: both ranges are within their extents, which are kept or vouched for.
        unsafe { to.copy_from(from, length as usize) };
    }

    /// Before the write, since a running kernel may read it at once. Hold the result until its end.
    fn begin_write(&self, offset: u64, source: Option<u64>, length: u64) -> Option<impl Sized> {
        let allocation = self.allocation.as_ref()?;
        if let Some(checker) = &allocation.checker {
            checker.copied(self.start + offset, source, length);
        }
        allocation.pages.as_ref().map(|pages| pages.keep_in_place())
    }

    pub(crate) fn write(&self, offset: u64, bytes: &[u8]) {
        assert!(offset + bytes.len() as u64 <= self.size);
        let _in_place = self.begin_write(offset, None, bytes.len() as u64);
        let to = with_exposed_provenance_mut::<u8>((self.start + offset) as usize);
        // SAFETY: the range is within the extent, which is kept or vouched for.
        unsafe { to.copy_from(bytes.as_ptr(), bytes.len()) };
    }

    pub(crate) fn fill(&self, value: u32) {
        let _in_place = self.begin_write(0, None, self.size);
        let words = with_exposed_provenance_mut::<u32>(self.start as usize);
        for index in 0..self.size as usize / 4 {
            // SAFETY: the word is within the extent, which is kept or vouched for.
            unsafe { words.add(index).write_unaligned(value) };
        }
    }
}
