//! The start of a region, and `target enter data`: map everything, then copy, then attach.

use std::cmp::Reverse;

use coi::DeviceAddress;
use smallvec::SmallVec;

use super::{Direction, Environment, Mapping};
use crate::block::{Block, Purpose};
use crate::check::Checker;
use crate::error::{Error, Result};
use crate::item::{Item, MapType};
use crate::source::Site;
use crate::target::Target;

/// No object of a program reaches past this address, or starts before the other.
const HOST_ADDRESSES: std::ops::Range<usize> = offlane_channel::PAGE..1 << 56;

const POINTER_BYTES: usize = size_of::<usize>();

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

    /// Those of them that are for items. The first is for a GPU's launch environment.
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
        self.map(target, site, items, &mut region.holders)?;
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
        self.checker.iter_mut().for_each(Checker::entered);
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

    #[inline]
    fn map(
        &mut self,
        target: &Target,
        site: Site,
        items: &[Item],
        holders: &mut Holders,
    ) -> Result {
        self.directive += 1;
        let mut order = SmallVec::<[usize; 8]>::new();
        for (index, item) in items.iter().enumerate() {
            self.require_presence(item)?;
            holders.push(None);
            if item.is_mapped() {
                order.push(index);
            }
        }
        // The largest first, so that a whole is there before its parts are looked for.
        order.sort_unstable_by_key(|&index| (Reverse(items[index].size), index));
        for index in order {
            holders[index] = self.map_item(target, site, &items[index])?;
        }
        Ok(())
    }

    /// Finds or makes the mapping of `item`, counts it, and copies if that is due.
    #[inline]
    fn map_item(&mut self, target: &Target, site: Site, item: &Item) -> Result<Option<usize>> {
        let start = match self.find(item).map(|mapping| &mapping.block) {
            // Of what no clause names, the part that is present is enough.
            Some(block) if block.holds(item) || item.kind.contains(MapType::IMPLICIT) => block.host,
            Some(block) => {
                return Err(check_section(item).err().unwrap_or_else(|| block.clash_with(item)));
            }
            None if item.size == 0 => return Ok(None),
            None => self.create(target, site, item)?,
        };
        let directive = self.directive;
        let Some(mapping) = self.table.get_mut(start) else { return Ok(None) };
        let is_new = mapping.born == directive;
        if let Some(checker) = self.checker.as_mut().filter(|_| is_new) {
            checker.mapped(&mapping.block, item);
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
    fn create(&mut self, target: &Target, site: Site, item: &Item) -> Result<usize> {
        check_section(item)?;
        let block = self.place(target, Block::new(item, site, Purpose::Mapped))?;
        self.table.pin(&item.range(), Mapping::new(block, self.directive));
        Ok(block.host)
    }

    /// clang 19 has no item for the pointer in `map(p, p[:n])`. If that is absent, it is mapped for
    /// as long as the section at `holder` is.
    fn map_pointer(&mut self, target: &Target, site: Site, item: &Item, holder: usize) -> Result {
        let pointer =
            Item { begin: item.base, size: POINTER_BYTES, kind: MapType::IMPLICIT, ..*item };
        let is_temporary = |mapping: &mut Mapping| mapping.block.purpose == Purpose::Mapped;
        if self.find(&pointer).is_none() && self.table.get_mut(holder).is_some_and(is_temporary) {
            let start = self.create(target, site, &pointer)?;
            self.table
                .get_mut(start)
                .into_iter()
                .for_each(|it| it.counts[Mapping::HELD].references = 1);
            self.table.get_mut(holder).into_iter().for_each(|it| it.pointers.push(start));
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
        let is_query = |item: &Item| item.size == 0 && item.kind.contains(MapType::RETURN);
        let mut pointers = items.iter().filter(|item| item.has_pointer() && !is_query(item));
        pointers.try_for_each(|item| self.attach(target, site, item, privates))
    }

    /// Points the device's copy of the pointer at `item.base`, if it has one, to its copy of the item.
    fn attach(&mut self, target: &Target, site: Site, item: &Item, privates: &[Block]) -> Result {
        let pointer = Item { begin: item.base, size: POINTER_BYTES, ..Item::default() };
        let is_separate = item.kind.contains(MapType::ATTACH);
        let object = self.find(&Item { size: if is_separate { 0 } else { item.size }, ..*item });
        // A lambda's captures are attached even if the lambda is private.
        let private = privates
            .iter()
            .find(|block| item.kind.contains(MapType::LITERAL) && block.holds(&pointer));
        let holder = self.find(&pointer).filter(|it| private.is_none() && it.block.holds(&pointer));
        let Some(block) = private.or(holder.map(|mapping| &mapping.block)) else { return Ok(()) };

        let is_new =
            |mapping: Option<&Mapping>| mapping.is_some_and(|it| it.born == self.directive);
        if is_separate && !(is_new(object) || is_new(holder) || item.kind.contains(MapType::ALWAYS))
        {
            return Ok(());
        }
        let value = match object {
            Some(object) => object.block.translate(item.origin()),
            // No clause may have copied the pointer, and it should not be left as garbage.
            None if is_new(holder) && item.is_mapped() => DeviceAddress::new(item.origin() as u64),
            None => return Ok(()),
        };
        let (slot, start) =
            (block.translate(item.base), object.and(holder).map(|it| it.block.host));
        if let Some(holder) = start.and_then(|start| self.table.get_mut(start)) {
            holder.attached.insert(item.base);
        }
        self.write_pointer(target, site, item, slot, value)
    }
}

/// Refuses a section that no object could have, as when its pointer is null or its length negative.
#[inline]
fn check_section(item: &Item) -> Result {
    if item.begin >= HOST_ADDRESSES.start && item.range().end <= HOST_ADDRESSES.end {
        return Ok(());
    }
    Err(Error::BadSection { name: item.name, begin: item.begin, size: item.size.cast_signed() })
}
