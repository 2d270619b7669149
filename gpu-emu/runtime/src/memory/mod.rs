//! The table of live allocations, against which every access of a kernel or a copy is checked.
//!
//! An address means the same to the host and to a GPU. Whoever uses an allocation holds its `Arc`,
//! so freeing it only takes it off the table and moves the generation on; the pages go when the
//! last user has noticed. The client's own pages cannot be kept, so unlocking waits instead.

mod advice;
mod allocation;
mod file;
mod host;
mod ipc;
mod junk;
mod locks;
mod managed;
mod pages;
mod protection;
mod retained;
mod transfer;
mod virtual_memory;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use hsa_sys::*;
use offlane_check::Checker;
use offlane_isa::{MIRROR, Span};
use offlane_report::Size;
use parking_lot::RwLock;

pub(crate) use advice::{Advice, Subject};
pub(crate) use allocation::{Allocation, AllocationSummary, Role};
pub(crate) use file::SharedFile;
pub(crate) use ipc::Export;
pub(crate) use managed::Request;
pub(crate) use pages::{Pages, reserve_for_ever};
pub(crate) use protection::{Denied, pages_of};
pub(crate) use transfer::{Extent, Pointer};
pub(crate) use virtual_memory::VirtualMemory;

use crate::status::{Result, ensure, refuse, require, tell_once};
use crate::topology::{Pool, PoolKind};

/// Allocations are aligned to this, and kernels may touch them up to a multiple of it.
pub(crate) const GRANULE: u64 = 4096;

/// User addresses are below this.
const ADDRESS_LIMIT: u64 = MIRROR;

/// Reports can name this many of the latest allocations to be freed.
const REMEMBERED: usize = 256;
const REMEMBERED_IF_CHECKED: usize = 1 << 16;

#[derive(Default)]
pub(crate) struct Memory {
    table: RwLock<Table>,
    space: pages::Space,
    generation: AtomicU64,
    pub(crate) advice: Advice,
    checker: Option<Arc<Checker>>,
    pub(crate) protection: protection::Protection,
    /// The bytes that were filled with junk, and then freed before any kernel or copy had used them.
    wasted_junk: AtomicU64,
    /// In a checked process, how often kernels have read the time.
    pub(crate) clock_reads: AtomicU64,
    /// In a checked process, each `Extent` holds a clone, so the count shows if a copy is running.
    copies: Arc<()>,
}

#[derive(Default)]
struct Table {
    owned: Ranges,
    locks: locks::Locks,
    retained: retained::Retained,
    /// The client's own memory that it has opened to the GPUs, and may have unmapped since.
    managed: Ranges,
    freed: VecDeque<AllocationSummary>,
}

/// Allocations that do not overlap, by their start.
type Ranges = BTreeMap<u64, Arc<Allocation>>;

fn holding(allocations: &Ranges, address: u64) -> Option<&Arc<Allocation>> {
    allocations.range(..=address).next_back().map(|(_, it)| it).filter(|it| address < it.end)
}

/// The nearest on either side of `address`.
fn around(allocations: &Ranges, address: u64) -> impl Iterator<Item = &Arc<Allocation>> {
    let (below, above) = (allocations.range(..=address), allocations.range(address..));
    below.rev().take(1).chain(above.take(1)).map(|(_, it)| it)
}

/// Those that have a byte in `range`, the last first.
fn overlapping(allocations: &Ranges, range: Range<u64>) -> impl Iterator<Item = &Arc<Allocation>> {
    allocations
        .range(..range.end)
        .rev()
        .map(|(_, it)| it)
        .take_while(move |it| range.start < it.end)
}

/// Takes `size` bytes of the memory of `pool`'s owner, and returns how many that is with padding.
fn charge(pool: &Pool, size: u64) -> Result<u64> {
    require(size > 0)?;
    ensure(pool.kind != PoolKind::Group, HSA_STATUS_ERROR_INVALID_ALLOCATION)?;
    let (owner, padded) = (&pool.owner, size.min(ADDRESS_LIMIT).next_multiple_of(GRANULE));
    let fits = |used: u64| Some(used + padded).filter(|&total| total <= owner.capacity);
    owner.used.fetch_update(Relaxed, Relaxed, fits).map_err(|used| {
        // Allocators probe for the limit, so this is no more than a hint.
        if !owner.is_cpu() {
            let [size, free, all] = [size, owner.capacity - used, owner.capacity].map(Size);
            let hint = "OFFLANE_GPU_MEMORY sets the size";
            tell_once(
                hint,
                format!("cannot allocate {size} on a GPU with {free} of {all} free; {hint}"),
            );
        }
        match size > owner.capacity {
            true => HSA_STATUS_ERROR_INVALID_ALLOCATION,
            false => HSA_STATUS_ERROR_OUT_OF_RESOURCES,
        }
    })?;
    Ok(padded)
}

fn refund(pool: &Pool, padded: u64) {
    pool.owner.used.fetch_sub(padded, Relaxed);
}

impl Table {
    fn live(&self, address: u64) -> Option<&Arc<Allocation>> {
        holding(&self.owned, address).or_else(|| self.locks.holding(address))
    }
}

