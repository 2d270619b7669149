//! The memory behind a buffer and its sub-buffers, and copying bytes in and out of it.
//!
//! Invariants:
//! - Whoever copies either holds the tracker's lock, or has been ordered after all other work by
//!   the tracker.
//! - The memory outlives the calls that use it. If the storage is dropped first, their pipelines
//!   keep it.

use std::ops::{Deref, Range};
use std::sync::Arc;

use parking_lot::RwLock;

use super::mapping::HostMemory;
use super::usage::Usage;
use super::{Access, State};
use crate::memory::{Arena, Block, Purpose};
use crate::process::Link;
use crate::wire::control::Request;
use crate::{DeviceAddress, Error, Placement, Result};

/// Memory that only the device has mapped is copied through the arena in pieces of this size.
const RELAY_BYTES: usize = 4 << 20;

pub(super) enum Memory {
    /// No bytes at all. Such a buffer still orders the calls that are given it.
    Token,
    Shared(Arc<Block>),
    Host {
        home: HostMemory,
        copy: Arc<Block>,
    },
    Device(DeviceAddress),
}

pub(crate) struct Storage {
    pub(super) link: Arc<Link>,
    pub(super) memory: Memory,
    pub(super) size: usize,
    pub(super) tracker: RwLock<Tracker>,
}

pub(crate) struct Tracker {
    pub(super) usage: Usage,
    pub(super) state: State,
    pub(super) mappings: usize,
    /// Set in the token of an unloaded library.
    pub(super) revoked: bool,
}

impl Storage {
    pub(super) fn new(link: &Arc<Link>, memory: Memory, size: usize) -> Self {
        let state = match memory {
            Memory::Token | Memory::Shared(_) => State::Both,
            Memory::Host { .. } => State::Host,
            Memory::Device(_) => State::Device,
        };
        let tracker = Tracker { usage: Usage::default(), state, mappings: 0, revoked: false };
        Self { link: link.clone(), memory, size, tracker: RwLock::new(tracker) }
    }

    #[inline]
    pub(super) fn address(&self) -> DeviceAddress {
        match &self.memory {
            Memory::Token => DeviceAddress::new(0),
            Memory::Shared(block) | Memory::Host { copy: block, .. } => block.address(),
            Memory::Device(address) => *address,
        }
    }

    /// Locks the tracker at a moment when no unfinished work conflicts with `access` to `bytes`.
    pub(super) fn settle<Guard: Deref<Target = Tracker>>(
        &self,
        bytes: &Range<usize>,
        access: Access,
        lock: impl Fn() -> Guard,
    ) -> Result<Guard> {
        loop {
            if let Some(tracker) = self.try_settle(bytes, access, &lock)? {
                return Ok(tracker);
            }
        }
    }

    /// Locks the tracker if nothing conflicts now, and otherwise waits for what does.
    pub(super) fn try_settle<Guard: Deref<Target = Tracker>>(
        &self,
        bytes: &Range<usize>,
        access: Access,
        lock: impl Fn() -> Guard,
    ) -> Result<Option<Guard>> {
        self.link.check()?;
        let (tracker, mut hazards) = (lock(), Vec::new());
        tracker.usage.hazards(bytes, access, None, &mut hazards);
        if hazards.is_empty() {
            // The device's death also ends the calls, and may have left the bytes half written.
            return self.link.check().map(|()| Some(tracker));
        }
        drop(tracker);
        // If one of them fails, that is reported to whoever queued it.
        crate::Event::wait_all(&hazards, None);
        Ok(None)
    }

    pub(super) fn read(&self, tracker: &Tracker, offset: usize, bytes: &mut [u8]) -> Result<()> {
        match &self.memory {
            Memory::Token => {}
            Memory::Host { home, .. } if tracker.state != State::Device => home.read(offset, bytes),
            Memory::Shared(block) | Memory::Host { copy: block, .. } => {
                block.download(offset, bytes)
            }
            Memory::Device(address) => {
                let relay = self.relay(bytes.len())?;
                for (index, piece) in bytes.chunks_mut(RELAY_BYTES).enumerate() {
                    self.copy_on_device(
                        address.add(offset + index * RELAY_BYTES),
                        relay.address(),
                        piece.len(),
                    )?;
                    relay.download(0, piece);
                }
            }
        }
        Ok(())
    }

    pub(super) fn write(&self, tracker: &mut Tracker, offset: usize, bytes: &[u8]) -> Result<()> {
        match &self.memory {
            Memory::Token => {}
            Memory::Shared(block) => block.upload(offset, bytes),
            Memory::Host { home, copy } => {
                if tracker.state != State::Device {
                    home.write(offset, bytes);
                }
                if tracker.state != State::Host {
                    copy.upload(offset, bytes);
                }
            }
            Memory::Device(address) => {
                let relay = self.relay(bytes.len())?;
                for (index, piece) in bytes.chunks(RELAY_BYTES).enumerate() {
                    relay.upload(0, piece);
                    self.copy_on_device(
                        relay.address(),
                        address.add(offset + index * RELAY_BYTES),
                        piece.len(),
                    )?;
                }
            }
        }
        Ok(())
    }

    fn relay(&self, length: usize) -> Result<Block> {
        Arena::allocate(
            &self.link,
            length.min(RELAY_BYTES),
            Purpose::Bookkeeping,
            Placement::Pooled,
        )
    }

    fn copy_on_device(&self, from: DeviceAddress, to: DeviceAddress, length: usize) -> Result<()> {
        self.link.request(Request::Copy { from: from.get(), to: to.get(), length }, None).map(drop)
    }

    /// For wrapped host memory: copies to the side that lacks the bytes, if `wanted` includes it.
    pub(super) fn bring(&self, tracker: &mut Tracker, wanted: State) {
        let Memory::Host { home, copy } = &self.memory else { return };
        match (tracker.state, wanted) {
            (State::Host, State::Device | State::Both) => home.copy_to(copy),
            (State::Device, State::Host | State::Both) => home.copy_from(copy),
            _ => return,
        }
        tracker.state = State::Both;
    }

    /// Readies the bytes for `access` from `side`. A write leaves the other side's copy stale.
    #[inline]
    pub(super) fn prepare(&self, tracker: &mut Tracker, side: State, access: Access) {
        if let Memory::Host { .. } = self.memory {
            self.bring(tracker, side);
            if access == Access::Write {
                tracker.state = side;
            }
        }
    }
}

impl Tracker {
    /// Whether a call may be given this buffer.
    pub(super) fn check_callable(&self) -> Result<()> {
        if self.revoked {
            Err(Error::Invalid(
                "the library has been unloaded; load it again and look its functions up anew"
                    .into(),
            ))
        } else if self.mappings > 0 {
            Err(Error::Mapped)
        } else {
            Ok(())
        }
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        if let Memory::Shared(block) | Memory::Host { copy: block, .. } = &self.memory
            && self.link.is_usable()
        {
            for (pipeline, call) in self.tracker.get_mut().usage.unfinished() {
                pipeline.keep(call, block.clone());
            }
        }
    }
}
