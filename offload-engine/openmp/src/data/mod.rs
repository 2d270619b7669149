//! A device's data environment: which host memory has a counterpart there, and for how long.
//!
//! Invariants:
//! - A directive changes a mapping's count once, however many of its items lie in it. So "new" and
//!   "last" are facts about mappings, and the order of items does not matter.
//! - An attached pointer keeps its value on each side: copies go around it.

mod copy;
mod enter;
mod exit;
mod sections;
mod strided;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use coi::DeviceAddress;
pub(crate) use enter::Region;
use offlane_channel::CACHE_LINE;
use offload_engine::raw::PointerTable;

use crate::block::{Block, Purpose};
use crate::error::{Error, Result};
use crate::item::{Item, MapType};
use crate::observer::MappingObserver;
use crate::source::Site;
use crate::target::Target;

/// How many unmapped blocks are remembered, to explain a crash.
const RETIRED: usize = 64;

pub(crate) struct Environment {
    /// Boxed, since the table moves its entries about.
    table: PointerTable<Box<Mapping>>,
    /// From `omp_target_alloc`, by address.
    allocations: BTreeMap<DeviceAddress, Block>,
    /// The latest blocks to be unmapped or freed, each with the directive that did it.
    pub(crate) retired: VecDeque<(Block, Site)>,
    pub(crate) observer: Option<Box<dyn MappingObserver>>,
    /// Numbers the directives, from one.
    directive: u64,
    /// The directives that have skipped a partly mapped section, and about which the user has been told.
    noted: Vec<Site>,
}

struct Mapping {
    block: Block,
    /// The allocation that it shares with [other sections](sections), if it has none of its own.
    span: Option<Arc<Block>>,
    /// The directive that made it.
    created_by: u64,
    /// The ordinary count of references, and the count for `ompx_hold`.
    counts: [Count; 2],
    /// The host addresses of the attached pointers in it.
    attached: BTreeSet<usize>,
    /// The mappings of pointers to it that no clause asked for. It keeps them mapped for as long as it lasts.
    pointers: Vec<usize>,
}

#[derive(Clone, Copy, Default)]
struct Count {
    references: usize,
    /// The last directive to change them.
    directive: u64,
}

impl Mapping {
    const HELD: usize = 1;

    fn new(block: Block, created_by: u64) -> Box<Self> {
        Box::new(Self {
            block,
            span: None,
            created_by,
            counts: Default::default(),
            attached: BTreeSet::new(),
            pointers: Vec::new(),
        })
    }

    #[inline]
    fn count_for(&mut self, item: &Item) -> &mut Count {
        &mut self.counts[if item.kind.contains(MapType::HOLD) { Self::HELD } else { 0 }]
    }

    #[inline]
    fn is_unreferenced(&self) -> bool {
        self.block.purpose == Purpose::Mapped
            && self.counts.iter().all(|count| count.references == 0)
    }
}

impl Environment {
    pub(crate) fn new(observer: Option<Box<dyn MappingObserver>>) -> Self {
        Self {
            table: PointerTable::default(),
            allocations: BTreeMap::new(),
            retired: VecDeque::new(),
            observer,
            directive: 0,
            noted: Vec::new(),
        }
    }