impl Memory {
    /// One that keeps `checker` informed. It takes longer to use an address again, and to forget it.
    pub(crate) fn checked(checker: Arc<Checker>) -> Self {
        let space = pages::Space::with_quarantine();
        Self { space, checker: Some(checker), ..Self::default() }
    }

    /// Whether a copy has been accepted and has not ended. It is always false outside `check`.
    pub(crate) fn is_copying(&self) -> bool {
        Arc::strong_count(&self.copies) > 1
    }

    pub(crate) fn is_checked(&self) -> bool {
        self.checker.is_some()
    }

    /// From now on, the host may write `allocation` without a copy.
    pub(crate) fn open_to_host(&self, allocation: &Allocation) {
        allocation.open_to_host();
        self.protection.forget(allocation);
    }

    /// Changes whenever an allocation has left the table.
    pub(crate) fn generation(&self) -> u64 {
        self.generation.load(Acquire)
    }

    pub(crate) fn allocate(&self, pool: &Arc<Pool>, size: u64) -> Result<u64> {
        let padded = charge(pool, size)?;
        let pages = self.pages(size).inspect_err(|_| refund(pool, padded))?;
        Ok(self.publish_whole(pages, size, Role::Pool(pool.clone())))
    }

    /// Lets kernels use `words`, and returns their address. Zeros follow them, since clients copy more
    /// of a descriptor than the hardware reads.
    pub(crate) fn add_object(&self, name: &'static str, words: &[u32]) -> Result<u64> {
        let size = size_of_val(words).next_multiple_of(64) as u64;
        let mut pages = self.pages(size)?;
        let bytes = words.iter().flat_map(|word| word.to_le_bytes()).chain(std::iter::repeat(0));
        pages.bytes_mut()[..size as usize].iter_mut().zip(bytes).for_each(|(to, byte)| *to = byte);
        Ok(self.publish_whole(pages, size, Role::Object(name)))
    }

    pub(crate) fn remove_object(&self, address: u64) {
        self.withdraw(address, |role| matches!(role, Role::Object(_)));
    }

    /// Pages that no kernel can reach until they are published.
    pub(crate) fn pages(&self, size: u64) -> Result<Pages> {
        self.aligned_pages(size, GRANULE, 0)
    }

    /// They start at `hint`, unless that is zero or taken.
    fn aligned_pages(&self, size: u64, alignment: u64, hint: u64) -> Result<Pages> {
        let [bytes, alignment] = [size, alignment].map(|it| it.clamp(1, ADDRESS_LIMIT));
        let pages = self.space.take_aligned(bytes, alignment, hint).map_err(|error| {
            let reason = format_args!("cannot reserve {}: {error}; check `ulimit -v`", Size(size));
            refuse(HSA_STATUS_ERROR_OUT_OF_RESOURCES, reason)
        })?;
        self.forget_managed(pages.surroundings());
        Ok(pages)
    }

    /// Enters `range`, which must lie in `pages`, in the table.
    pub(crate) fn publish(&self, pages: &Arc<Pages>, range: Range<u64>, size: u64, role: Role) {
        let allocation = self.part_of(pages, range, size, role);
        self.table.write().owned.insert(allocation.start, allocation);
    }

    /// Returns their address.
    fn publish_whole(&self, pages: Pages, size: u64, role: Role) -> u64 {
        let range = pages.range();
        self.publish(&Arc::new(pages), range.clone(), size, role);
        range.start
    }

    fn part_of(
        &self,
        pages: &Arc<Pages>,
        range: Range<u64>,
        size: u64,
        role: Role,
    ) -> Arc<Allocation> {
        let all = pages.range();
        assert!(
            all.start <= range.start && range.end <= all.end,
            "a span must lie within its pages"
        );
        Allocation::new(range, size, role, Some(pages.clone())).checked_by(self.checker.as_ref())
    }

    /// Takes what starts at `start` off the table, if `may_go` agrees.
    pub(crate) fn withdraw(
        &self,
        start: u64,
        may_go: fn(&Role) -> bool,
    ) -> Option<Arc<Allocation>> {
        let mut table = self.table.write();
        table.owned.get(&start).filter(|it| may_go(&it.role))?;
        let allocation = table.owned.remove(&start)?;
        let gone = match !self.is_checked() && allocation.is_small_block() {
            true => table.retained.insert(allocation.clone()),
            false => vec![allocation.clone()],
        };
        gone.iter().for_each(|it| self.bury(&mut table, it));
        // Giving pages back takes a system call, which no lookup should wait for.
        drop(table);
        Some(allocation)
    }

    fn bury(&self, table: &mut Table, allocation: &Allocation) {
        self.wasted_junk.fetch_add(allocation.unused_junk.load(Relaxed), Relaxed);
        self.protection.forget(allocation);
        allocation.end_checks();
        self.remember(table, allocation.freed_summary());
    }

    /// Keeps what has gone for reports, and has the workers let go of it.
    fn remember(&self, table: &mut Table, summary: AllocationSummary) {
        table
            .freed
            .truncate(if self.is_checked() { REMEMBERED_IF_CHECKED } else { REMEMBERED } - 1);
        table.freed.push_front(summary);
        self.move_generation_on();
    }

