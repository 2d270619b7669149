//! The preloaded library: replacements for the C library's calls that involve a socket or a
//! descriptor number.
//!
//! Each replacement translates its call for `mpi_accel`, or passes it to the *next* library, which
//! is the one whose definition it hides.
//!
//! Invariants:
//! - A call that involves no stream goes to the next library with its arguments and `errno`
//!   unchanged. That takes no lock and allocates nothing, and a thread may be cancelled in it.
//! - A thread is cancelled, and a deferred signal handler runs, only outside the code that catches
//!   panics.
//! - Each function has the contract of the one that it replaces, which is the safety argument for
//!   every use of its arguments. Calls may come before the constructor has run.
//! - A function that C declares with `...` takes one further word here, which x86-64 passes in the
//!   same way.

#![allow(unsafe_code)]

mod descriptors;
mod interrupts;
mod lifecycle;
mod next;
mod numbers;
mod programs;
mod sockets;
mod stdio;
mod syscall;
mod transfer;
mod waiting;
mod x86_64;

use mpi_accel::raw::{self, Errno, Result, cancel};

fn errno() -> i32 {
    // SAFETY: the C library's own place for this thread.
    unsafe { *libc::__errno_location() }
}

fn set_errno(code: i32) {
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = code }
}

/// Runs `work` without changing `errno`, and then runs the handlers of the signals that arrived
/// meanwhile. Returns `None` after a panic.
#[inline(always)]
fn quietly<T>(work: impl FnOnce() -> T) -> Option<T> {
    let before = errno();
    let result = raw::call(|| offlane_ffi::catch(work));
    set_errno(before);
    result
}

#[inline(always)]
fn as_in_c(result: Result<usize>) -> isize {
    result.map_or_else(
        |error| {
            set_errno(error.raw_os_error());
            -1
        },
        |count| count as isize,
    )
}

/// Returns the result of `work` in C's convention, or `None` if the call should go to the next
/// library.
#[inline(always)]
fn status(work: impl FnOnce() -> Option<Result<usize>>) -> Option<i32> {
    Some(as_in_c(quietly(work).unwrap_or(Some(Err(Errno::IO)))?) as i32)
}

/// As [`status`], for a function that may wait. It is a cancellation point, and starts again after
/// a signal handler that has `SA_RESTART`.
#[inline(always)]
fn blocking(mut work: impl FnMut() -> Option<Result<usize>>) -> Option<isize> {
    loop {
        let before = errno();
        // SAFETY: the exported functions hold nothing that has a destructor.
        let result = unsafe { cancel::cancellable_call(|| offlane_ffi::catch(&mut work)) };
        set_errno(before);
        match result.unwrap_or(Some(Err(Errno::IO)))? {
            Err(Errno::RESTART) => {}
            result => return Some(as_in_c(result)),
        }
    }
}

/// As [`blocking`], for a function that returns an `int`.
#[inline(always)]
fn blocking_status(work: impl FnMut() -> Option<Result<usize>>) -> Option<i32> {
    blocking(work).map(|result| result as i32)
}

/// C's array, which may be null if it is empty.
///
/// # Safety
/// Unless it is null, `first` points to `count` values that nothing else uses meanwhile.
#[inline]
unsafe fn array<'a, T>(first: *const T, count: usize) -> Result<&'a mut [T]> {
    match count {
        0 => Ok(&mut []),
        _ if first.is_null() || count > isize::MAX as usize / size_of::<T>() => Err(Errno::FAULT),
        // SAFETY: the caller's promise.
        _ => Ok(unsafe { std::slice::from_raw_parts_mut(first.cast_mut(), count) }),
    }
}

/// As [`array()`], for values that are only read.
///
/// # Safety
/// Unless it is null, `first` points to `count` values that nothing writes meanwhile.
#[inline]
unsafe fn constant_array<'a, T>(first: *const T, count: usize) -> Result<&'a [T]> {
    match count {
        0 => Ok(&[]),
        _ if first.is_null() || count > isize::MAX as usize / size_of::<T>() => Err(Errno::FAULT),
        // SAFETY: the caller's promise.
        _ => Ok(unsafe { std::slice::from_raw_parts(first, count) }),
    }
}

/// Defines exported functions. A body is one unsafe block, under the crate's second invariant.
macro_rules! export {
    ($(fn $name:ident($($parameter:ident: $type:ty),* $(,)?) $(-> $result:ty)? $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe)]
        pub(crate) unsafe extern "C-unwind" fn $name($($parameter: $type),*) $(-> $result)? {
            // SAFETY: the caller keeps to the contract of the function that this replaces.
            unsafe { $body }
        }
    )*};
}
use export;
