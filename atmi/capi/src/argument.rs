//! Reading the pointers that a C caller passes. Null is checked; the rest is the caller's word.

use std::ffi::{CStr, c_char, c_int};
use std::mem::MaybeUninit;

use atmi::{Error, Result};

use crate::status::refuse;

/// A pointer to a result, which may be null and need not be initialised.
pub(crate) type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

/// The argument `name`, which must not be null.
#[inline]
pub(crate) fn required<T>(name: &str, pointer: Option<T>) -> Result<T> {
    pointer.ok_or_else(|| Error::Invalid(format!("`{name}` is null")))
}

/// A `const char *` from C: null, or a string that outlives the call.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Text(*const c_char);

impl Text {
    /// # Safety
    /// The type's invariant must hold.
    pub(crate) unsafe fn new(pointer: *const c_char) -> Self {
        Self(pointer)
    }

    pub(crate) fn get(&self, name: &str) -> Result<&CStr> {
        // SAFETY: the type's invariant.
        required(name, (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }))
    }
}

/// The array `name`. An empty one may be any pointer.
///
/// # Safety
/// Unless it is null, `items` points to `count` values that nothing changes during `'a`.
#[inline]
pub(crate) unsafe fn list<'a, T>(name: &str, items: *const T, count: c_int) -> Result<&'a [T]> {
    match count {
        0 => Ok(&[]),
        ..0 => refuse!("`{name}` cannot have {count} items"),
        _ if items.is_null() => refuse!("`{name}` is null, but is to have {count} items"),
        // SAFETY: the caller's promise.
        _ => Ok(unsafe { std::slice::from_raw_parts(items, count as usize) }),
    }
}
