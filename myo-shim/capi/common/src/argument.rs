//! Reading the pointers that a C caller passes. Null is checked; the rest is the caller's word.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use crate::{Result, Status};

/// A pointer to a result, which may be null and need not be initialised.
pub type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

/// A function of no arguments, as an initialiser is.
pub type Procedure = extern "C" fn();

/// What `myoiLibInit` is given to call.
pub type InitFunction = Option<extern "C" fn() -> c_int>;

/// An argument that must not be null.
#[inline]
pub fn required<T>(pointer: Option<T>, what: &str) -> Result<T> {
    pointer.ok_or_else(|| Status::InvalidArgument.because(format_args!("{what} is null")))
}

/// Calls the function that was given to `myoiLibInit`, if there is one.
pub fn initialise(function: InitFunction) -> Result {
    match function.map_or(0, |function| function()) {
        0 => Ok(()),
        code => Err(Status::Error.because(format_args!("myoiLibInit's function returned {code}"))),
    }
}

/// A `const char *` from C. Rust cannot make one, so it is null or a string that outlives the call.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Name(*const c_char);

impl Name {
    /// Whether it is null, as at the end of a table.
    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// Its bytes.
    pub fn get(&self) -> Result<&[u8]> {
        // SAFETY: the type's invariant.
        required((!self.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_bytes()), "a name")
    }
}

/// A `void **` from C: one of the program's own pointers, which lasts as long as its table.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Slot(NonNull<*mut c_void>);

// SAFETY: the header has the program keep the pointer in place, and wait for it to be set.
unsafe impl Send for Slot {}

impl Slot {
    /// The address in it.
    pub fn get(self) -> usize {
        // SAFETY: the type's invariant.
        unsafe { self.0.read() }.addr()
    }

    /// Makes it point to `address`.
    pub fn set(self, address: usize) {
        // SAFETY: the type's invariant.
        unsafe { self.0.write(std::ptr::with_exposed_provenance_mut(address)) }
    }
}

/// A table with a count of entries.
///
/// # Safety
/// Unless it is null, `first` points to `count` entries that nothing changes during `'a`.
pub unsafe fn table<'a, T>(first: *const T, count: c_int) -> Result<&'a [T]> {
    match usize::try_from(count) {
        Ok(0) => Ok(&[]),
        // SAFETY: the caller's promise.
        Ok(count) if !first.is_null() => Ok(unsafe { std::slice::from_raw_parts(first, count) }),
        _ => Err(Status::InvalidArgument.because(format_args!("{first:p} is no table of {count}"))),
    }
}
