//! The middle level: calls that are still unsafe, but return a [`Result`].
//!
//! With these helpers and [`Runtime::api`](crate::Runtime::api), any HSA function can be called in
//! one line.

use std::ffi::{CStr, c_void};

use crate::sys::{self, Api, hsa_status_t};
use crate::{Error, Result, Status};

/// Calls the function of that name in a table, and checks its status.
macro_rules! call {
    ($api:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $crate::result::check($api, stringify!($function), ($api.$function)($($argument),*))
    };
}

pub(crate) use call;

/// Turns the status that `function` has returned into a result.
///
/// # Safety
/// `api` must be an HSA runtime.
#[inline]
pub unsafe fn check(api: &Api, function: &'static str, status: hsa_status_t) -> Result<()> {
    match status {
        sys::HSA_STATUS_SUCCESS | sys::HSA_STATUS_INFO_BREAK => Ok(()),
        // SAFETY: the caller vouches for the table.
        _ => Err(Error::Call { function, status: unsafe { describe(api, status) } }),
    }
}

/// Asks the runtime what a status means.
///
/// # Safety
/// `api` must be an HSA runtime.
#[cold]
pub unsafe fn describe(api: &Api, code: hsa_status_t) -> Status {
    let mut text = std::ptr::null();
    // SAFETY: the function may be called before `hsa_init`, and on success gives a C string.
    let text = unsafe {
        let known = (api.hsa_status_string)(code, &mut text) == sys::HSA_STATUS_SUCCESS;
        (known && !text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().into_owned())
    };
    Status { code, text: text.unwrap_or_else(|| format!("status {code:#x}")) }
}

/// Returns what a call writes through its last parameter.
pub fn output<T: Default>(call: impl FnOnce(*mut T) -> Result<()>) -> Result<T> {
    let mut value = T::default();
    call(&mut value).map(|()| value)
}

/// Returns the text, of at most `length` bytes, that a call writes through its last parameter.
pub fn text(length: usize, call: impl FnOnce(*mut c_void) -> Result<()>) -> Result<String> {
    // Some runtimes count the final NUL, and some write one that they have not counted.
    let mut bytes = vec![0_u8; length + 1];
    call(bytes.as_mut_ptr().cast())?;
    Ok(String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into())
}

/// What an iteration calls for each item.
pub type Visitor<T> = Option<unsafe extern "C" fn(T, *mut c_void) -> hsa_status_t>;

/// Collects the items of an iteration, which is given a callback and its data.
pub fn list<T>(iterate: impl FnOnce(Visitor<T>, *mut c_void) -> Result<()>) -> Result<Vec<T>> {
    unsafe extern "C" fn push<T>(item: T, items: *mut c_void) -> hsa_status_t {
        // SAFETY: the data is the vector below, which nothing else uses meanwhile.
        unsafe { &mut *items.cast::<Vec<T>>() }.push(item);
        sys::HSA_STATUS_SUCCESS
    }
    output(|items: *mut Vec<T>| iterate(Some(push::<T>), items.cast()))
}