    /// Every mapping and allocation.
    pub(crate) fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.table.iter().map(|mapping| &mapping.block).chain(self.allocations.values())
    }

    /// Every mapping, with its count of references.
    pub(crate) fn mappings(&self) -> impl Iterator<Item = (&Block, usize)> {
        self.table.iter().map(|it| (&it.block, it.counts.iter().map(|it| it.references).sum()))
    }

    /// The block that holds the byte at `host`.
    pub(crate) fn block_at(&self, host: usize) -> Option<&Block> {
        self.table.overlapping(&(host..host.checked_add(1)?)).map(|mapping| &mapping.block)
    }

    /// The mapping that has any of `item`. A bare pointer also matches a section that was mapped
    /// from it, though that starts further on.
    #[inline]
    fn find(&self, item: &Item) -> Option<&Mapping> {
        if item.size > 0 {
            return self.table.overlapping(&item.range()).map(Box::as_ref);
        }
        let pointer = item.begin;
        let holder = self.table.overlapping(&(pointer..pointer.checked_add(1)?));
        let next = || self.table.following(pointer).filter(|next| next.block.base <= pointer);
        holder.or_else(next).filter(|_| pointer != 0).map(Box::as_ref)
    }

    /// Gives `block` an address that is aligned as its host address is.
    #[inline]
    fn place(&mut self, target: &Target, block: Block) -> Result<Block> {
        let address = match &mut self.observer {
            Some(observer) => observer.allocate(target, &block)?,
            None => {
                let (skew, will_fill) = (block.host % CACHE_LINE, block.kind.contains(MapType::TO));
                let start = (target.heap.allocate(block.size.saturating_add(skew), will_fill))
                    .map_err(|cause| Error::NoRoom { name: block.name, cause: cause.into() })?;
                DeviceAddress::new(start.get() + skew as u64)
            }
        };
        Ok(Block { address, ..block })
    }

    #[inline]
    fn release(&mut self, target: &Target, block: &Block, site: Site) -> Result {
        if self.retired.len() == RETIRED {
            self.retired.pop_front();
        }
        self.retired.push_back((*block, site));
        if let Some(observer) = &mut self.observer {
            return observer.free(target, block, site);
        }
        let skew = block.host % CACHE_LINE;
        target.heap.free(DeviceAddress::new(block.address.get() - skew as u64), block.size + skew);
        Ok(())
    }

    /// `omp_target_alloc`.
    pub(crate) fn allocate(&mut self, target: &Target, size: usize) -> Result<DeviceAddress> {
        let item = Item { size, ..Item::default() };
        let block = self.place(target, Block::new(&item, Site::default(), Purpose::Allocated))?;
        self.allocations.insert(block.address, block);
        Ok(block.address)
    }

    /// `omp_target_free`.
    pub(crate) fn free(&mut self, target: &Target, address: DeviceAddress) -> Result {
        let block = self
            .allocations
            .remove(&address)
            .ok_or(Error::NotAllocated { address, device: target.number })?;
        self.release(target, &block, Site::default())
    }

    /// Adds `block` for good, unless some of its host memory is mapped. Says whether it did.
    fn pin(&mut self, block: Block) -> bool {
        let range = block.host..block.host.saturating_add(block.size);
        let is_free = !range.is_empty() && self.table.overlapping(&range).is_none();
        if is_free {
            self.table.pin(&range, Mapping::new(block, 0));
        }
        is_free
    }

    /// Adds a variable of an image. If two images define it, the first one's counts.
    pub(crate) fn declare(&mut self, target: &Target, block: Block) {
        if let (true, Some(observer)) = (self.pin(block), &mut self.observer) {
            observer.variable_loaded(target, &block);
        }
    }

    /// Adds the first byte of an `indirect` function, or a table of virtual ones.
    pub(crate) fn declare_indirect(&mut self, block: Block) {
        self.pin(Block { purpose: Purpose::Associated, ..block });
    }

    /// Takes out a variable or a function.
    pub(crate) fn undeclare(&mut self, target: &Target, host: usize) -> Result {
        if let (Some(block), Some(observer)) =
            (self.table.remove(host).map(|mapping| mapping.block), &mut self.observer)
            && block.purpose == Purpose::Variable
        {
            observer.variable_unloaded(target, &block)?;
        }
        Ok(())
    }

    /// `omp_target_associate_ptr`. Making the same association again is allowed.
    pub(crate) fn associate(&mut self, host: usize, size: usize, address: DeviceAddress) -> bool {
        let item = Item { base: host, begin: host, size, ..Item::default() };
        self.pin(Block { address, ..Block::new(&item, Site::default(), Purpose::Associated) })
            || self
                .block_at(host)
                .is_some_and(|it| (it.host, it.size, it.address) == (host, size, address))
    }

    /// `omp_target_disassociate_ptr`.
    pub(crate) fn disassociate(&mut self, host: usize) -> bool {
        self.table.get_mut(host).is_some_and(|it| it.block.purpose == Purpose::Associated)
            && self.table.remove(host).is_some()
    }

    /// Fails for an item with the `present` modifier that is not.
    #[inline]
    fn require_presence(&self, item: &Item) -> Result {
        if !item.kind.contains(MapType::PRESENT)
            || item.kind.intersects(MapType::ATTACH | MapType::LITERAL)
        {
            return Ok(());
        }
        match self.find(item) {
            Some(mapping) if mapping.block.holds(item) || item.kind.contains(MapType::REPLACED) => {
                Ok(())
            }
            _ => Err(Error::NotPresent { name: item.name, wanted: item.range() }),
        }
    }

    /// The mapping that an update or an exit applies to. Like LLVM's runtime, we skip a section that is mapped only
    /// in part, but we tell the user.
    fn holder(&mut self, item: &Item, site: Site) -> Option<usize> {
        let block = self.find(item)?.block;
        if block.holds(item) || item.kind.contains(MapType::IMPLICIT) {
            return Some(block.host);
        }
        if item.kind.intersects(MapType::TO | MapType::FROM) && !self.noted.contains(&site) {
            self.noted.push(site);
            offlane_report::tell(format_args!(
                "nothing is copied{site}: {}",
                block.clash_with(item)
            ));
        }
        None
    }
}
