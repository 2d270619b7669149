//! Protects pages under `offlane check`, so that the host faults on memory that it must not access.
//!
//! Two kinds of memory are protected: *blocks* of a GPU's own memory, and the *watched* host pages
//! that outstanding work uses. Kernels and copies use the same addresses as the host. So they
//! *lift* the protection of an allocation before they use it, and pages are protected only while no
//! kernel or copy is running.

#![allow(unsafe_code)]

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;
use rangemap::RangeMap;
use rustix::mm::{self, MprotectFlags};

use super::pages::pointer;
use super::{ADDRESS_LIMIT, Allocation, GRANULE, Memory};

/// Each protected block splits a mapping in three, and Linux allows a process 65,530 mappings.
const MOST_BLOCKS: usize = 4096;

/// Memory that lies within this distance above the stack pointer is assumed to be the stack.
const STACK_REACH: u64 = 8 << 20;

/// What the host may not do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Denied {
    Writes,
    Accesses,
}

#[derive(Default)]
pub(crate) struct Protection {
    /// Whether anything has ever been protected.
    is_used: AtomicBool,
    /// How often protection has been lifted.
    liftings: AtomicU64,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    /// The end of each protected block of a GPU's memory, by its start.
    blocks: BTreeMap<u64, u64>,
    /// The starts of the blocks whose protection is currently lifted.
    lifted: BTreeSet<u64>,
    /// The host's pages that outstanding work uses.
    watched: RangeMap<u64, Denied>,
}

/// Sets the protection of a range of pages. This fails only once the process has as many mappings
/// as Linux allows, and then leaves the pages as they were.
fn apply(Range { start, end }: Range<u64>, denied: Option<Denied>) {
    let flags = match denied {
        None => MprotectFlags::READ | MprotectFlags::WRITE,
        Some(Denied::Writes) => MprotectFlags::READ,
        Some(Denied::Accesses) => MprotectFlags::empty(),
    };
    // SAFETY: the pages are the client's data, into which we hold no reference. They were writable,
    // and the handler of a fault on them lets the access go on.
    let _ = unsafe { mm::mprotect(pointer(start), (end - start) as usize, flags) };
}

/// The pages that hold `bytes`.
pub(crate) fn pages_of(bytes: &Range<u64>) -> Range<u64> {
    bytes.start - bytes.start % GRANULE..bytes.end.next_multiple_of(GRANULE)
}

impl Protection {
    pub(crate) fn is_used(&self) -> bool {
        self.is_used.load(SeqCst)
    }

    /// How often protection has been lifted. If this has changed, a fault on a page that is not
    /// protected may have happened just before a lifting.
    pub(crate) fn liftings(&self) -> u64 {
        self.liftings.load(SeqCst)
    }

    /// Unprotects `bytes`, and the whole of any block that they overlap.
    #[inline]
    pub(crate) fn lift(&self, bytes: Range<u64>) {
        if self.is_used() && !bytes.is_empty() {
            let table = &mut *self.table.lock();
            while let Some(block) = table.block_in(&bytes) {
                table.blocks.remove(&block.start);
                table.lifted.insert(block.start);
                self.open(block);
            }
            self.unwatch(table, pages_of(&bytes));
        }
    }

    pub(crate) fn lift_watched(&self) {
        self.unwatch(&mut self.table.lock(), 0..ADDRESS_LIMIT);
    }

    pub(crate) fn lift_all(&self) {
        self.lift(0..ADDRESS_LIMIT);
    }

    /// Lifts the protection of an allocation for good.
    pub(crate) fn forget(&self, allocation: &Allocation) {
        if self.is_used() {
            self.lift(allocation.start..allocation.end);
            self.table.lock().lifted.remove(&allocation.start);
        }
    }

    fn unwatch(&self, table: &mut Table, pages: Range<u64>) {
        for (range, _) in table.watched.overlapping(&pages) {
            self.open(range.start.max(pages.start)..range.end.min(pages.end));
        }
        table.watched.remove(pages);
    }

    fn open(&self, pages: Range<u64>) {
        self.liftings.fetch_add(1, SeqCst);
        apply(pages, None);
    }

    /// The start of a protected block that overlaps `bytes`.
    pub(crate) fn block_in(&self, bytes: &Range<u64>) -> Option<u64> {
        Some(self.table.lock().block_in(bytes)?.start)
    }

