//! Checks of a C caller's pointers, which explain a mistake on standard error.

use std::ffi::{c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::ptr::NonNull;

pub use offlane_ffi::Out;
use offlane_ffi::Text;

use crate::{Result, Status};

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

/// The name of a function or a variable, as a C string.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Name(Text);

impl Name {
    /// Whether it is null, as at the end of a table.
    pub fn is_null(self) -> bool {
        self.0.get().is_none()
    }

    /// Its bytes.
    pub fn get(&self) -> Result<&[u8]> {
        required(self.0.get().map(OsStrExt::as_bytes), "a name")
    }
}

/// A `void **` from C: one of the program's own pointers, which lasts as long as its table.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct PointerCell(NonNull<*mut c_void>);

// SAFETY: the header has the program keep the pointer in place, and wait for it to be set.
unsafe impl Send for PointerCell {}

impl PointerCell {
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
    // SAFETY: the caller's promise.
    unsafe { offlane_ffi::array(first, count) }.map_err(|_| {
        Status::InvalidArgument.because(format_args!("{first:p} is no table of {count}"))
    })
}
