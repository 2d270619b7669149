//! Data regions: host slices that have a copy on the device for as long as a guard lives.
//!
//! The rules are OpenMP's. Mappings are counted; only the first copies in and only the last copies
//! out, unless told `always`. Bytes move only through the guard's own borrow, so forgetting a guard
//! leaves a stale mapping and nothing worse.

use std::fmt;
use std::ops::{Deref, RangeBounds};
use std::sync::Arc;

use coi::raw::ProcessExt;

use crate::argument::sealed::Token;
use crate::argument::{bytes_of, bytes_of_mut};
use crate::instance::Instance;
use crate::{Buffer, Element, Error, Result};

/// What a data region copies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Map {
    to: bool,
    from: bool,
    always: bool,
}

impl Map {
    /// Nothing: the device gets zeros to work in.
    pub const ALLOC: Self = Self { to: false, from: false, always: false };
    /// The host's elements, at the start.
    pub const TO: Self = Self { to: true, ..Self::ALLOC };
    /// The device's elements, at the end.
    pub const FROM: Self = Self { from: true, ..Self::ALLOC };
    /// Both.
    pub const TO_FROM: Self = Self { from: true, ..Self::TO };

    /// Copies even inside another region of the same elements.
    pub const fn always(self) -> Self {
        Self { always: true, ..self }
    }
}

/// The host slice of a region: `&[T]`, or `&mut [T]` if anything is to be copied back.
pub trait HostSide: Deref<Target = [Self::Element]> {
    /// The type of its elements.
    type Element: Element;

    #[doc(hidden)]
    fn writable(&mut self, _: Token) -> Option<&mut [Self::Element]>;
}

impl<T: Element> HostSide for &[T] {
    type Element = T;

    fn writable(&mut self, _: Token) -> Option<&mut [T]> {
        None
    }
}

impl<T: Element> HostSide for &mut [T] {
    type Element = T;

    fn writable(&mut self, _: Token) -> Option<&mut [T]> {
        Some(self)
    }
}

/// A host slice with a copy on the device, from [`Device::map`](crate::Device::map).
///
/// Pass it to kernels as a [`Buffer`]. Dropping it ends the region too, but only
/// [`unmap`](Self::unmap) can say that copying back failed.
#[must_use = "the region ends when this is dropped"]
pub struct Mapped<H: HostSide> {
    host: H,
    pub(crate) device: Buffer<H::Element>,
    map: Map,
    /// The mapping that this holds a reference to; `None` when it no longer does, or is empty.
    id: Option<u64>,
}

impl<H: HostSide> Mapped<H> {
    pub(crate) fn enter(instance: Arc<Instance>, mut host: H, map: Map) -> Result<Self> {
        if map.from && host.writable(Token).is_none() {
            return Err(coi::Error::Invalid(
                "a region that copies back needs a `&mut` slice".into(),
            )
            .into());
        }
        instance.process.check()?;
        let (process, bytes) = (&instance.process, bytes_of(&host));
        let (mut id, mut part, mut created) = (None, process.token(), false);
        if !bytes.is_empty() {
            // The copy is made under the lock, so that nobody finds the mapping before its contents.
            let create = || {
                created = true;
                Ok(if map.to { process.buffer_from(bytes) } else { process.buffer(bytes.len()) }?)
            };
            let mut table = instance.pointers.lock();
            let found = table
                .enter(&(bytes.as_ptr().addr()..bytes.as_ptr().addr() + bytes.len()), create)?;
            (id, part) = (Some(found.id), found.copy.sub_buffer(found.offset, bytes.len())?);
        }
        let mapped = Self { host, device: Buffer::over(instance, part), map, id };
        if map.to && map.always && !created {
            mapped.update_device(..)?;
        }
        Ok(mapped)
    }

    /// The host's elements. Mapping some of them again nests a region inside this one.
    pub fn host(&self) -> &[H::Element] {
        &self.host
    }

    /// Copies the elements in `range` to the device.
    pub fn update_device(&self, range: impl RangeBounds<usize>) -> Result<()> {
        let range = self.device.resolve(range)?;
        self.device.write_at(range.start, &self.host[range])
    }

    /// Ends the region, copying back if that is due.
    pub fn unmap(mut self) -> Result<()> {
        self.exit(false)
    }

    /// Ends this region and every other on the same mapping, and copies nothing back.
    pub fn delete(mut self) -> Result<()> {
        self.exit(true)
    }

    fn exit(&mut self, delete: bool) -> Result<()> {
        let Some(id) = self.id.take() else { return Ok(()) };
        let instance = self.device.instance()?;
        instance.process.check()?;
        let removed = instance.pointers.lock().exit(self.host.as_ptr().addr(), id, delete);
        let due = !delete && self.map.from && removed.is_some_and(|last| last || self.map.always);
        match self.host.writable(Token) {
            Some(host) if due => self.device.bytes.read(0, bytes_of_mut(host)).map_err(Error::from),
            _ => Ok(()),
        }
    }
}

impl<T: Element> Mapped<&mut [T]> {
    /// The host's elements, to change, or to map again in a nested region.
    pub fn host_mut(&mut self) -> &mut [T] {
        self.host
    }

    /// Copies the elements in `range` from the device.
    pub fn update_host(&mut self, range: impl RangeBounds<usize>) -> Result<()> {
        let range = self.device.resolve(range)?;
        self.device.read_at(range.start, &mut self.host[range])
    }
}

impl<H: HostSide> Drop for Mapped<H> {
    fn drop(&mut self) {
        // It fails only if the device is dead, which its next call reports.
        let _ = self.exit(false);
    }
}

impl<H: HostSide> fmt::Debug for Mapped<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mapped").field("len", &self.host.len()).field("map", &self.map).finish()
    }
}
