//! Arrays that stay on the device. The host reaches their elements only by copying.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

use crate::argument::{bytes_of, bytes_of_mut, element_size};
use crate::instance::Instance;
use crate::{Element, Error, Result};

/// An array in a device's memory, from [`Device::upload`](crate::Device::upload) or
/// [`Device::zeros`](crate::Device::zeros).
///
/// Calls, reads and writes take effect in the order in which they were submitted, on any stream or
/// thread. Dropping it frees the memory once the calls that use it have finished.
pub struct Buffer<T> {
    pub(crate) bytes: coi::Buffer,
    instance: Arc<Instance>,
    element: PhantomData<fn(T) -> T>,
}

/// Part of a [`Buffer`], to pass as a `&[T]`.
#[derive(Clone, Debug)]
pub struct BufferSlice<'b, T> {
    pub(crate) bytes: coi::Buffer,
    borrow: PhantomData<&'b Buffer<T>>,
}

/// Part of a [`Buffer`], to pass as a `&mut [T]`.
#[derive(Debug)]
pub struct BufferSliceMut<'b, T> {
    pub(crate) bytes: coi::Buffer,
    borrow: PhantomData<&'b mut Buffer<T>>,
}

impl<T: Element> Buffer<T> {
    pub(crate) fn over(instance: Arc<Instance>, bytes: coi::Buffer) -> Self {
        Self { bytes, instance, element: PhantomData }
    }

    pub(crate) fn upload(instance: Arc<Instance>, elements: &[T]) -> Result<Self> {
        Ok(Self {
            bytes: instance.process.buffer_from(bytes_of(elements))?,
            instance,
            element: PhantomData,
        })
    }

    pub(crate) fn zeros(instance: Arc<Instance>, length: usize) -> Result<Self> {
        // A size that overflows is past the limit too.
        Ok(Self {
            bytes: instance.process.buffer(length.saturating_mul(element_size::<T>()))?,
            instance,
            element: PhantomData,
        })
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.bytes.len() / element_size::<T>()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Copies every element out, after the calls that write the buffer have finished.
    pub fn read(&self, elements: &mut [T]) -> Result<()> {
        self.check_length(elements.len())?;
        self.read_at(0, elements)
    }

    /// Replaces every element, after the calls that use the buffer have finished.
    pub fn write(&self, elements: &[T]) -> Result<()> {
        self.check_length(elements.len())?;
        self.write_at(0, elements)
    }

    /// Like [`read`](Self::read), for the elements from `start`.
    pub fn read_at(&self, start: usize, elements: &mut [T]) -> Result<()> {
        Ok(self
            .part(start..start.saturating_add(elements.len()))?
            .read(0, bytes_of_mut(elements))?)
    }

    /// Like [`write`](Self::write), for the elements from `start`.
    pub fn write_at(&self, start: usize, elements: &[T]) -> Result<()> {
        Ok(self.part(start..start.saturating_add(elements.len()))?.write(0, bytes_of(elements))?)
    }

    /// Replaces every element with those of `source`, which may be on another device.
    pub fn copy_from(&self, source: &Self) -> Result<()> {
        self.check_length(source.len())?;
        Ok(self.part(..)?.copy_from(0, &source.part(..)?)?)
    }

    /// The elements in `range`, for a kernel to read.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<BufferSlice<'_, T>> {
        Ok(BufferSlice { bytes: self.part(range)?, borrow: PhantomData })
    }

    /// The elements in `range`, for a kernel to change. Calls on parts that do not overlap can run
    /// at the same time.
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> Result<BufferSliceMut<'_, T>> {
        Ok(BufferSliceMut { bytes: self.part(range)?, borrow: PhantomData })
    }

    fn check_length(&self, slice: usize) -> Result<()> {
        if slice == self.len() {
            Ok(())
        } else {
            Err(Error::LengthMismatch { buffer: self.len(), slice })
        }
    }

    pub(crate) fn instance(&self) -> Result<&Instance> {
        if self.instance.is_replaced() { Err(Error::Foreign) } else { Ok(&self.instance) }
    }

    fn part(&self, range: impl RangeBounds<usize>) -> Result<coi::Buffer> {
        self.instance()?;
        let range = self.resolve(range)?;
        Ok(self.bytes.sub_buffer(range.start * size_of::<T>(), range.len() * size_of::<T>())?)
    }

    pub(crate) fn resolve(&self, range: impl RangeBounds<usize>) -> Result<Range<usize>> {
        let length = self.len();
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => length,
        };
        if start > end || end > length {
            return Err(Error::OutOfRange { start, end, length });
        }
        Ok(start..end)
    }
}

impl<T: Element> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer").field("len", &self.len()).finish_non_exhaustive()
    }
}
