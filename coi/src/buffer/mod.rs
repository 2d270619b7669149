//! Buffers: bytes that a device's functions work on.
//!
//! Work on a buffer takes effect in the order in which it was asked for, whichever pipeline or
//! thread asked, unless it only reads or touches other bytes.

mod deferred;
mod mapping;
pub(crate) mod order;
mod segment;
mod storage;
mod usage;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use mapping::HostMemory;
pub use mapping::Mapping;
pub use segment::{Segment, SegmentMapping, Side};
use storage::{Memory, Storage};

use crate::memory::{Arena, Block, Purpose};
use crate::process::Link;
use crate::{DeviceAddress, Error, Placement, Result, limits};

/// What is done with a buffer's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access {
    /// They are only read.
    Read,
    /// They are read and written.
    Write,
}

/// Where a buffer's current bytes are.
///
/// An ordinary buffer is one piece of shared memory, so it is always on `Both` sides, and wrapped
/// device memory is always on the `Device`. Wrapped host memory has two copies: calls, mappings and
/// [`Buffer::set_state`] move its bytes between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// Only in the host's memory.
    Host,
    /// Only in the device's memory.
    Device,
    /// In both.
    Both,
}

/// What a change of [`State`] does with the bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Contents {
    /// Copies them to the side that lacks them.
    Move,
    /// Copies nothing: whatever that side holds becomes the buffer's contents.
    Leave,
}

/// Bytes that belong to one [`Process`](crate::Process). Clones refer to the same bytes.
///
/// The memory is freed when the last clone and sub-buffer is dropped, and the calls that use it
/// have finished. A [pooled](Placement::Pooled) buffer of a page or more starts on a page.
#[derive(Clone)]
pub struct Buffer {
    storage: Arc<Storage>,
    offset: usize,
    length: usize,
}

impl Buffer {
    fn whole(link: &Arc<Link>, memory: Memory, length: usize) -> Self {
        // Copying data counts as using the device, even in a program that makes no call.
        if length > 0 {
            offlane_trace::note_offload();
        }
        Self { storage: Arc::new(Storage::new(link, memory, length)), offset: 0, length }
    }

    pub(crate) fn token(link: &Arc<Link>) -> Self {
        Self::whole(link, Memory::Token, 0)
    }

    fn shared(
        link: &Arc<Link>,
        size: usize,
        placement: Placement,
        fill: impl FnOnce(&Block),
    ) -> Result<Self> {
        link.check()?;
        if size == 0 {
            return Ok(Self::token(link));
        }
        let block = Arena::allocate(link, size, Purpose::Data, placement)?;
        fill(&block);
        Ok(Self::whole(link, Memory::Shared(Arc::new(block)), size))
    }

    pub(crate) fn zeroed(link: &Arc<Link>, size: usize, placement: Placement) -> Result<Self> {
        Self::shared(link, size, placement, Block::clear)
    }

    pub(crate) fn copied(link: &Arc<Link>, bytes: &[u8]) -> Result<Self> {
        Self::shared(link, bytes.len(), Placement::Pooled, |block| {
            block.warm();
            block.upload(0, bytes);
        })
    }

    pub(crate) fn over_host(link: &Arc<Link>, owner: Box<dyn AsMut<[u8]> + Send>) -> Result<Self> {
        link.check()?;
        let home = HostMemory::new(owner);
        let size = home.len();
        let copy = Arena::allocate(link, size, Purpose::Data, Placement::Pooled)?;
        copy.clear();
        Ok(Self::whole(link, Memory::Host { home, copy: Arc::new(copy) }, size))
    }

    pub(crate) fn over_device(
        link: &Arc<Link>,
        address: DeviceAddress,
        size: usize,
    ) -> Result<Self> {
        link.check()?;
        limits::check("bytes in a buffer", size, limits::BUFFER_BYTES)?;
        Ok(Self::whole(link, Memory::Device(address), size))
    }

