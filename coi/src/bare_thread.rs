//! Threads whose start cannot abort the process.
//!
//! The standard library maps a signal stack from inside each new thread, and aborts if the address
//! space has room for the thread but not for that. These have no signal stack.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs `body` on a detached thread. If that cannot start, `body` is dropped.
pub(crate) fn start<Body: FnOnce() + Send + 'static>(
    name: &'static CStr,
    stack_bytes: usize,
    body: Body,
) -> io::Result<()> {
    extern "C" fn run<Body: FnOnce()>(parcel: *mut c_void) -> *mut c_void {
        // SAFETY: `start` has given this box up to the new thread.
        let (name, body) = *unsafe { Box::from_raw(parcel.cast::<(&CStr, Body)>()) };
        let _ = rustix::thread::set_name(name);
        let _ = catch_unwind(AssertUnwindSafe(body));
        std::ptr::null_mut()
    }
    let parcel = Box::into_raw(Box::new((name, body)));
    let (mut options, mut thread) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: `options` is initialised first, `thread` by a successful start, and `run` gets the box that it expects.
    let code = unsafe {
        let options = options.as_mut_ptr();
        libc::pthread_attr_init(options);
        libc::pthread_attr_setstacksize(options, stack_bytes);
        let mut create =
            |how| libc::pthread_create(thread.as_mut_ptr(), how, run::<Body>, parcel.cast());
        // The program's thread-local variables may not fit in that stack, as they do in the default.
        let code = match create(options) {
            libc::EINVAL => create(std::ptr::null()),
            code => code,
        };
        if code == 0 {
            libc::pthread_detach(thread.assume_init());
        }
        libc::pthread_attr_destroy(options);
        code
    };
    if code == 0 {
        return Ok(());
    }
    // SAFETY: no thread has taken it.
    drop(unsafe { Box::from_raw(parcel) });
    Err(io::Error::from_raw_os_error(code))
}

#[test]
fn a_body_runs_or_is_dropped() {
    for (stack_bytes, starts) in [(64 << 10, true), (1 << 60, false)] {
        let (sender, receiver) = std::sync::mpsc::channel();
        let started = start(c"test", stack_bytes, move || sender.send(()).unwrap());
        assert_eq!((started.is_ok(), receiver.recv().is_ok()), (starts, starts));
    }
}
