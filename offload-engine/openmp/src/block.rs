//! A piece of device memory, and what it is for.

use coi::DeviceAddress;

use crate::error::Error;
use crate::item::{Item, MapType};
use crate::source::{Name, Site};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// The counterpart of host memory.
    Mapped,
    /// One kernel's `firstprivate` copy.
    Private,
    /// From `omp_target_alloc`. It has no host address.
    Allocated,
    /// A `declare target` variable, which is part of its image.
    Variable,
    /// The program's own device memory, given to `omp_target_associate_ptr`, or an `indirect` function.
    Associated,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Block {
    pub(crate) address: DeviceAddress,
    pub(crate) size: usize,
    /// The host address of the first byte.
    pub(crate) host: usize,
    /// The [origin](Item::origin) of the item that it was made for.
    pub(crate) base: usize,
    pub(crate) kind: MapType,
    pub(crate) name: Name,
    /// The directive that made it.
    pub(crate) site: Site,
    pub(crate) purpose: Purpose,
}

impl Block {
    /// A block for `item` that has no address yet.
    #[inline]
    pub(crate) fn new(item: &Item, site: Site, purpose: Purpose) -> Self {
        let &Item { begin: host, size, kind, name, .. } = item;
        let address = DeviceAddress::new(0);
        Self { address, size, host, base: item.origin(), kind, name, site, purpose }
    }

    /// Whether none of `item` lies outside it.
    #[inline]
    pub(crate) fn holds(&self, item: &Item) -> bool {
        item.size == 0 || (self.host <= item.begin && item.range().end <= self.host + self.size)
    }

    /// The error for an item of which it holds only a part.
    #[cold]
    pub(crate) fn clash_with(&self, item: &Item) -> Error {
        let mapped = self.host..self.host + self.size;
        Error::PartlyMapped { name: item.name, wanted: item.range(), other: self.name, mapped }
    }

    /// The device address that corresponds to `host`, which may lie outside the block.
    #[inline]
    pub(crate) fn translate(&self, host: usize) -> DeviceAddress {
        DeviceAddress::new(self.address.get().wrapping_add(host.wrapping_sub(self.host) as u64))
    }
}
