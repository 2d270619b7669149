//! Where a segment's bytes are, and moving them. Ranges have been checked by the caller.
//!
//! Invariants: wrapped host memory is touched only under its lock, and no thread holds two.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use offlane_channel::SharedMemory;
use offlane_trace::{Transfer, transfer};
use parking_lot::Mutex;

use super::Side;
use crate::buffer::mapping::{HostMemory, copy_between};
use crate::memory::{Pages, copy, zeroed_vec};
use crate::process::Link;
use crate::{Access, Buffer, Contents, Result, State};

pub(super) enum Backing {
    Shared(Shared),
    Mirrored(Shared, Mutex<HostCopy>),
    /// Device memory. No call is given this `Buffer`, so reading and writing it never waits for a
    /// call.
    Device(Buffer),
}

pub(super) struct Shared {
    pub(super) pages: Arc<Pages>,
    /// The process whose setting says how many threads copy.
    pub(super) link: Arc<Link>,
}

pub(super) struct HostCopy {
    pub(super) memory: HostMemory,
    state: State,
}

impl Shared {
    fn place(&self, offset: usize) -> (&SharedMemory, usize) {
        let (memory, start) = self.pages.place();
        (memory, start + offset)
    }

    fn read(&self, offset: usize, bytes: &mut [u8]) {
        let (memory, offset) = self.place(offset);
        copy::download(memory, offset, bytes, || self.link.arena.copy_threads.load(Relaxed));
    }

    fn write(&self, offset: usize, bytes: &[u8]) {
        let (memory, offset) = self.place(offset);
        copy::upload(memory, offset, bytes, || self.link.arena.copy_threads.load(Relaxed));
    }
}

impl Side {
    /// The state in which only this side has the bytes, and the opposite side.
    fn alone_and_other(self) -> (State, Self) {
        match self {
            Self::Host => (State::Host, Self::Device),
            Self::Device => (State::Device, Self::Host),
        }
    }
}

impl HostCopy {
    /// Copies the bytes to `side`, unless it has them.
    fn bring(&mut self, shared: &Shared, side: Side) {
        let size = self.memory.len();
        match (self.state, side) {
            (State::Host, Side::Device) => {
                self.memory.with(0, size, |bytes| shared.write(0, bytes))
            }
            (State::Device, Side::Host) => {
                self.memory.with_mut(0, size, |bytes| shared.read(0, bytes))
            }
            _ => return,
        }
        self.state = State::Both;
    }
}

impl Backing {
    pub(super) fn mirrored(memory: HostMemory, shared: Shared) -> Self {
        Self::Mirrored(shared, Mutex::new(HostCopy { memory, state: State::Host }))
    }

    pub(super) fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        match self {
            Self::Shared(shared) => shared.read(offset, bytes),
            Self::Mirrored(shared, host_copy) => match &*host_copy.lock() {
                HostCopy { state: State::Device, .. } => shared.read(offset, bytes),
                HostCopy { memory, .. } => {
                    transfer(Transfer::FromDevice, bytes.len(), || memory.read(offset, bytes))
                }
            },
            Self::Device(buffer) => buffer.read(offset, bytes)?,
        }
        Ok(())
    }

    pub(super) fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        match self {
            Self::Shared(shared) => shared.write(offset, bytes),
            Self::Mirrored(shared, host_copy) => match &*host_copy.lock() {
                HostCopy { state: State::Host, memory } => {
                    transfer(Transfer::ToDevice, bytes.len(), || memory.write(offset, bytes))
                }
                HostCopy { state: State::Device, .. } => shared.write(offset, bytes),
                HostCopy { state: State::Both, memory } => {
                    shared.write(offset, bytes);
                    memory.write(offset, bytes);
                }
            },
            Self::Device(buffer) => buffer.write(offset, bytes)?,
        }
        Ok(())
    }

    pub(super) fn copy_from(
        &self,
        offset: usize,
        source: &Self,
        from: &Range<usize>,
    ) -> Result<()> {
        let length = from.len();
        if let (Self::Shared(source), Self::Shared(target)) = (source, self) {
            copy_between(source.place(from.start), target.place(offset), length);
            return Ok(());
        }
        if let (Self::Mirrored(_, host_copy), Self::Shared(_) | Self::Device(_)) = (source, self)
            && let HostCopy { state: State::Host | State::Both, memory } = &*host_copy.lock()
        {
            return memory.with(from.start, length, |bytes| self.write(offset, bytes));
        }
        if let (Self::Shared(_) | Self::Device(_), Self::Mirrored(_, host_copy)) = (source, self)
            && let HostCopy { state: State::Host, memory } = &*host_copy.lock()
        {
            return memory.with_mut(offset, length, |bytes| source.read(from.start, bytes));
        }
        let mut bytes = zeroed_vec(length)?;
        source.read(from.start, &mut bytes)?;
        self.write(offset, &bytes)
    }

    /// Readies the bytes for `access` from `side`. A write leaves the other side's copy stale.
    pub(super) fn prepare(&self, side: Side, access: Access) {
        let Self::Mirrored(shared, host_copy) = self else { return };
        let mut host_copy = host_copy.lock();
        host_copy.bring(shared, side);
        if access == Access::Write {
            host_copy.state = side.alone_and_other().0;
        }
    }

    /// Declares `side` valid or not. The last valid copy stays valid.
    pub(super) fn set_valid(&self, side: Side, valid: bool, contents: Contents) {
        let Self::Mirrored(shared, host_copy) = self else { return };
        let (mut host_copy, (alone, other)) = (host_copy.lock(), side.alone_and_other());
        if contents == Contents::Move {
            host_copy.bring(shared, if valid { side } else { other });
        }
        if host_copy.state != alone {
            host_copy.state = if valid { State::Both } else { other.alone_and_other().0 };
        }
    }
}
