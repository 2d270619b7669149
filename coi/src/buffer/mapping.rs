//! The two cases in which the host reaches a buffer through a raw pointer: mappings, and wrapped
//! host memory.

#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut, Range};
use std::ptr::NonNull;

use offlane_channel::SharedMemory;
use offlane_trace::{Transfer, transfer};

use super::storage::Memory;
use super::{Access, Buffer, State};
use crate::memory::Block;
use crate::{Error, Result};

type Owner = dyn AsMut<[u8]> + Send;

/// Bytes that were borrowed once from their owner. The owner is not used again until it is dropped.
///
/// The lock of the buffer's tracker makes writes exclusive. Ranges have been checked against the
/// buffer's size.
pub(super) struct HostMemory {
    bytes: NonNull<[u8]>,
    owner: NonNull<Owner>,
}

// SAFETY: the owner is `Send`, and is used only through `&mut self`, to drop it.
unsafe impl Send for HostMemory {}
// SAFETY: as above, and the tracker's lock orders access to the bytes.
unsafe impl Sync for HostMemory {}

impl HostMemory {
    pub(super) fn new(owner: Box<Owner>) -> Self {
        let mut owner = NonNull::from(Box::leak(owner));
        // SAFETY: the pointer came from a box just now, and has no alias.
        Self { bytes: unsafe { owner.as_mut() }.as_mut().into(), owner }
    }

    pub(super) fn len(&self) -> usize {
        self.bytes.len()
    }

    pub(super) fn pointer(&self, offset: usize, length: usize) -> *mut u8 {
        assert!(offset <= self.len() && length <= self.len() - offset);
        self.bytes.as_ptr().cast::<u8>().wrapping_add(offset)
    }

    pub(super) fn read(&self, offset: usize, bytes: &mut [u8]) {
        // SAFETY: in bounds, and nobody writes meanwhile.
        unsafe { bytes.as_mut_ptr().copy_from(self.pointer(offset, bytes.len()), bytes.len()) }
    }

    pub(super) fn write(&self, offset: usize, bytes: &[u8]) {
        // SAFETY: in bounds, and nobody else reads or writes meanwhile.
        unsafe { bytes.as_ptr().copy_to(self.pointer(offset, bytes.len()), bytes.len()) }
    }

    /// Lends `length` bytes at `offset` to `read`.
    pub(super) fn with<T>(&self, offset: usize, length: usize, read: impl FnOnce(&[u8]) -> T) -> T {
        // SAFETY: in bounds, the owner keeps the bytes alive, and nobody writes meanwhile.
        read(unsafe { std::slice::from_raw_parts(self.pointer(offset, length), length) })
    }

    /// Lends `length` bytes at `offset` to `write`.
    pub(super) fn with_mut<T>(
        &self,
        offset: usize,
        length: usize,
        write: impl FnOnce(&mut [u8]) -> T,
    ) -> T {
        // SAFETY: in bounds, the owner keeps the bytes alive, and nobody else uses them meanwhile.
        write(unsafe { std::slice::from_raw_parts_mut(self.pointer(offset, length), length) })
    }

    pub(super) fn copy_to(&self, block: &Block) {
        self.with(0, self.len(), |bytes| block.upload(0, bytes));
    }

    pub(super) fn copy_from(&self, block: &Block) {
        self.with_mut(0, self.len(), |bytes| block.download(0, bytes));
    }
}

impl Drop for HostMemory {
    fn drop(&mut self) {
        // SAFETY: `new` leaked this box, and the borrow of its bytes ends here.
        drop(unsafe { Box::from_raw(self.owner.as_ptr()) });
    }
}

/// Part of a [`Buffer`], as a slice in the host. Calls refuse the buffer until this is dropped.
#[derive(Debug)]
pub struct Mapping {
    bytes: NonNull<[u8]>,
    buffer: Buffer,
}

// SAFETY: acts as a `&mut [u8]` beside a `Buffer`, and both are `Send` and `Sync`.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Buffer {
    /// Maps `length` bytes at `offset` into the host, after the calls that conflict have finished.
    ///
    /// Nothing is copied, except that wrapped host memory is brought up to date. Wrapped device
    /// memory cannot be mapped.
    ///
    /// # Safety
    /// While the mapping lives:
    /// - The device does not write to these bytes. No call is given them, but nothing can stop a
    ///   stray pointer there, so this is trust in the device's code.
    /// - The host does not reach them another way, unless both ways only read. For wrapped host
    ///   memory, it does not change the buffer's state either.
    /// - It is written through only if `access` is [`Access::Write`].
    pub unsafe fn map(&self, offset: usize, length: usize, access: Access) -> Result<Mapping> {
        let (storage, bytes) = (&*self.storage, self.range(offset, length)?);
        let (start, affected) = match &storage.memory {
            Memory::Token => (NonNull::dangling().as_ptr(), bytes),
            Memory::Shared(block) => (shared_pointer(block, &bytes), bytes),
            Memory::Host { home, .. } => (home.pointer(bytes.start, length), 0..storage.size),
            Memory::Device(_) => {
                return Err(Error::Invalid(
                    "wrapped device memory cannot be mapped; read or write it".into(),
                ));
            }
        };
        let mut tracker = storage.settle(&affected, access, || storage.tracker.write())?;
        storage.prepare(&mut tracker, State::Host, access);
        tracker.mappings += 1;
        let bytes = NonNull::slice_from_raw_parts(
            NonNull::new(start).unwrap_or(NonNull::dangling()),
            length,
        );
        Ok(Mapping { bytes, buffer: self.clone() })
    }
}

fn shared_pointer(block: &Block, bytes: &Range<usize>) -> *mut u8 {
    let (memory, offset) = block.place();
    memory.pointer(offset + bytes.start, bytes.len())
}

/// Copies `length` bytes between places in shared memory, which may overlap.
pub(super) fn copy_between(
    from: (&SharedMemory, usize),
    to: (&SharedMemory, usize),
    length: usize,
) {
    let pointer = |(memory, offset): (&SharedMemory, usize)| memory.pointer(offset, length);
    // SAFETY: both ranges are inside live mappings, and no reference to them is formed.
    transfer(Transfer::BetweenBuffers, length, || unsafe {
        pointer(from).copy_to(pointer(to), length)
    });
}

impl Deref for Mapping {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: `buffer` keeps the bytes alive, and the caller of `map` rules out other writers.
        unsafe { self.bytes.as_ref() }
    }
}

impl DerefMut for Mapping {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: `buffer` keeps the bytes alive, and the caller of `map` rules out other users.
        unsafe { self.bytes.as_mut() }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if self.buffer.link().origin.is_here() {
            self.buffer.storage.tracker.write().mappings -= 1;
        }
    }
}
