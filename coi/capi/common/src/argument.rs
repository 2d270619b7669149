//! Reading the pointers that a C caller passes. Null is checked; the rest is the caller's word.

#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr, c_char};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;

use crate::{Result, Status};

/// A pointer to a result, which may be null and need not be initialised.
pub type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

/// An argument that must not be null.
#[inline]
pub fn required<T>(pointer: Option<T>) -> Result<T> {
    pointer.ok_or(Status::InvalidPointer)
}

/// A `const char *` from C. Rust cannot make one, so it is null or a string that outlives the call.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    /// The string, unless the pointer is null.
    pub fn get(&self) -> Option<&OsStr> {
        // SAFETY: the type's invariant.
        (!self.0.is_null()).then(|| OsStr::from_bytes(unsafe { CStr::from_ptr(self.0) }.to_bytes()))
    }
}

/// An array and its count. It is a mismatch if just one of them is zero.
///
/// # Safety
/// Unless it is null, `items` points to `count` values that nothing changes during `'a`.
#[inline]
pub unsafe fn list<'a, T>(items: *const T, count: impl Into<u64>) -> Result<&'a [T]> {
    match (items.is_null(), count.into()) {
        (true, 0) => Ok(&[]),
        (true, _) | (_, 0) => Err(Status::ArgumentMismatch),
        (_, count) if count > (isize::MAX as usize / size_of::<T>()) as u64 => {
            Err(Status::OutOfRange)
        }
        // SAFETY: the caller's promise.
        (_, count) => Ok(unsafe { std::slice::from_raw_parts(items, count as usize) }),
    }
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
