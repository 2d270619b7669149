//! Typed memory that tasks share.
//!
//! A lock serialises the host's accesses, so safe code cannot race. Kernels take no lock. Instead,
//! whoever makes a call promises that dependencies keep the kernel from racing with other accesses.

#![allow(unsafe_code)]

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use bytemuck::Pod;
use offlane_hsa::{Agent, AgentKind};
use parking_lot::RecursiveRwLock;

use crate::Result;

struct Storage<T> {
    address: u64,
    len: usize,
    owner: Agent,
    memory: RecursiveRwLock<offlane_hsa::Buffer<T>>,
}

/// An array in one [`Memory`](crate::Memory). Clones share it, and a call keeps it alive.
///
/// Its methods copy on the calling thread. To copy as a task, call them in one:
/// `group.spawn(|| there.copy_from(&here))`.
pub struct Buffer<T>(Arc<Storage<T>>);

impl<T: Pod + Send + Sync> Buffer<T> {
    pub(crate) fn new(memory: offlane_hsa::Buffer<T>) -> Self {
        let (address, len, owner) = (memory.address(), memory.len(), memory.pool().owner().clone());
        Self(Arc::new(Storage { address, len, owner, memory: RecursiveRwLock::new(memory) }))
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.0.len
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.0.len == 0
    }

    /// Its address, as kernels see it.
    pub fn address(&self) -> u64 {
        self.0.address
    }

    /// Copies `values` in, from element `offset` on.
    pub fn write(&self, offset: usize, values: &[T]) -> Result<()> {
        Ok(self.0.memory.write().write(offset, values)?)
    }

    /// Copies elements out, from `offset` on.
    pub fn read(&self, offset: usize, values: &mut [T]) -> Result<()> {
        Ok(self.0.memory.read().read(offset, values)?)
    }

    /// Copies every element out.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        Ok(self.0.memory.read().to_vec()?)
    }

    /// Copies all of `source` to the start of this buffer.
    pub fn copy_from(&self, source: &Self) -> Result<()> {
        let (to, from) = (&self.0.memory, &source.0.memory);
        // Locking by address lets copies in both directions run at once.
        let (mut to, from) = match Arc::as_ptr(&self.0).cmp(&Arc::as_ptr(&source.0)) {
            std::cmp::Ordering::Equal => return Ok(()),
            std::cmp::Ordering::Less => (to.write(), from.read()),
            std::cmp::Ordering::Greater => {
                let from = from.read();
                (to.write(), from)
            }
        };
        Ok(to.copy_from(&from)?)
    }

    /// Shows `look` the elements: in place if a CPU owns them, or else a copy. The buffer is locked
    /// for reading meanwhile, as by an `RwLock`.
    pub fn with<R>(&self, look: impl FnOnce(&[T]) -> R) -> Result<R> {
        let memory = self.0.memory.read();
        if !self.is_in_place() {
            return Ok(look(&memory.to_vec()?));
        }
        // SAFETY: the memory is the host's, aligned and initialised, and the lock keeps writers out.
        Ok(look(unsafe { std::slice::from_raw_parts(memory.as_ptr(), memory.len()) }))
    }

    /// As [`Self::with`], but locked for writing, and a copy is written back.
    pub fn with_mut<R>(&self, change: impl FnOnce(&mut [T]) -> R) -> Result<R> {
        let mut memory = self.0.memory.write();
        if !self.is_in_place() {
            let mut values = memory.to_vec()?;
            let result = change(&mut values);
            return Ok(memory.write(0, &values).map(|()| result)?);
        }
        // SAFETY: as in `with`, and the lock keeps readers out too.
        Ok(change(unsafe { std::slice::from_raw_parts_mut(memory.as_ptr(), memory.len()) }))
    }

    fn is_in_place(&self) -> bool {
        self.0.owner.kind() == AgentKind::Cpu
            && self.0.address.is_multiple_of(align_of::<T>() as u64)
    }

    pub(crate) fn owner(&self) -> &Agent {
        &self.0.owner
    }

    pub(crate) fn erase(&self) -> Arc<dyn Any + Send + Sync> {
        self.0.clone()
    }

    pub(crate) fn recover(erased: &Arc<dyn Any + Send + Sync>) -> Option<Self> {
        erased.clone().downcast().ok().map(Self)
    }
}

impl<T> Clone for Buffer<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Storage { address, len, owner, .. } = &*self.0;
        write!(f, "Buffer({len} elements at {address:#x} on {})", owner.name())
    }
}
