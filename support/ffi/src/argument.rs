//! The pointers that a C caller passes: results, strings and arrays.

#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr, c_char};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;

/// A pointer to a result, which may be null and need not be initialised.
pub type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

/// A `const char *` from C. It is null, or points to a string that outlives this value.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    /// For a string that does not arrive as a parameter of this type.
    ///
    /// # Safety
    /// `pointer` must be null, or point to a string that ends with a NUL and outlives the result.
    pub unsafe fn new(pointer: *const c_char) -> Self {
        Self(pointer)
    }

    /// The string without its NUL, or `None` if the pointer is null.
    pub fn get(&self) -> Option<&OsStr> {
        // SAFETY: the type's invariant.
        (!self.0.is_null()).then(|| OsStr::from_bytes(unsafe { CStr::from_ptr(self.0) }.to_bytes()))
    }
}

/// Why a pointer and a count cannot be an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArrayError {
    /// The pointer is null, and the count is not zero.
    Null,
    /// The pointer is not aligned for the type of the items.
    Misaligned,
    /// The count is negative, or more than any memory holds.
    Count,
}

/// The array of `count` values at `items`. An empty array may have any pointer.
///
/// # Safety
/// Unless it is null, `items` must point to `count` values that nothing changes during `'a`.
#[inline]
pub unsafe fn array<'a, T>(
    items: *const T,
    count: impl TryInto<usize>,
) -> Result<&'a [T], ArrayError> {
    match count.try_into().map_err(|_| ArrayError::Count)? {
        0 => Ok(&[]),
        _ if items.is_null() => Err(ArrayError::Null),
        _ if !items.is_aligned() => Err(ArrayError::Misaligned),
        count if count > isize::MAX as usize / size_of::<T>().max(1) => Err(ArrayError::Count),
        // SAFETY: the caller's promise, and the checks above.
        count => Ok(unsafe { std::slice::from_raw_parts(items, count) }),
    }
}

#[test]
fn what_cannot_be_an_array_is_refused() {
    let numbers = [1_u32, 2];
    let (good, null) = (numbers.as_ptr(), std::ptr::null::<u32>());
    // SAFETY: only the first call reads anything.
    unsafe {
        assert_eq!(array(good, 2), Ok(&numbers[..]));
        assert_eq!(array(null, 0), Ok(&[][..]));
        assert_eq!(array(null, 1), Err(ArrayError::Null));
        assert_eq!(array(good.byte_add(1), 1), Err(ArrayError::Misaligned));
        assert_eq!([array(good, -1), array(good, 1_u64 << 61)], [Err(ArrayError::Count); 2]);
    }
}
