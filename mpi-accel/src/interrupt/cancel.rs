//! `pthread_cancel` of a thread that is in a call on a stream.
//!
//! The C library cancels a thread by unwinding it, and that must not unwind through our frames. So
//! a request to cancel is also recorded here. A wait gives up when it sees such a request, and the
//! thread acts on it before the next [`cancellable_call`].

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};

use super::{THREAD, Thread};

const ENABLE: c_int = 0;
const DISABLE: c_int = 1;
const DEFERRED: c_int = 0;
const ASYNCHRONOUS: c_int = 1;

unsafe extern "C-unwind" {
    fn pthread_setcancelstate(state: c_int, old: &mut c_int) -> c_int;
    fn pthread_setcanceltype(kind: c_int, old: &mut c_int) -> c_int;
    fn pthread_testcancel();
}

thread_local! {
    static WAS_ASYNCHRONOUS: Cell<bool> = const { Cell::new(false) };
}

/// The requests that have been noted here, and may not have reached the C library yet.
static UNDER_WAY: AtomicU32 = AtomicU32::new(0);

/// Notes a request for `target`, and has `cancel` pass it to the C library.
///
/// # Safety
/// `target` is a thread that exists, and this code was loaded when the process started.
pub unsafe fn request(target: libc::pthread_t, cancel: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: it has no conditions.
    let this_thread = unsafe { libc::pthread_self() };
    // A thread that cancels itself may not come back.
    let count = u32::from(target != this_thread);
    UNDER_WAY.fetch_add(count, SeqCst);
    let own = THREAD.with(|thread| std::ptr::from_ref(&thread.is_cancelled).expose_provenance());
    let flag = own.wrapping_sub(this_thread as usize).wrapping_add(target as usize);
    // SAFETY: a `pthread_t` is the thread pointer, from which the thread-local variables of the
    // libraries that were loaded at the start lie at the same distance in every thread.
    unsafe { &*std::ptr::with_exposed_provenance::<AtomicBool>(flag) }.store(true, SeqCst);
    let result = cancel();
    UNDER_WAY.fetch_sub(count, SeqCst);
    result
}

/// The threads that were making requests are the parent's.
pub(crate) fn after_fork_in_child() {
    UNDER_WAY.store(0, SeqCst);
}

#[inline]
pub(super) fn is_pending(thread: &Thread) -> bool {
    thread.is_cancelled.load(SeqCst) && can_act()
}

#[cold]
fn can_act() -> bool {
    UNDER_WAY.load(SeqCst) == 0 && Disabled::new().0 == ENABLE
}

/// A cancellation point, which costs one load unless there has been a request, and then a
/// [`call`](super::call).
///
/// # Safety
/// The caller's frames may be unwound: none has a destructor or catches a panic.
#[inline(always)]
pub unsafe fn cancellable_call<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the variable has no destructor, so it lasts as long as this thread.
    let thread = unsafe { &*THREAD.with(std::ptr::from_ref) };
    if is_pending(thread) {
        // It stays clear for the thread's cleanup handlers, which cannot be cancelled again.
        thread.is_cancelled.store(false, SeqCst);
        // SAFETY: the caller's promise.
        unsafe { pthread_testcancel() }
    }
    thread.call(work)
}

/// Keeps the C library's functions from cancelling the thread while it lives.
pub struct Disabled(c_int);

impl Disabled {
    /// Disables cancellation.
    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        let mut old = DISABLE;
        // SAFETY: disabling never unwinds.
        unsafe { pthread_setcancelstate(DISABLE, &mut old) };
        Self(old)
    }
}

impl Drop for Disabled {
    fn drop(&mut self) {
        // SAFETY: it unwinds only a thread that could be cancelled at any other instruction too.
        unsafe { pthread_setcancelstate(self.0, &mut 0) };
    }
}

/// Puts asynchronous cancellation off until the end of the call, which is about to sleep.
pub(crate) fn defer_until_end_of_call() {
    THREAD.with(|thread| {
        let mut old = DEFERRED;
        if thread.is_in_call.load(Relaxed) {
            // SAFETY: deferring never unwinds.
            unsafe { pthread_setcanceltype(DEFERRED, &mut old) };
        }
        if old == ASYNCHRONOUS {
            WAS_ASYNCHRONOUS.set(true);
            thread.has_work.store(true, Relaxed);
        }
    });
}

pub(super) fn restore_type() {
    if WAS_ASYNCHRONOUS.replace(false) {
        // SAFETY: the call has ended, so the thread may be unwound.
        unsafe { pthread_setcanceltype(ASYNCHRONOUS, &mut 0) };
    }
}
