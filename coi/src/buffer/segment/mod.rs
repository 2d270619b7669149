//! Segments, which are buffers with the rules of COI's C interface.
//!
//! Each process that shares a segment has a *view* of it: a [`Buffer`] over the same address, which
//! orders that process's calls. This module adds ordering between processes and with mappings. It
//! also has the copies, which in C ignore all ordering.

mod backing;
mod schedule;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use backing::{Backing, Shared};
use parking_lot::Mutex;
use schedule::Schedule;
pub use schedule::SegmentMapping;

use super::mapping::HostMemory;
use crate::memory::Pages;
use crate::{Buffer, DeviceAddress, Error, Process, Result};

/// One of the two places where a segment over host memory has its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The memory that was wrapped.
    Host,
    /// The copy that all of its devices share.
    Device,
}

/// Bytes that several processes can have, all at one address. Clones refer to the same bytes.
///
/// Calls and mappings take turns as they do on a [`Buffer`]. Reads, writes and copies do not: they
/// happen at once, even under a running call.
#[derive(Clone)]
pub struct Segment {
    allocation: Arc<Allocation>,
    /// One view for each process. There is at least one.
    views: Arc<[Buffer]>,
    bytes: Range<usize>,
}

struct Allocation {
    backing: Backing,
    views: Arc<[Buffer]>,
    schedule: Mutex<Schedule>,
}

impl Segment {
    /// `size` zeros that start on a page. With `same_address`, the host has them where the devices do.
    pub fn zeroed(processes: &[&Process], size: usize, same_address: bool) -> Result<Self> {
        let shared = share(processes, size, same_address)?;
        shared.pages.clear();
        Self::over(processes, shared.pages.address(), size, Backing::Shared(shared))
    }

    /// A segment over the host's `memory`. The devices work on a copy, which is brought up to date
    /// before a call.
    pub fn wrap_host(
        processes: &[&Process],
        memory: impl AsMut<[u8]> + Send + 'static,
    ) -> Result<Self> {
        let host_copy = HostMemory::new(Box::new(memory));
        let (size, shared) = (host_copy.len(), share(processes, host_copy.len(), false)?);
        Self::over(processes, shared.pages.address(), size, Backing::mirrored(host_copy, shared))
    }

    /// A segment over memory that the device got by its own means, as in [`Process::wrap_device`].
    pub fn wrap_device(process: &Process, address: DeviceAddress, size: usize) -> Result<Self> {
        Self::over(&[process], address, size, Backing::Device(process.wrap_device(address, size)?))
    }

    fn over(
        processes: &[&Process],
        address: DeviceAddress,
        size: usize,
        backing: Backing,
    ) -> Result<Self> {
        let views = processes.iter().map(|process| process.wrap_device(address, size));
        let views: Arc<[Buffer]> = views.collect::<Result<_>>()?;
        let allocation = Allocation { backing, views: views.clone(), schedule: Mutex::default() };
        Ok(Self { allocation: Arc::new(allocation), views, bytes: 0..size })
    }

    /// A segment over `length` of these bytes, from `offset`.
    pub fn part(&self, offset: usize, length: usize) -> Result<Self> {
        let bytes = self.range(offset, length)?;
        let views = self.views.iter().map(|view| view.sub_buffer(offset, length));
        Ok(Self {
            allocation: self.allocation.clone(),
            views: views.collect::<Result<_>>()?,
            bytes,
        })
    }

    /// The size in bytes.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Where the devices see the first byte.
    pub fn address(&self) -> DeviceAddress {
        self.views[0].address()
    }

    /// Whether the two have any bytes in common.
    pub fn overlaps(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.allocation, &other.allocation) && meet(&self.bytes, &other.bytes)
    }

    /// Fills `bytes` from `offset`.
    pub fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        let start = self.range(offset, bytes.len())?.start;
        self.check()?;
        self.allocation.backing.read(start, bytes)
    }

    /// Copies `bytes` to `offset`.
    pub fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        let start = self.range(offset, bytes.len())?.start;
        self.check()?;
        self.allocation.backing.write(start, bytes)
    }

    /// Copies all of `source` to `offset`.
    pub fn copy_from(&self, offset: usize, source: &Self) -> Result<()> {
        let start = self.range(offset, source.size())?.start;
        self.check().and(source.check())?;
        self.allocation.backing.copy_from(start, &source.allocation.backing, &source.bytes)
    }

    /// Fails only if every process has crashed. The bytes can still be used after an orderly
    /// shutdown.
    fn check(&self) -> Result<()> {
        let verdicts = self.views.iter().map(|view| match view.link().check() {
            Err(Error::Stopped) => Ok(()),
            kill_cause => kill_cause,
        });
        verdicts.reduce(Result::or).unwrap_or(Ok(()))
    }

    /// A range of this segment, as offsets into the whole.
    fn range(&self, offset: usize, length: usize) -> Result<Range<usize>> {
        self.views[0].range(offset, length)
    }
}

fn share(processes: &[&Process], size: usize, same_address: bool) -> Result<Shared> {
    let pages = match processes {
        [] => return Err(Error::Invalid("a segment needs at least one process".into())),
        [process] if !same_address => Pages::pooled(process, size)?,
        _ => Pages::common(processes, size)?,
    };
    Ok(Shared { pages: Arc::new(pages), link: processes[0].link().clone() })
}

fn meet(left: &Range<usize>, right: &Range<usize>) -> bool {
    left.start < right.end && right.start < left.end
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let (Backing::Shared(shared) | Backing::Mirrored(shared, _)) = &self.backing else {
            return;
        };
        for view in self.views.iter().filter(|view| view.link().is_usable()) {
            for (pipeline, call) in view.storage.tracker.read().usage.unfinished() {
                pipeline.keep(call, shared.pages.clone());
            }
        }
    }
}

impl fmt::Debug for Segment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Segment")
            .field("address", &self.address())
            .field("size", &self.size())
            .finish()
    }
}