    /// Whether any of `bytes` is in a watched page.
    pub(crate) fn watches(&self, bytes: &Range<u64>) -> bool {
        self.table.lock().watched.overlaps(bytes)
    }

    /// Unprotects a watched page for one instruction, or with `is_open` false protects it again.
    pub(crate) fn step(&self, address: u64, is_open: bool) {
        let (table, page) = (self.table.lock(), pages_of(&(address..address + 1)));
        if let Some(&denied) = table.watched.get(&address) {
            apply(page, Some(denied).filter(|_| !is_open));
        }
    }

    /// Stops watching whatever is not `wanted`, and returns what is wanted and not yet watched.
    pub(crate) fn keep_watching(
        &self,
        wanted: &RangeMap<u64, Denied>,
    ) -> Vec<(Range<u64>, Denied)> {
        let table = &mut *self.table.lock();
        let lacks = |map: &RangeMap<_, _>, (range, denied): (&Range<u64>, &Denied)| {
            map.get_key_value(&range.start).is_none_or(|it| it.0.end < range.end || it.1 != denied)
        };
        let stale = table.watched.iter().filter(|&it| lacks(wanted, it)).map(|it| it.0.clone());
        Vec::from_iter(stale).into_iter().for_each(|range| self.unwatch(table, range));
        let missing = wanted.iter().filter(|&it| lacks(&table.watched, it));
        missing.map(|(range, &denied)| (range.clone(), denied)).collect()
    }

    pub(crate) fn has_lifted_blocks(&self) -> bool {
        self.is_used() && !self.table.lock().lifted.is_empty()
    }
}

impl Table {
    fn block_in(&self, bytes: &Range<u64>) -> Option<Range<u64>> {
        let (&start, &end) = self.blocks.range(..bytes.end).next_back()?;
        (bytes.start < end).then_some(start..end)
    }

    fn add_block(&mut self, block: Range<u64>) {
        if self.blocks.len() < MOST_BLOCKS {
            self.blocks.insert(block.start, block.end);
            apply(block, Some(Denied::Accesses));
        }
    }
}

impl Memory {
    /// Registers a block of a GPU's own memory that no kernel or copy has used yet. It is protected
    /// now with `protects_now`, and otherwise after a later wait.
    pub(crate) fn add_private(&self, block: &Allocation, protects_now: bool) {
        self.protection.is_used.store(true, SeqCst);
        let table = &mut *self.protection.table.lock();
        match protects_now {
            true => table.add_block(block.start..block.end),
            false => _ = table.lifted.insert(block.start),
        }
    }

    /// The pages that lie wholly within `bytes` of the client's own memory, or an empty range if
    /// they may not be protected. This thread's stack may not be protected, because a fault there
    /// could not be handled.
    pub(crate) fn pages_within(&self, bytes: &Range<u64>) -> Range<u64> {
        let pages = bytes.start.next_multiple_of(GRANULE)..bytes.end - bytes.end % GRANULE;
        let span = (!pages.is_empty()).then(|| self.host_span(pages.start)).flatten();
        let stack = (&raw const span).addr() as u64;
        let is_stack = (stack..stack.saturating_add(STACK_REACH)).contains(&pages.start);
        if span.is_some_and(|it| it.writable && pages.end <= it.end) && !is_stack {
            pages
        } else {
            0..0
        }
    }

    /// Starts watching `pages`. With `with_blocks`, also protects the blocks whose protection has
    /// been lifted. If the GPUs are not idle, it does neither and returns false.
    pub(crate) fn protect(
        &self,
        pages: &[(Range<u64>, Denied)],
        with_blocks: bool,
        is_idle: impl FnOnce() -> bool,
    ) -> bool {
        let protection = &self.protection;
        protection.is_used.store(true, SeqCst);
        let starts =
            if with_blocks { protection.table.lock().lifted.clone() } else { BTreeSet::new() };
        let blocks = starts.into_iter().filter_map(|start| self.find_live(start));
        let blocks = Vec::from_iter(blocks.filter(|it| it.is_private.load(Relaxed)));
        // After the generation has changed, new work must look up its memory again, and so blocks
        // on the table's lock.
        let table = &mut *protection.table.lock();
        self.move_generation_on();
        if !is_idle() {
            return false;
        }
        for block in blocks {
            if table.lifted.remove(&block.start) {
                table.add_block(block.start..block.end);
            }
        }
        for (range, denied) in pages {
            table.watched.insert(range.clone(), *denied);
            apply(range.clone(), Some(*denied));
        }
        true
    }
}
