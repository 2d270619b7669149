//! The start of a region, and `target enter data`: map everything, then copy, then attach.

use std::cmp::Reverse;
use std::sync::Arc;

use coi::DeviceAddress;
use smallvec::SmallVec;

use super::sections::{self, Group};
use super::{Environment, Mapping};
use crate::block::{Block, Purpose};
use crate::error::{Error, Result};
use crate::item::{Item, MapType};
use crate::source::Site;
use crate::target::Target;
use crate::transfer::Direction;

/// Every object of a program lies within these addresses.
const HOST_ADDRESSES: std::ops::Range<usize> = offlane_channel::PAGE..1 << 56;

/// For each item, the start of the mapping that it is counted in.
pub(super) type Holders = SmallVec<[Option<usize>; 8]>;

/// What a `target` construct holds from its entry to its exit.
#[derive(Default)]
pub(crate) struct Region {
    pub(super) directive: u64,
    pub(super) holders: Holders,
    pub(super) privates: SmallVec<[Block; 2]>,
    words: SmallVec<[u64; 16]>,
}

impl Region {
    /// The arguments of the kernel.
    #[inline]
    pub(crate) fn words(&self) -> &[u64] {
        &self.words
    }

    /// The arguments that belong to items. This leaves out the first, which is for a GPU's launch environment.
    #[inline]
    pub(crate) fn parameters(&self) -> &[u64] {
        &self.words[1..]
    }
}

impl Environment {
    /// The entry of a `target` construct.
    #[inline]
    pub(crate) fn enter_region(
        &mut self,
        target: &Target,
        site: Site,
        items: &[Item],
        region: &mut Region,
    ) -> Result {
        for group in self.map(target, site, items, &mut region.holders)? {
            self.require_one_offset(items, &region.holders, &group)?;
        }
        region.directive = self.directive;
        region.words.push(0);
        for item in items.iter().filter(|item| item.kind.contains(MapType::PARAMETER)) {
            region.words.push(if item.kind.contains(MapType::LITERAL) {
                item.base as u64
            } else if item.kind.contains(MapType::PRIVATE) && item.size > 0 {
                let block = self.place(target, Block::new(item, site, Purpose::Private))?;
                region.privates.push(block);
                if item.kind.contains(MapType::TO) {
                    self.copy_run(
                        target,
                        site,
                        item.name,
                        Direction::ToDevice,
                        &block,
                        item.range(),
                    )?;
                }
                block.translate(item.base).get()
            } else {
                self.device_origin(item)
            });
        }
        self.attach_all(target, site, items, &region.privates)
    }

    /// The entry of a data directive.
    pub(crate) fn enter(&mut self, target: &Target, site: Site, items: &[Item]) -> Result {
        let mut holders = Holders::new();
        self.map(target, site, items, &mut holders)?;
        for (item, holder) in items.iter().zip(holders) {
            if let Some(holder) = holder.filter(|_| item.kind.contains(MapType::POINTER_AND_OBJECT))
            {
                self.map_pointer(target, site, item, holder)?;
            }
        }
        self.attach_all(target, site, items, &[])?;
        self.observer.iter_mut().for_each(|observer| observer.entered());
        Ok(())
    }

    /// What the device has in place of the [origin](Item::origin) of `item`. A pointer to nothing
    /// that is mapped keeps its value, which is no fault unless it is followed.
    #[inline]
    pub(crate) fn device_origin(&self, item: &Item) -> u64 {
        match self.find(item) {
            Some(mapping) => mapping.block.translate(item.origin()).get(),
            None if item.kind.contains(MapType::NULL_IF_ABSENT) => 0,
            None => item.origin() as u64,
        }
    }

    /// Returns the groups of items that are [scattered](sections::scattered) behind one pointer.
    #[inline]
    fn map(
        &mut self,
        target: &Target,
        site: Site,
        items: &[Item],
        holders: &mut Holders,
    ) -> Result<Vec<Group>> {
        self.directive += 1;
        let mut order = SmallVec::<[usize; 8]>::new();
        for (index, item) in items.iter().enumerate() {
            self.require_presence(item)?;
            holders.push(None);
            if item.is_mapped() {
                order.push(index);
            }
        }
        let groups = sections::scattered(items, &order);
        let spans = match groups.is_empty() {
            true => Vec::new(),
            false => self.place_spans(target, site, items, &order, &groups)?,
        };
        // The largest first, so that a whole is there before its parts are looked for.
        order.sort_unstable_by_key(|&index| (Reverse(items[index].size), index));
        for index in order {
            holders[index] = self.map_item(target, site, &items[index], &spans)?;
        }
        Ok(groups)
    }

