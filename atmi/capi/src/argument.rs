//! Checks of a C caller's pointers, which fail with an error that names the argument.

use std::ffi::c_int;

use atmi::{Error, Result};
use offlane_ffi::ArrayError;
pub(crate) use offlane_ffi::{Out, Text};

/// The argument `name`, which must not be null.
#[inline]
pub(crate) fn required<T>(name: &str, pointer: Option<T>) -> Result<T> {
    pointer.ok_or_else(|| Error::Invalid(format!("`{name}` is null")))
}

/// The array `name`. An empty one may be any pointer.
///
/// # Safety
/// Unless it is null, `items` points to `count` values that nothing changes during `'a`.
#[inline]
pub(crate) unsafe fn list<'a, T>(name: &str, items: *const T, count: c_int) -> Result<&'a [T]> {
    // SAFETY: the caller's promise.
    unsafe { offlane_ffi::array(items, count) }.map_err(|why| {
        Error::Invalid(match why {
            ArrayError::Null => format!("`{name}` is null, but is to have {count} items"),
            ArrayError::Misaligned => format!("`{name}` is not aligned for its type: {items:p}"),
            ArrayError::Count => format!("`{name}` cannot have {count} items"),
        })
    })
}
