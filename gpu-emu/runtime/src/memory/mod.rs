//! The table of live allocations, against which every access of a kernel or a copy is checked.
//!
//! An address means the same to the host and to a GPU. Whoever uses an allocation holds its `Arc`,
//! so freeing it only takes it off the table and moves the generation on; the pages go when the
//! last user has noticed. The client's own pages cannot be kept, so unlocking waits instead.

mod host;
mod pages;
mod retained;
mod transfer;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use hsa_sys::*;
use offlane_check::{Checker, Contents};
use offlane_isa::{MIRROR, Span};
use offlane_report::Size;
use parking_lot::{Mutex, RwLock};

pub(crate) use pages::{Pages, reserve_for_ever};
pub(crate) use transfer::{Extent, Pointer};

use crate::loader::Segment;
use crate::status::{Result, ensure, refuse, require, tell_once};
use crate::topology::{Pool, PoolKind};

/// Allocations are aligned to this, and kernels may touch them up to a multiple of it.
pub(crate) const GRANULE: u64 = 4096;

/// User addresses are below this.
const ADDRESS_LIMIT: u64 = MIRROR;

/// Reports can name this many of the latest allocations to be freed.
const REMEMBERED: usize = 256;
const REMEMBERED_IF_CHECKED: usize = 1 << 16;

/// An allocation further away than this has nothing to do with an address.
const NEAR: u64 = 1 << 30;

#[derive(Default)]
pub(crate) struct Memory {
    table: RwLock<Table>,
    space: pages::Space,
    generation: AtomicU64,
    checker: Option<Arc<Checker>>,
}

#[derive(Default)]
struct Table {
    owned: BTreeMap<u64, Arc<Allocation>>,
    locks: host::Locks,
    retained: retained::Retained,
    freed: VecDeque<Landmark>,
}

/// The one of `allocations`, which do not overlap, that holds `address`.
fn holding(allocations: &BTreeMap<u64, Arc<Allocation>>, address: u64) -> Option<&Arc<Allocation>> {
    allocations.range(..=address).next_back().map(|(_, it)| it).filter(|it| address < it.end)
}

impl Table {
    fn live(&self, address: u64) -> Option<&Arc<Allocation>> {
        holding(&self.owned, address).or_else(|| self.locks.holding(address))
    }
}

pub(crate) struct Allocation {
    pub(crate) start: u64,
    /// The bytes that were asked for.
    pub(crate) size: u64,
    /// Where access ends, which is after the padding.
    pub(crate) end: u64,
    pub(crate) role: Role,
    pub(crate) notes: Mutex<Notes>,
    /// `None` for the client's own memory.
    pages: Option<Arc<Pages>>,
    /// The one that follows its contents, if any.
    checker: Option<Arc<Checker>>,
}

pub(crate) enum Role {
    Pool(Arc<Pool>),
    /// The packets of a queue.
    Ring,
    Segment(Arc<Segment>),
    /// The client's, with the flags of the pool that it counts as.
    Locked(u32),
}

/// What the client has attached to an allocation.
#[derive(Default)]
pub(crate) struct Notes {
    pub(crate) user_data: usize,
    /// Those that were given access, besides the owner.
    pub(crate) agents: Vec<hsa_agent_t>,
    /// Each with the address of the client's function, by which it is removed.
    pub(crate) on_free: Vec<(usize, Box<dyn FnOnce() + Send>)>,
}

/// An allocation as a report names it.
#[derive(Clone, Copy)]
pub(crate) struct Landmark {
    pub(crate) start: u64,
    pub(crate) size: u64,
    pub(crate) kind: &'static str,
    pub(crate) is_freed: bool,
}

impl Memory {
    /// One that keeps `checker` informed. It takes longer to use an address again, and to forget it.
    pub(crate) fn checked(checker: Arc<Checker>) -> Self {
        Self { space: pages::Space::with_quarantine(), checker: Some(checker), ..Self::default() }
    }

    pub(crate) fn is_checked(&self) -> bool {
        self.checker.is_some()
    }

