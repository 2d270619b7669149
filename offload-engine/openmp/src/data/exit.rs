//! The end of a region, `target exit data` and `target update`.

use std::sync::Arc;

use super::enter::Holders;
use super::{Environment, Mapping, Region, strided};
use crate::error::Result;
use crate::item::{Item, MapType};
use crate::source::Site;
use crate::target::Target;
use crate::transfer::Direction;

impl Environment {
    /// The exit of a `target` construct, which gives up just what its entry took.
    #[inline]
    pub(crate) fn exit_region(
        &mut self,
        target: &Target,
        site: Site,
        items: &[Item],
        region: &Region,
    ) -> Result {
        self.unmap(target, site, items, &region.holders, region.directive)?;
        region.privates.iter().try_for_each(|block| self.release(target, block, site))
    }

    /// The exit of a data directive.
    pub(crate) fn exit(&mut self, target: &Target, site: Site, items: &[Item]) -> Result {
        let mut holders = Holders::new();
        for item in items {
            self.require_presence(item)?;
            holders.push(if item.is_mapped() { self.holder(item, site) } else { None });
        }
        self.unmap(target, site, items, &holders, self.directive)
    }

    /// Unmaps `items`. A mapping that was created after the directive `entry` is left alone, since it has replaced
    /// one that was deleted.
    #[inline]
    fn unmap(
        &mut self,
        target: &Target,
        site: Site,
        items: &[Item],
        holders: &Holders,
        entry: u64,
    ) -> Result {
        self.directive += 1;
        let directive = self.directive;
        let held =
            || items.iter().zip(holders).filter_map(|(item, holder)| Some((item, (*holder)?)));
        for (item, start) in held() {
            let Some(mapping) = self.table.get_mut(start).filter(|it| it.created_by <= entry)
            else {
                continue;
            };
            let count = mapping.count_for(item);
            let is_first = std::mem::replace(&mut count.directive, directive) != directive;
            if item.kind.contains(MapType::DELETE) {
                count.references = 0;
            } else if is_first {
                count.references = count.references.saturating_sub(1);
            }
        }
        for (item, start) in held().filter(|(item, _)| item.kind.contains(MapType::FROM)) {
            let is_always = item.kind.contains(MapType::ALWAYS);
            if self
                .table
                .get_mut(start)
                .is_some_and(|mapping| is_always || mapping.is_unreferenced())
            {
                self.copy_item(target, site, item, Direction::FromDevice, start)?;
            }
        }
        held().try_for_each(|(_, start)| self.remove_if_unreferenced(target, site, start))
    }

    fn remove_if_unreferenced(&mut self, target: &Target, site: Site, start: usize) -> Result {
        let is_unreferenced =
            self.table.get_mut(start).is_some_and(|mapping| mapping.is_unreferenced());
        let Some(mapping) = is_unreferenced.then(|| self.table.remove(start)).flatten() else {
            return Ok(());
        };
        if let Some(block) = mapping.span.map_or(Some(mapping.block), Arc::into_inner) {
            self.release(target, &block, site)?;
        }
        for &pointer in &mapping.pointers {
            if let Some(held) = self.table.get_mut(pointer).map(|it| &mut it.counts[Mapping::HELD])
            {
                held.references = held.references.saturating_sub(1);
            }
            self.remove_if_unreferenced(target, site, pointer)?;
        }
        Ok(())
    }

    /// `target update`.
    pub(crate) fn update(&mut self, target: &Target, site: Site, items: &[Item]) -> Result {
        for item in items {
            if item.kind.contains(MapType::STRIDED) {
                let fits = |span: &Item| self.find(span).is_some_and(|it| it.block.holds(span));
                let section = strided::Section::of(item, fits)?;
                self.require_presence(&section.span())?;
                section.runs().try_for_each(|run| self.update_item(target, site, &run))?;
            } else {
                self.require_presence(item)?;
                self.update_item(target, site, item)?;
            }
        }
        Ok(())
    }

    fn update_item(&mut self, target: &Target, site: Site, item: &Item) -> Result {
        let Some(start) = item.is_mapped().then(|| self.holder(item, site)).flatten() else {
            return Ok(());
        };
        for (bit, direction) in
            [(MapType::TO, Direction::ToDevice), (MapType::FROM, Direction::FromDevice)]
        {
            if item.kind.contains(bit) {
                self.copy_item(target, site, item, direction, start)?;
            }
        }
        Ok(())
    }
}
