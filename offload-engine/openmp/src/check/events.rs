//! The checker as the observer of a device's mapping events.

use std::any::Any;

use coi::DeviceAddress;

use super::checker::Checker;
use crate::block::Block;
use crate::data::Environment;
use crate::error::Result;
use crate::item::Item;
use crate::observer::{Kernel, MappingObserver};
use crate::source::Site;
use crate::target::Target;
use crate::transfer::Transfer;

/// The observer for a device that has just started. There is one only under `offlane check`.
pub(crate) fn observer(target: &Target) -> Result<Option<Box<dyn MappingObserver>>> {
    Ok(Checker::start(target)?.map(|checker| Box::new(checker) as _))
}

impl Checker {
    /// The checker that observes `data`, if there is one.
    pub(super) fn of(data: &Environment) -> Option<&Self> {
        <dyn Any>::downcast_ref(data.observer.as_deref()?)
    }

    pub(super) fn of_mut(data: &mut Environment) -> Option<&mut Self> {
        <dyn Any>::downcast_mut(data.observer.as_deref_mut()?)
    }
}

impl MappingObserver for Checker {
    fn allocate(&mut self, target: &Target, block: &Block) -> Result<DeviceAddress> {
        self.add_block(target, block)
    }

    fn free(&mut self, target: &Target, block: &Block, site: Site) -> Result {
        self.before_removal(target, block.address.get(), site);
        self.remove_block(target, block, site)
    }

    fn mapped(&mut self, block: &Block, item: &Item, is_new: bool) {
        if is_new {
            self.name_part(block, item);
        } else {
            self.found.push(block.address.get());
        }
    }

    fn entered(&mut self) {
        self.snapshot_new_blocks();
        for start in self.found.drain(..) {
            self.blocks.get(start).into_iter().for_each(|it| it.is_shared = true);
        }
    }

    fn attached(&mut self, slot: DeviceAddress, value: DeviceAddress) {
        self.blocks.attached.insert(slot.get(), value.get());
    }

    fn before_copy(&mut self, target: &Target, transfer: &Transfer) -> Result {
        self.check_copy(target, transfer)?;
        self.before_transfer(target, transfer, &transfer.bytes());
        Ok(())
    }

    fn after_copy(&mut self, target: &Target, transfer: &Transfer) -> Result {
        self.record_copy(target, transfer)?;
        self.after_transfer(target, transfer, &transfer.bytes());
        Ok(())
    }

    fn before_launch(&mut self, target: &Target, kernel: &Kernel<'_>) -> Result {
        self.found.clear();
        self.begin_launch(target, kernel)
    }

    fn after_launch(&mut self, target: &Target) -> Result {
        self.end_launch(target)
    }

    fn variable_loaded(&mut self, target: &Target, block: &Block) {
        self.add_variable(target, block);
    }

    fn variable_unloaded(&mut self, target: &Target, block: &Block) -> Result {
        self.remove_variable(target, block)
    }
}
