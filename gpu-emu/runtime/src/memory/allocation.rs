//! One entry of the memory table: what it is for, what backs it, and how a report names it.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use hsa_sys::*;
use offlane_check::{Checker, Contents};
use parking_lot::Mutex;

use super::pages::GAP;
use super::{Pages, SharedFile};
use crate::loader::Segment;
use crate::topology::{Pool, PoolKind};

/// An allocation further away than this has nothing to do with an address.
const NEAR: u64 = 1 << 30;

/// AMD's runtime gives a larger block a mapping of its own, and unmaps that when it is freed.
const LARGEST_BLOCK: u64 = 2 << 20;

pub(crate) struct Allocation {
    pub(crate) start: u64,
    /// The bytes that were asked for.
    pub(crate) size: u64,
    /// Where access ends, which is after the padding.
    pub(crate) end: u64,
    pub(crate) role: Role,
    pub(crate) notes: Mutex<Notes>,
    /// How many bytes were filled with junk. It becomes zero once a kernel or a copy uses them.
    pub(crate) unused_junk: AtomicU64,
    /// Whether `check` protects the allocation against the host's accesses.
    pub(crate) is_private: AtomicBool,
    /// Whether `check` also makes kernels fault on it, if their GPU has not been given access.
    pub(crate) needs_peer_access: AtomicBool,
    /// `None` for the client's own memory.
    pub(super) pages: Option<Arc<Pages>>,
    /// The one that follows its contents, if any.
    pub(super) checker: Option<Arc<Checker>>,
}

pub(crate) enum Role {
    Pool(Arc<Pool>),
    /// The packets of a queue.
    Ring,
    /// A few words of the runtime's that kernels use, with what a report calls them.
    Object(&'static str),
    Segment(Arc<Segment>),
    /// The client's, with the flags of the pool that it counts as.
    Locked(u32),
    /// Another process's allocation, with the pool that it counts as.
    Attached(Arc<Pool>),
    /// Adjacent mappings of virtual memory, which an access or a copy may cross.
    Mapped {
        is_writable: bool,
    },
    /// Host memory that has been opened to the GPUs. The pages may be ours or the client's.
    Managed,
}

/// What the client has attached to an allocation.
#[derive(Default)]
pub(crate) struct Notes {
    pub(crate) user_data: usize,
    /// Those that were given access, besides the owner.
    pub(crate) agents: Vec<hsa_agent_t>,
    /// Each with the address of the client's function, by which it is removed.
    pub(crate) on_free: Vec<(usize, Box<dyn FnOnce() + Send>)>,
    /// Whether `check` has lost track of the blocks into which a pool divides the allocation.
    pub(crate) has_unknown_blocks: bool,
    /// What other processes open, once it has been exported.
    pub(super) file: Option<SharedFile>,
}

/// An allocation as a report names it.
#[derive(Clone, Copy)]
pub(crate) struct AllocationSummary {
    pub(crate) start: u64,
    pub(crate) size: u64,
    pub(crate) kind: &'static str,
    pub(crate) is_freed: bool,
}

impl Role {
    /// `None` for what is not worth checking, or shares its pages with other data.
    pub(super) fn contents(&self) -> Option<Contents> {
        match self {
            Self::Pool(pool) if pool.kind == PoolKind::Kernarg => None,
            Self::Pool(pool) if pool.is_hidden() => Some(Contents::Device),
            // The checker cannot see a write by another process, or through another mapping.
            Self::Pool(_) | Self::Attached(_) | Self::Mapped { .. } | Self::Managed => {
                Some(Contents::Host)
            }
            Self::Segment(segment) => segment.is_writable.then_some(Contents::Image),
            Self::Object(_) => Some(Contents::Image),
            Self::Ring | Self::Locked(_) => None,
        }
    }
}

impl Allocation {
    /// One whose contents no checker follows.
    pub(super) fn new(range: Range<u64>, size: u64, role: Role, pages: Option<Arc<Pages>>) -> Self {
        let Range { start, end } = range;
        let (notes, unused_junk, is_private, needs_peer_access) = Default::default();
        Self {
            start,
            size,
            end,
            role,
            notes,
            unused_junk,
            is_private,
            needs_peer_access,
            pages,
            checker: None,
        }
    }

    /// Has `checker` follow it, if that is worth while.
    pub(super) fn checked_by(mut self, checker: Option<&Arc<Checker>>) -> Arc<Self> {
        self.checker = checker.zip(self.role.contents()).map(|(checker, contents)| {
            checker.allocated(self.start, self.size, contents);
            checker.clone()
        });
        Arc::new(self)
    }