    /// Changes whenever an allocation has left the table.
    pub(crate) fn generation(&self) -> u64 {
        self.generation.load(Acquire)
    }

    pub(crate) fn allocate(&self, pool: &Arc<Pool>, size: u64) -> Result<u64> {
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
        let pages = self.pages(size).inspect_err(|_| _ = owner.used.fetch_sub(padded, Relaxed))?;
        let range = pages.range();
        self.publish(&Arc::new(pages), range.clone(), size, Role::Pool(pool.clone()));
        Ok(range.start)
    }

    /// Pages that no kernel can reach until they are published.
    pub(crate) fn pages(&self, size: u64) -> Result<Pages> {
        self.space.take(size.clamp(1, ADDRESS_LIMIT)).map_err(|error| {
            let reason = format_args!("cannot reserve {}: {error}; check `ulimit -v`", Size(size));
            refuse(HSA_STATUS_ERROR_OUT_OF_RESOURCES, reason)
        })
    }

    /// Enters `range`, which must lie in `pages`, in the table.
    pub(crate) fn publish(&self, pages: &Arc<Pages>, range: Range<u64>, size: u64, role: Role) {
        let (Range { start, end }, all) = (range, pages.range());
        assert!(all.start <= start && end <= all.end, "a span must lie within its pages");
        let (notes, pages) = (Mutex::default(), Some(pages.clone()));
        let checker = self.checker.clone().zip(role.contents()).map(|(checker, contents)| {
            checker.allocated(start, size, contents);
            checker
        });
        let allocation = Arc::new(Allocation { start, size, end, role, notes, pages, checker });
        self.table.write().owned.insert(start, allocation);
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
        let gone = match !self.is_checked() && retained::Retained::takes(&allocation) {
            true => table.retained.insert(allocation.clone()),
            false => vec![allocation.clone()],
        };
        gone.iter().for_each(|it| self.bury(&mut table, it));
        // Giving pages back takes a system call, which no lookup should wait for.
        drop(table);
        Some(allocation)
    }

    fn bury(&self, table: &mut Table, allocation: &Allocation) {
        table
            .freed
            .truncate(if self.is_checked() { REMEMBERED_IF_CHECKED } else { REMEMBERED } - 1);
        allocation.checker.iter().for_each(|checker| checker.freed(allocation.start));
        table.freed.push_front(allocation.freed_landmark());
        self.generation.fetch_add(1, Release);
    }

    pub(crate) fn free(&self, address: u64) -> Result {
        let allocation = self.withdraw(address, |role| matches!(role, Role::Pool(_)));
        let allocation = allocation.ok_or_else(|| {
            let reason = format!("cannot free {address:#x}: {}", self.locate(address));
            refuse(HSA_STATUS_ERROR_INVALID_ALLOCATION, reason)
        })?;
        if let Role::Pool(pool) = &allocation.role {
            pool.owner.used.fetch_sub(allocation.end - allocation.start, Relaxed);
        }
        let callbacks = std::mem::take(&mut allocation.notes.lock().on_free);
        callbacks.into_iter().for_each(|(_, callback)| callback());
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
        require(start != 0 && size > 0 && start.saturating_add(size) < ADDRESS_LIMIT)?;
        let mut table = self.table.write();
        for start in [start, start | MIRROR] {
            // Compilers widen a small uniform load to a word.
            let (end, role) = ((start + size).next_multiple_of(4), Role::Locked(flags));
            let notes = Mutex::new(Notes { agents: agents.clone(), ..Notes::default() });
            table.locks.insert(Allocation {
                start,
                size,
                end,
                role,
                notes,
                pages: None,
                checker: None,
            });
        }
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
        table.live(address).or_else(|| table.retained.holding(address)).cloned()
    }

    /// The allocation that holds `address`, unless it has been freed.
    pub(crate) fn find_live(&self, address: u64) -> Option<Arc<Allocation>> {
        self.table.read().live(address).cloned()
    }