    /// Finds or makes the mapping of `item`, counts it, and copies if that is due.
    #[inline]
    fn map_item(
        &mut self,
        target: &Target,
        site: Site,
        item: &Item,
        spans: &[Arc<Block>],
    ) -> Result<Option<usize>> {
        let start = match self.find(item).map(|mapping| &mapping.block) {
            // If no clause names the item, the part of it that is present is enough.
            Some(block) if block.holds(item) || item.kind.contains(MapType::IMPLICIT) => block.host,
            Some(block) => {
                return Err(check_section(item).err().unwrap_or_else(|| block.clash_with(item)));
            }
            None if item.size == 0 => return Ok(None),
            None => self.create(target, site, item, sections::span_of(spans, item))?,
        };
        let directive = self.directive;
        let Some(mapping) = self.table.get_mut(start) else { return Ok(None) };
        let is_new = mapping.created_by == directive;
        if let Some(observer) = &mut self.observer {
            observer.mapped(mapping.span.as_deref().unwrap_or(&mapping.block), item, is_new);
        }
        let count = mapping.count_for(item);
        if std::mem::replace(&mut count.directive, directive) != directive {
            count.references += 1;
        }
        if item.kind.contains(MapType::TO) && (is_new || item.kind.contains(MapType::ALWAYS)) {
            self.copy_item(target, site, item, Direction::ToDevice, start)?;
        }
        Ok(Some(start))
    }

    #[inline]
    fn create(
        &mut self,
        target: &Target,
        site: Site,
        item: &Item,
        span: Option<Arc<Block>>,
    ) -> Result<usize> {
        check_section(item)?;
        let block = Block::new(item, site, Purpose::Mapped);
        let block = match &span {
            Some(span) => Block { address: span.translate(item.begin), ..block },
            None => self.place(target, block)?,
        };
        let mut mapping = Mapping::new(block, self.directive);
        mapping.span = span;
        self.table.pin(&item.range(), mapping);
        Ok(block.host)
    }

    /// clang 19 has no item for the pointer in `map(p, p[:n])`. If that is absent, it is mapped for
    /// as long as the section at `holder` is.
    fn map_pointer(&mut self, target: &Target, site: Site, item: &Item, holder: usize) -> Result {
        let pointer = pointer_of(item);
        let is_temporary = self.block_at(holder).is_some_and(|it| it.purpose == Purpose::Mapped);
        if is_temporary && self.find(&pointer).is_none() {
            let start = self.create(target, site, &pointer, None)?;
            if let Some(pointer) = self.table.get_mut(start) {
                pointer.counts[Mapping::HELD].references = 1;
            }
            if let Some(section) = self.table.get_mut(holder) {
                section.pointers.push(start);
            }
        }
        Ok(())
    }

    #[inline]
    fn attach_all(
        &mut self,
        target: &Target,
        site: Site,
        items: &[Item],
        privates: &[Block],
    ) -> Result {
        for item in items.iter().filter(|item| item.has_pointer() && !item.is_query()) {
            let attachment = match item.kind.contains(MapType::LITERAL) {
                true => self.capture(item, privates),
                false => self.attachment(item),
            };
            let Some((holder, value)) = attachment else { continue };
            // A pointer that keeps the host's value is copied like any other data.
            if holder.purpose != Purpose::Private
                && value.get() != item.origin() as u64
                && let Some(mapping) = self.table.get_mut(holder.host)
            {
                mapping.attached.insert(item.base);
            }
            self.write_pointer(target, site, item, holder.translate(item.base), value)?;
        }
        Ok(())
    }

    /// The block with the device's copy of the pointer at `item.base`, and the value to give that.
    fn attachment(&self, item: &Item) -> Option<(Block, DeviceAddress)> {
        let pointer = pointer_of(item);
        let holder = self.find(&pointer).filter(|mapping| mapping.block.holds(&pointer))?;
        let is_new = |mapping: &Mapping| mapping.created_by == self.directive;
        let value = if item.kind.contains(MapType::ATTACH) {
            let object = self.find(&Item { size: 0, ..*item })?;
            let is_due = is_new(object) || is_new(holder) || item.kind.contains(MapType::ALWAYS);
            is_due.then(|| object.block.translate(item.origin()))
        } else {
            // Even if it points to nothing that is mapped, a new copy should not be left as garbage.
            let object = self.find(item).map(|object| object.block.translate(item.origin()));
            object.or(is_new(holder).then(|| DeviceAddress::new(item.origin() as u64)))
        };
        Some((holder.block, value?))
    }

    /// The same for a capture of a lambda. Both the lambda and the variable may be private.
    fn capture(&self, item: &Item, privates: &[Block]) -> Option<(Block, DeviceAddress)> {
        let block_of = |item: &Item| {
            let private = privates.iter().find(|block| block.holds(&Item { size: 1, ..*item }));
            private.or_else(|| self.find(item).map(|mapping| &mapping.block))
        };
        let pointer = pointer_of(item);
        let holder = block_of(&pointer).filter(|block| block.holds(&pointer))?;
        // For `this` and `*this` alike, clang names the capture itself and not what it points to. A copy of
        // the object is left alone, unless it starts with a pointer to mapped data.
        let is_this = item.begin == item.base;
        let object = if is_this { Item { begin: item.origin(), size: 0, ..*item } } else { *item };
        Some((*holder, block_of(&object)?.translate(object.begin)))
    }
}

/// The pointer that is to be attached to `item`.
fn pointer_of(item: &Item) -> Item {
    Item { begin: item.base, size: size_of::<usize>(), kind: MapType::IMPLICIT, ..*item }
}

/// Refuses a section that no object could have, as when its pointer is null or its length negative.
#[inline]
pub(super) fn check_section(item: &Item) -> Result {
    if item.begin >= HOST_ADDRESSES.start && item.range().end <= HOST_ADDRESSES.end {
        return Ok(());
    }
    Err(Error::BadSection { name: item.name, begin: item.begin, size: item.size.cast_signed() })
}
