//! Checks of a C caller's pointers, which fail with the status that COI gives for each mistake.

#![allow(unsafe_code)]

use offlane_ffi::ArrayError;
pub use offlane_ffi::{Out, Text};

use crate::{Result, Status};

/// An argument that must not be null.
#[inline]
pub fn required<T>(pointer: Option<T>) -> Result<T> {
    pointer.ok_or(Status::InvalidPointer)
}

/// An array and its count. It is a mismatch if just one of them is zero.
///
/// # Safety
/// Unless it is null, `items` points to `count` values that nothing changes during `'a`.
#[inline]
pub unsafe fn list<'a, T>(items: *const T, count: impl Into<u64>) -> Result<&'a [T]> {
    let count = count.into();
    Status::ArgumentMismatch.when(items.is_null() != (count == 0))?;
    // SAFETY: the caller's promise.
    unsafe { offlane_ffi::array(items, count) }.map_err(|why| match why {
        ArrayError::Null | ArrayError::Misaligned => Status::InvalidPointer,
        ArrayError::Count => Status::OutOfRange,
    })
}

/// An array that must be neither null nor empty.
///
/// # Safety
/// As for [`list`].
#[inline]
pub unsafe fn filled<'a, T>(items: *const T, count: impl Into<u64>) -> Result<&'a [T]> {
    let count = count.into();
    Status::OutOfRange.when(count == 0)?;
    Status::InvalidPointer.when(items.is_null())?;
    // SAFETY: the caller's promise.
    unsafe { list(items, count) }
}