    /// The client's own memory around `address`, as far as it is mapped now.
    pub(crate) fn host_span(&self, address: u64) -> Option<Span> {
        let (foreign, _no_chunk_moves) = self.space.foreign(address)?;
        let Span { start, end, writable } = host::mapped(address)?;
        Some(Span { start: start.max(foreign.start), end: end.min(foreign.end), writable })
    }

    /// The allocation that is nearest to `address`. A freed one counts only if it held it.
    pub(crate) fn nearest(&self, address: u64) -> Option<Landmark> {
        let table = self.table.read();
        let (below, above) = (table.owned.range(..=address), table.owned.range(address..));
        let owned = below.rev().take(1).chain(above.take(1)).map(|(_, it)| it);
        let live = owned.chain(table.locks.all()).map(|it| it.landmark());
        let freed = table.freed.iter().copied().filter(|it| it.distance(address) == 0);
        let retained = table.retained.holding(address).map(|it| it.freed_landmark());
        live.chain(retained).chain(freed).min_by_key(|it| it.distance(address))
    }

    /// Says in words where `address` lies.
    pub(crate) fn locate(&self, address: u64) -> String {
        crate::fault::locate(address, self.nearest(address))
    }

    pub(crate) fn clear(&self) {
        let _table = std::mem::take(&mut *self.table.write());
    }
}

impl Role {
    /// `None` for what is not worth checking, or shares its pages with other data.
    fn contents(&self) -> Option<Contents> {
        match self {
            Self::Pool(pool) if pool.kind == PoolKind::Kernarg => None,
            Self::Pool(pool) if pool.is_hidden() => Some(Contents::Device),
            Self::Pool(_) => Some(Contents::Host),
            Self::Segment(segment) => segment.is_writable.then_some(Contents::Image),
            Self::Ring | Self::Locked(_) => None,
        }
    }
}

impl Allocation {
    /// False for the client's own memory, which may be unmapped or read-only.
    pub(crate) fn is_ours(&self) -> bool {
        self.pages.is_some()
    }

    /// Whether a kernel may write it, if that kernel `writes_constants`.
    pub(crate) fn is_writable(&self, writes_constants: bool) -> bool {
        match &self.role {
            Role::Segment(it) => it.is_writable || (writes_constants && !it.has_code()),
            _ => true,
        }
    }

    /// From now on, the host may write it without a copy.
    pub(crate) fn open_to_host(&self) {
        self.checker.iter().for_each(|it| it.allocated(self.start, self.size, Contents::Host));
    }

    /// What it holds at `address`, if that is aligned and in pages of ours.
    pub(crate) fn word(&self, address: u64) -> Option<u64> {
        let pages = self.pages.as_ref().filter(|_| address.is_multiple_of(8))?;
        let index = address.checked_sub(pages.range().start)? / 8;
        Some(pages.words().get(index as usize)?.load(Relaxed))
    }

    fn freed_landmark(&self) -> Landmark {
        Landmark { is_freed: true, ..self.landmark() }
    }

    fn landmark(&self) -> Landmark {
        let kind = match &self.role {
            Role::Pool(pool) if pool.kind == PoolKind::Kernarg => "kernarg allocation",
            Role::Pool(pool) if pool.owner.is_cpu() => "host allocation",
            Role::Pool(_) => "device allocation",
            Role::Ring => "ring of packets",
            Role::Segment(segment) if segment.is_writable => "segment of variables",
            Role::Segment(_) => "read-only segment",
            Role::Locked(_) => "range of locked host memory",
        };
        Landmark { start: self.start, size: self.size, kind, is_freed: false }
    }
}

impl Landmark {
    pub(crate) fn is_near(&self, address: u64) -> bool {
        self.distance(address) <= NEAR
    }

    /// Zero inside, and one for the bytes on either side.
    pub(crate) fn distance(&self, address: u64) -> u64 {
        let last = self.start + self.size.saturating_sub(1);
        self.start.saturating_sub(address).max(address.saturating_sub(last))
    }
}