    fn move_generation_on(&self) {
        self.generation.fetch_add(1, Release);
    }

    pub(crate) fn free(&self, address: u64) -> Result {
        let allocation = self.withdraw(address, |role| matches!(role, Role::Pool(_)));
        let allocation = allocation.ok_or_else(|| {
            let reason = format!("cannot free {address:#x}: {}", self.locate(address));
            refuse(HSA_STATUS_ERROR_INVALID_ALLOCATION, reason)
        })?;
        if let Role::Pool(pool) = &allocation.role {
            refund(pool, allocation.end - allocation.start);
        }
        let notes = std::mem::take(&mut *allocation.notes.lock());
        notes.on_free.into_iter().for_each(|(_, callback)| callback());
        Ok(())
    }

    /// Lets kernels reach exactly these bytes of the client's, whose neighbours are not theirs.
    ///
    /// They also appear at a second address, `start | MIRROR`. HIP 5.2 files locked memory under
    /// both, and aborts when it has to remove one twice.
    pub(crate) fn lock(
        &self,
        start: u64,
        size: u64,
        flags: u32,
        agents: Vec<hsa_agent_t>,
    ) -> Result {
        self.mapped_pages(start, size)?;
        let mut table = self.table.write();
        for start in [start, start | MIRROR] {
            // Compilers widen a small uniform load to a word.
            let end = (start + size).next_multiple_of(4);
            let mut lock = Allocation::new(start..end, size, Role::Locked(flags), None);
            lock.notes.get_mut().agents.clone_from(&agents);
            table.locks.insert(lock);
        }
        self.stop_checking_managed(&mut table, start..start + size);
        Ok(())
    }

    /// When this returns, no kernel is using the lock, so the client may unmap the memory.
    pub(crate) fn unlock(&self, start: u64) -> Result {
        let mut table = self.table.write();
        let locks = [start & !MIRROR, start | MIRROR].map(|start| table.locks.remove(start));
        require(locks[0].is_some())?;
        locks.iter().flatten().for_each(|lock| self.bury(&mut table, lock));
        drop(table);
        // Workers look at the generation after every slice, and hold no lock while they are idle.
        while locks.iter().flatten().any(|lock| Arc::strong_count(lock) > 1) {
            std::thread::sleep(Duration::from_micros(20));
        }
        Ok(())
    }

    /// What a kernel or a copy reaches at `address`. It may be a block that has just been freed.
    pub(crate) fn find(&self, address: u64) -> Option<Arc<Allocation>> {
        let table = self.table.read();
        let other = || table.retained.holding(address).or_else(|| holding(&table.managed, address));
        table.live(address).or_else(other).cloned()
    }

    /// The allocation that holds `address`, unless it has been freed.
    pub(crate) fn find_live(&self, address: u64) -> Option<Arc<Allocation>> {
        self.table.read().live(address).cloned()
    }

    /// The allocation whose [gap](Allocation::gap) holds `address`.
    pub(crate) fn find_by_gap(&self, address: u64) -> Option<Arc<Allocation>> {
        let table = self.table.read();
        let (_, below) = table.owned.range(..=address).next_back()?;
        below.gap()?.contains(&address).then(|| below.clone())
    }

    /// The client's own memory around `address`, as far as it is mapped now.
    pub(crate) fn host_span(&self, address: u64) -> Option<Span> {
        let (foreign, _no_chunk_moves) = self.space.foreign(address)?;
        let Span { start, end, writable } = host::mapped(address)?;
        Some(Span { start: start.max(foreign.start), end: end.min(foreign.end), writable })
    }

    /// Whether `address` is in the runtime's address space, but in no live allocation.
    pub(crate) fn is_unallocated(&self, address: u64) -> bool {
        self.space.foreign(address).is_none() && self.find_live(address).is_none()
    }

    /// The allocation that is nearest to `address`. A freed one counts only if it held it.
    pub(crate) fn nearest(&self, address: u64) -> Option<AllocationSummary> {
        if let Some(block) = self.checker.as_ref().and_then(|it| it.block_near(address)) {
            let (Range { start, end }, is_freed) = (block.range, block.is_freed);
            return Some(AllocationSummary {
                start,
                size: end - start,
                kind: "pool's block",
                is_freed,
            });
        }
        let table = self.table.read();
        let live = around(&table.owned, address).chain(table.locks.all()).map(|it| it.summary());
        let managed = around(&table.managed, address).map(|it| managed::summary(it));
        let others = table.freed.iter().copied().chain(managed);
        let others = others.filter(|it| !it.is_freed || it.distance(address) == 0);
        let retained = table.retained.holding(address).map(|it| it.freed_summary());
        live.chain(retained).chain(others).min_by_key(|it| it.distance(address))
    }

    /// Says in words where `address` lies.
    pub(crate) fn locate(&self, address: u64) -> String {
        crate::fault::locate(address, self.nearest(address))
    }

    pub(crate) fn clear(&self) {
        self.protection.lift_all();
        let _table = std::mem::take(&mut *self.table.write());
    }
}
