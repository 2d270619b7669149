//! Managed memory, which the host and the GPUs reach at one address.
//!
//! HIP 7 asks us for its pages. Earlier versions map their own, open them to the GPUs, and later
//! unmap them without a word. So a range of the client's may be stale: kernels reach it only where it
//! is still mapped, and the checker follows it only while nothing hints that its addresses have a new use.
//! No range is ever cut from memory that is in use, so a doubt can hide a finding but not cause a fault.

use std::ops::Range;
use std::sync::Arc;

use hsa_sys::*;

use super::{
    ADDRESS_LIMIT, Allocation, AllocationSummary, Memory, Role, Table, holding, host, overlapping,
    pages_of,
};
use crate::status::{Result, refuse, require};

/// What a client's call to open memory to the GPUs looks like.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Request {
    /// Advice on memory that it has had for a while.
    Advice,
    /// The last step of an allocation, or else advice that cannot be told from one.
    Allocation {
        /// Whether the rest of its last page is out of bounds.
        is_exact: bool,
    },
}

/// How a report names a range of the client's.
pub(super) fn summary(range: &Allocation) -> AllocationSummary {
    AllocationSummary { is_freed: !host::is_mapped(range.start..range.end), ..range.summary() }
}

/// An allocation's first page is touched when it is opened, and a new mapping's is not.
fn is_in_use(range: &Allocation) -> bool {
    host::is_resident(range.start) && host::is_mapped(range.start..range.end)
}

impl Memory {
    pub(crate) fn allocate_managed(&self, size: u64, alignment: u64, hint: u64) -> Result<u64> {
        let pages = self.aligned_pages(size, alignment, hint)?;
        self.advice.clear(pages.range());
        Ok(self.publish_whole(pages, size, Role::Managed))
    }

    pub(crate) fn free_managed(&self, start: u64) -> Result {
        let allocation = self.withdraw(start, |role| matches!(role, Role::Managed));
        let allocation = allocation.ok_or(HSA_STATUS_ERROR_INVALID_ALLOCATION)?;
        self.advice.clear(allocation.start..allocation.end);
        Ok(())
    }

    /// The pages that hold these bytes, which must all be mapped.
    pub(super) fn mapped_pages(&self, start: u64, size: u64) -> Result<Range<u64>> {
        require(start != 0 && size > 0 && start.saturating_add(size) < ADDRESS_LIMIT)?;
        let pages = pages_of(&(start..start + size));
        if !host::is_mapped(pages.clone()) {
            let reason =
                format!("{size} bytes at {start:#x} are not all mapped, so no GPU can use them");
            return Err(refuse(HSA_STATUS_ERROR_INVALID_ARGUMENT, reason));
        }
        Ok(pages)
    }

    /// The same, for bytes that are to be managed. A GPU's own memory cannot be.
    pub(crate) fn pages_to_manage(&self, start: u64, size: u64) -> Result<Range<u64>> {
        let is_a_gpus =
            |it: Arc<Allocation>| matches!(&it.role, Role::Pool(pool) if !pool.owner.is_cpu());
        require(!self.find_live(start).is_some_and(is_a_gpus))?;
        self.mapped_pages(start, size)
    }

    /// Lets kernels reach the pages of `bytes`, for as long as the client has them mapped.
    pub(crate) fn open_to_gpus(&self, bytes: Range<u64>, request: Request) {
        if self.space.foreign(bytes.start).is_none() {
            return;
        }
        let (mut table, pages) = (self.table.write(), pages_of(&bytes));
        let old = holding(&table.managed, pages.start);
        if let Request::Allocation { is_exact } = request
            && bytes.start == pages.start
            && !host::is_resident(pages.start)
            && !old.is_some_and(|it| is_in_use(it))
        {
            self.cut_managed(&mut table, pages.clone());
            self.advice.clear(pages.clone());
            host::touch(pages.start);
            let size = if is_exact { bytes.end } else { pages.end } - pages.start;
            let allocation = Allocation::new(pages, size, Role::Managed, None);
            table.managed.insert(allocation.start, allocation.checked_by(self.checker.as_ref()));
        } else if old.is_none_or(|it| bytes.end > it.start + it.size) {
            // An access may cross from one range of advice to the next.
            let near = overlapping(&table.managed, pages.start - 1..pages.end + 1);
            let joined = near
                .filter(|it| !it.is_checked() || (it.start < pages.end && pages.start < it.end));
            let all =
                joined.fold(pages.clone(), |all, it| all.start.min(it.start)..all.end.max(it.end));
            self.cut_managed(&mut table, all.clone());
            insert_unchecked(&mut table, all);
        }
    }

    /// The runtime has been given `addresses`, so the client has unmapped whatever was there.
    pub(super) fn forget_managed(&self, addresses: Range<u64>) {
        if overlapping(&self.table.read().managed, addresses.clone()).next().is_some() {
            self.cut_managed(&mut self.table.write(), addresses);
        }
    }

    /// The client has locked `bytes`, which suggests that they are not managed memory any more.
    pub(super) fn stop_checking_managed(&self, table: &mut Table, bytes: Range<u64>) {
        let checked = overlapping(&table.managed, bytes).filter(|it| it.is_checked());
        for range in Vec::from_iter(checked.map(|it| it.start..it.end)) {
            self.cut_managed(table, range.clone());
            insert_unchecked(table, range);
        }
    }

    /// The client has freed the managed memory at `start`, and so may have unmapped it.
    pub(crate) fn stop_checking_freed(&self, start: u64) {
        if let Some(checker) = &self.checker {
            checker.renew(start, None);
            checker.follow(start, false);
        }
    }

    /// Takes `pages` out of the client's ranges, and keeps the rest of each where it is mapped.
    fn cut_managed(&self, table: &mut Table, pages: Range<u64>) {
        for old in Vec::from_iter(overlapping(&table.managed, pages.clone()).cloned()) {
            table.managed.remove(&old.start);
            self.protection.forget(&old);
            old.end_checks();
            self.move_generation_on();
            for rest in [old.start..pages.start, pages.end..old.end] {
                if !rest.is_empty() && host::is_mapped(rest.clone()) {
                    insert_unchecked(table, rest);
                }
            }
        }
    }
}

fn insert_unchecked(table: &mut Table, pages: Range<u64>) {
    let range = Allocation::new(pages.clone(), pages.end - pages.start, Role::Managed, None);
    table.managed.insert(pages.start, Arc::new(range));
}
