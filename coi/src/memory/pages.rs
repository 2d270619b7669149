//! The whole pages behind a [`Segment`](crate::raw::Segment), which every device has at one address.
//!
//! For one device they come from its pool. Otherwise they are a file of their own, at an address
//! that the host and the devices all had free.

use std::fs::File;
use std::os::fd::AsFd;
use std::sync::{Arc, Weak};

use offlane_channel::{PAGE, SharedMemory};

use super::{Arena, Block, Fixed, Purpose};
use crate::fork::Origin;
use crate::process::Link;
use crate::wire::control::Request;
use crate::{DeviceAddress, Error, Placement, Process, Result, limits};

/// Where to look when the host's own choice is taken: far from both the heap and the libraries.
const HINT_STEP: u64 = 1 << 41;
const HINTS: u64 = 60;

#[derive(Debug)]
pub(crate) enum Pages {
    Pooled(Block),
    Common(Common),
}

#[derive(Debug)]
pub(crate) struct Common {
    memory: SharedMemory,
    origin: Origin,
    address: u64,
    /// A second mapping in the host, at `address`, unless `memory` is already there.
    alias: Option<Fixed>,
    mapped_in: Vec<Weak<Link>>,
}

impl Pages {
    /// At least `size` bytes from the pool of `process`, as their last user left them.
    pub(crate) fn pooled(process: &Process, size: usize) -> Result<Self> {
        process.check()?;
        limits::check("bytes in a buffer", size, limits::BUFFER_BYTES)?;
        let size = size.max(1).next_multiple_of(PAGE);
        Arena::allocate(process.link(), size, Purpose::Data, Placement::Pooled).map(Self::Pooled)
    }

    /// At least `size` zeros at the same address in the host and in each of `processes`.
    pub(crate) fn common(processes: &[&Process], size: usize) -> Result<Self> {
        limits::check("bytes in a buffer", size, limits::BUFFER_BYTES)?;
        super::check_supply(size, 0)?;
        let (memory, file) = SharedMemory::create("offlane-segment", size)
            .map_err(|error| Error::out_of_memory(size, error))?;
        let (address, origin) = (memory.address(), Origin::here());
        let mut common = Common { memory, origin, address, alias: None, mapped_in: Vec::new() };
        for attempt in 1..=HINTS {
            match common.offer(processes, &file) {
                Err(Error::Refused(_)) => common.withdraw(),
                outcome => return outcome.map(|()| Self::Common(common)),
            }
            let alias = Fixed::near(&file, attempt * HINT_STEP)
                .map_err(|error| Error::out_of_memory(size, error))?;
            (common.address, common.alias) = (alias.address(), Some(alias));
        }
        Err(Error::out_of_memory(size, "no address is free in all of the processes"))
    }

    /// Zeroes new pages.
    pub(crate) fn clear(&self) {
        if let Self::Pooled(block) = self {
            block.clear();
        }
    }

    /// Where the devices see the first byte.
    pub(crate) fn address(&self) -> DeviceAddress {
        match self {
            Self::Pooled(block) => block.address(),
            Self::Common(common) => DeviceAddress::new(common.address),
        }
    }

    /// The mapping that the pages are in, and their offset there.
    pub(crate) fn place(&self) -> (&SharedMemory, usize) {
        match self {
            Self::Pooled(block) => (block.place().0, block.place().1),
            Self::Common(common) => (&common.memory, 0),
        }
    }

    /// Where the host's user sees the first byte.
    pub(crate) fn pointer(&self) -> *mut u8 {
        match self {
            Self::Pooled(block) => block.place().0.pointer(block.place().1, 0),
            Self::Common(common) => std::ptr::with_exposed_provenance_mut(common.address as usize),
        }
    }
}

impl Common {
    fn offer(&mut self, processes: &[&Process], file: &File) -> Result<()> {
        for link in processes.iter().map(|process| process.link()) {
            let weak = Arc::downgrade(link);
            if !self.mapped_in.iter().any(|other| other.ptr_eq(&weak)) {
                link.request(Request::MapAt { address: self.address }, Some(file.as_fd()))?;
                self.mapped_in.push(weak);
            }
        }
        Ok(())
    }

    fn withdraw(&mut self) {
        for link in self.mapped_in.drain(..).filter_map(|link| link.upgrade()) {
            link.unmap_later(DeviceAddress::new(self.address));
        }
    }
}

impl Drop for Common {
    fn drop(&mut self) {
        if self.origin.is_here() {
            self.withdraw();
            self.memory.discard();
        }
    }
}