    /// The size in bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.length
    }

    /// Whether it has no bytes. It still orders the calls that are given it.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// Where the device sees the first byte.
    #[inline]
    pub fn address(&self) -> DeviceAddress {
        self.storage.address().add(self.offset)
    }

    /// A buffer over `length` of these bytes, from `offset`.
    pub fn sub_buffer(&self, offset: usize, length: usize) -> Result<Self> {
        Ok(Self {
            offset: self.range(offset, length)?.start,
            length,
            storage: self.storage.clone(),
        })
    }

    /// Fills `bytes` from `offset`, after the calls that write there have finished.
    pub fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        let (storage, range) = (&*self.storage, self.range(offset, bytes.len())?);
        self.in_turn(
            &range,
            Access::Read,
            || storage.tracker.read(),
            |tracker| storage.read(&tracker, range.start, bytes),
        )
    }

    /// Copies `bytes` to `offset`, after the calls that read or write there have finished.
    pub fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        let (storage, range) = (&*self.storage, self.range(offset, bytes.len())?);
        self.in_turn(
            &range,
            Access::Write,
            || storage.tracker.write(),
            |mut tracker| storage.write(&mut tracker, range.start, bytes),
        )
    }

    /// Copies all of `source` to `offset`. They may overlap, and may belong to different processes.
    pub fn copy_from(&self, offset: usize, source: &Self) -> Result<()> {
        self.copy_after(&[], offset, source)?.wait()
    }

    /// Blocks until the work that has been queued on these bytes has finished.
    pub fn synchronize(&self) -> Result<()> {
        self.storage.settle(&self.extent(), Access::Write, || self.storage.tracker.read()).map(drop)
    }

    /// Whether [`synchronize`](Self::synchronize) would return at once.
    pub fn is_idle(&self) -> bool {
        let mut hazards = Vec::new();
        if self.link().is_usable() {
            self.storage.tracker.read().usage.hazards(
                &self.extent(),
                Access::Write,
                None,
                &mut hazards,
            );
        }
        hazards.is_empty()
    }

    /// Where the bytes will be once the queued work has finished. Sub-buffers share their state.
    pub fn state(&self) -> Result<State> {
        self.link().check()?;
        Ok(self.storage.tracker.read().state)
    }

    /// Waits for the queued work, and declares where the bytes are.
    pub fn set_state(&self, state: State, contents: Contents) -> Result<()> {
        let storage = &*self.storage;
        let mut tracker =
            storage.settle(&(0..usize::MAX), Access::Write, || storage.tracker.write())?;
        match storage.memory {
            Memory::Host { .. } => {
                if contents == Contents::Move {
                    storage.bring(&mut tracker, state);
                }
                tracker.state = state;
            }
            Memory::Device(_) if state != State::Device => {
                return Err(Error::Invalid(
                    "wrapped device memory has no host copy; read it instead".into(),
                ));
            }
            _ => {}
        }
        Ok(())
    }

    /// Waits for the calls that use this token, and refuses later ones.
    pub(crate) fn revoke(&self) -> Result<()> {
        let mut tracker =
            self.storage.settle(&self.extent(), Access::Write, || self.storage.tracker.write())?;
        tracker.check_callable()?;
        tracker.revoked = true;
        Ok(())
    }

    pub(crate) fn is_revoked(&self) -> bool {
        self.storage.tracker.read().revoked
    }

    #[inline]
    pub(crate) fn link(&self) -> &Arc<Link> {
        &self.storage.link
    }

    /// A range of this buffer, as offsets into the storage.
    fn range(&self, offset: usize, length: usize) -> Result<Range<usize>> {
        match offset.checked_add(length) {
            Some(end) if end <= self.length => Ok(self.offset + offset..self.offset + end),
            _ => Err(Error::OutOfRange { offset, length, size: self.length }),
        }
    }

    /// The range by which work on this buffer is ordered. It is never empty, so that empty buffers
    /// conflict too.
    #[inline]
    fn extent(&self) -> Range<usize> {
        self.offset..self.offset + self.length.max(1)
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer")
            .field("address", &self.address())
            .field("len", &self.length)
            .finish()
    }
}
