//! The events of a device's data environment, for whatever wants to follow them.
//!
//! The checker is the only observer. This trait keeps the mapping code independent of it. Every method
//! is called with the device locked, and an error from one fails the directive.

use std::any::Any;

use coi::DeviceAddress;

use crate::block::Block;
use crate::error::Result;
use crate::item::Item;
use crate::source::Site;
use crate::target::Target;
use crate::transfer::Transfer;

/// A launch whose data is mapped.
pub(crate) struct Kernel<'a> {
    pub(crate) site: Site,
    pub(crate) symbol: &'a str,
    pub(crate) items: &'a [Item],
    /// The kernel's argument for each item that is a parameter, in order.
    pub(crate) words: &'a [u64],
}

pub(crate) trait MappingObserver: Any + Send {
    /// Chooses the device address of a new block. The observer takes the place of the heap's allocator.
    fn allocate(&mut self, target: &Target, block: &Block) -> Result<DeviceAddress>;

    /// The directive at `site` frees a block that [`allocate`](Self::allocate) has placed.
    fn free(&mut self, target: &Target, block: &Block, site: Site) -> Result;

    /// A directive maps `item`, which lies in `block`. If `is_new`, this directive has created the block.
    fn mapped(&mut self, block: &Block, item: &Item, is_new: bool);

    /// A data directive has made all its mappings.
    fn entered(&mut self);

    /// The device's copy of the pointer at `slot` has been given `value`.
    fn attached(&mut self, slot: DeviceAddress, value: DeviceAddress);

    fn before_copy(&mut self, target: &Target, transfer: &Transfer) -> Result;

    fn after_copy(&mut self, target: &Target, transfer: &Transfer) -> Result;

    /// This thread is about to run `kernel`.
    fn before_launch(&mut self, target: &Target, kernel: &Kernel<'_>) -> Result;

    /// This thread's kernel has ended, and its data is still mapped.
    fn after_launch(&mut self, target: &Target) -> Result;

    /// An image has been loaded, and `block` is one of its `declare target` variables.
    fn variable_loaded(&mut self, target: &Target, block: &Block);

    /// The image that holds this variable is about to be unloaded.
    fn variable_unloaded(&mut self, target: &Target, block: &Block) -> Result;
}