    /// Call it when it leaves the table, before another takes its place.
    pub(super) fn end_checks(&self) {
        if let Some(checker) = &self.checker {
            checker.freed(self.start);
            self.gap().into_iter().for_each(|gap| checker.freed(gap.start));
        }
    }

    /// The pages after it from which a kernel reads zeros, if it is a small block of a GPU's memory.
    /// AMD's runtime cuts such blocks from larger ones, and Tensile's batched kernels read beyond them.
    pub(crate) fn gap(&self) -> Option<Range<u64>> {
        let chunk = self.pages.as_ref().filter(|_| self.is_small_block())?.surroundings();
        Some(self.end..self.end + GAP).filter(|gap| gap.end <= chunk.end)
    }

    /// A kernel is about to read its gap.
    pub(crate) fn check_gap(&self) {
        self.checker.iter().zip(self.gap()).for_each(|(checker, gap)| checker.add_gap(gap));
    }

    pub(super) fn is_small_block(&self) -> bool {
        self.size <= LARGEST_BLOCK && matches!(&self.role, Role::Pool(it) if !it.owner.is_cpu())
    }

    /// False for the client's own memory, which may be unmapped or read-only.
    pub(crate) fn is_ours(&self) -> bool {
        self.pages.is_some()
    }

    pub(crate) fn is_checked(&self) -> bool {
        self.checker.is_some()
    }

    /// Whether a kernel may write it, if that kernel `writes_constants`.
    pub(crate) fn is_writable(&self, writes_constants: bool) -> bool {
        match &self.role {
            Role::Segment(it) => it.is_writable || (writes_constants && !it.has_code()),
            &Role::Mapped { is_writable } => is_writable,
            _ => true,
        }
    }

    /// Whether this is a discrete GPU's own memory, which the host should access only by copies.
    pub(crate) fn is_hidden(&self) -> bool {
        matches!(&self.role, Role::Pool(pool) if pool.is_hidden())
    }

    /// Whether it is the host's pinned or managed memory.
    pub(crate) fn is_on_host(&self) -> bool {
        match &self.role {
            Role::Pool(pool) => pool.owner.is_cpu(),
            role => matches!(role, Role::Managed | Role::Locked(_)),
        }
    }

    /// Whether this is another GPU's memory, to which `agent` has not been given access.
    pub(crate) fn refuses(&self, agent: hsa_agent_t) -> bool {
        self.needs_peer_access.load(Relaxed)
            && matches!(&self.role, Role::Pool(pool) if pool.owner.handle != agent)
            && !self.notes.lock().agents.contains(&agent)
    }

    /// A kernel that the checker does not follow may write it.
    pub(crate) fn assume_initialised(&self) {
        self.checker.iter().for_each(|it| it.assume_initialised(self.start, self.size));
    }

    /// From now on, the host may write it without a copy.
    pub(super) fn open_to_host(&self) {
        self.is_private.store(false, Relaxed);
        self.checker.iter().for_each(|it| it.allocated(self.start, self.size, Contents::Host));
    }

    /// What it holds at `address`, if that is aligned and in pages of ours.
    pub(crate) fn word(&self, address: u64) -> Option<u64> {
        let pages = self.pages.as_ref().filter(|_| address.is_multiple_of(8))?;
        let index = address.checked_sub(pages.range().start)? / 8;
        Some(pages.words().get(index as usize)?.load(Relaxed))
    }

    pub(super) fn freed_summary(&self) -> AllocationSummary {
        AllocationSummary { is_freed: true, ..self.summary() }
    }

    pub(super) fn summary(&self) -> AllocationSummary {
        let kind = match &self.role {
            Role::Pool(pool) if pool.kind == PoolKind::Kernarg => "kernarg allocation",
            Role::Pool(pool) if pool.owner.is_cpu() => "host allocation",
            Role::Pool(_) => "device allocation",
            Role::Object(name) => name,
            Role::Ring => "ring of packets",
            Role::Segment(segment) if segment.is_writable => "segment of variables",
            Role::Segment(_) => "read-only segment",
            Role::Locked(_) => "range of locked host memory",
            Role::Attached(_) => "imported allocation",
            Role::Mapped { is_writable: true } => "mapping of virtual memory",
            Role::Mapped { is_writable: false } => "read-only mapping of virtual memory",
            Role::Managed => "managed allocation",
        };
        AllocationSummary { start: self.start, size: self.size, kind, is_freed: false }
    }
}

impl AllocationSummary {
    pub(crate) fn is_near(&self, address: u64) -> bool {
        self.distance(address) <= NEAR
    }

    /// Zero inside, and one for the bytes on either side.
    pub(crate) fn distance(&self, address: u64) -> u64 {
        let last = self.start + self.size.saturating_sub(1);
        self.start.saturating_sub(address).max(address.saturating_sub(last))
    }
}
