//! The blocks of memory that the program has allocated, with the sites that allocated and freed
//! them.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::call::{Call, Submission};
use super::sites::{Interface, Site};
use super::{Gpus, Program, host};
use crate::check::Checks;

/// The number of freed blocks that are remembered, so that a finding can say where they were freed.
const REMEMBERED: usize = 1 << 14;

/// How a block was allocated.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    Device,
    /// From one of HIP's pools, in the order of a stream.
    StreamOrdered,
    Pinned,
    Managed,
    /// A `__managed__` variable.
    Variable,
    /// The host's own memory, which it has pinned.
    Registered,
    /// Memory that a runtime has allocated for a directive's data.
    Mapped,
}

#[derive(Clone)]
pub(super) struct Block {
    pub(super) bytes: Range<u64>,
    pub(super) source: Source,
    pub(super) allocated: Arc<Site>,
    pub(super) freed: Option<Arc<Site>>,
    /// Whether the block is meant to stay allocated until the exit, like the memory behind a pool.
    /// It is then not reported as a leak.
    pub(super) is_kept: bool,
}

/// The live and the freed blocks, each keyed by its start.
#[derive(Default)]
pub(super) struct Blocks {
    live: BTreeMap<u64, Block>,
    freed: BTreeMap<u64, Block>,
    /// The starts of the freed blocks, oldest first.
    order: VecDeque<u64>,
    /// How many live blocks both the host and kernels can access.
    shared: usize,
}

impl Source {
    pub(super) fn is_shared(self) -> bool {
        matches!(self, Self::Pinned | Self::Managed | Self::Variable)
    }
}

fn holding(blocks: &BTreeMap<u64, Block>, address: u64) -> Option<&Block> {
    blocks.range(..=address).next_back().map(|it| it.1).filter(|it| it.bytes.contains(&address))
}

impl Blocks {
    pub(super) fn add(&mut self, bytes: Range<u64>, source: Source, allocated: Arc<Site>) {
        self.forget(bytes.start);
        self.freed.extract_if(bytes.clone(), |_, _| true).for_each(drop);
        self.shared += usize::from(source.is_shared());
        self.live
            .insert(bytes.start, Block { bytes, source, allocated, freed: None, is_kept: false });
    }

    pub(super) fn forget(&mut self, start: u64) -> Option<Block> {
        self.live.remove(&start).inspect(|it| self.shared -= usize::from(it.source.is_shared()))
    }

    /// Moves the live block that begins at `start`, if there is one, to the freed blocks.
    pub(super) fn free(&mut self, start: u64, freed: Option<Arc<Site>>) {
        let Some(block) = self.forget(start) else { return };
        if self.order.len() == REMEMBERED {
            self.order.pop_front().map(|oldest| self.freed.remove(&oldest));
        }
        self.order.push_back(start);
        self.freed.insert(start, Block { freed, ..block });
    }

    pub(super) fn live(&self, address: u64) -> Option<&Block> {
        holding(&self.live, address)
    }

    pub(super) fn freed(&self, address: u64) -> Option<&Block> {
        holding(&self.freed, address)
    }

    /// Marks the blocks that overlap `bytes` as not being leaks.
    pub(super) fn keep(&mut self, bytes: Range<u64>) {
        let below = self.live.range_mut(..bytes.end).rev().map(|it| it.1);
        below.take_while(|it| it.bytes.end > bytes.start).for_each(|it| it.is_kept = true);
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Block> {
        self.live.values()
    }

    pub(super) fn has_shared(&self) -> bool {
        self.shared > 0
    }
}

impl Call<'_> {
    /// Records that this call has returned the allocation that begins at `start`. `size` is its
    /// size in bytes, if that is known.
    pub(super) fn has_allocated(&self, start: u64, size: Option<u64>, source: Source) {
        let Some(Gpus { checks, .. }) = Gpus::current() else { return };
        let Some(allocation) = checks.memory.find(start).filter(|it| it.start == start) else {
            return;
        };
        let bytes = start..start + size.unwrap_or(allocation.size).min(allocation.end - start);
        self.program.blocks.lock().add(bytes, source, self.site.clone());
        checks.checker.follow(start, true);
        if matches!(source, Source::Pinned | Source::Managed) {
            checks.memory.fill_with_junk(&allocation, true);
        }
        if source == Source::Device
            && self.site.interface == Interface::Hip
            && allocation.is_hidden()
        {
            allocation.needs_peer_access.store(true, Relaxed);
        }
        if source != Source::Mapped {
            host::deny_host_access(&checks, &allocation, &self.site);
        }
    }
}

impl Checks {
    /// Records that a client has allocated the memory at `start` through HSA.
    pub(crate) fn allocated(&self, start: u64) {
        let Some(allocation) = self.memory.find_live(start).filter(|it| it.is_hidden()) else {
            return;
        };
        // MPI writes a GPU's memory through a plain pointer.
        self.memory.fill_with_junk(&allocation, self.is_mpi_rank);
        if let Some((program, Submission { site, .. })) =
            Program::existing().zip(Submission::current())
            && site.interface != Interface::Hip
        {
            // Do not follow the memory of LLVM's own pool, which passes a block from one task to
            // another without a visible order.
            let is_llvms = site.function.starts_with("__");
            self.checker.follow(start, is_llvms && !offlane_settings::has_openmp_pool());
            program.blocks.lock().add(start..start + allocation.size, Source::Mapped, site);
        }
    }

    /// A client is about to give the allocation at `start` back to HSA.
    pub(crate) fn freeing(&self, start: u64) {
        if let Some(program) = Program::existing() {
            program.blocks.lock().free(start, Submission::current().map(|it| it.site));
        }
    }
}
