//! Threads that start without the standard library's preparations.
//!
//! One of its threads starts by taking the dynamic linker's lock. If a device is started by a
//! library's constructor, `dlopen` holds that lock, and would wait for ever. It also maps a signal
//! stack, and aborts the process if there is no room for that.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;

type Body = Box<dyn FnOnce() + Send>;

/// Dropping it does nothing, which suits a forked child, where the thread does not exist.
pub(crate) struct BareThread(libc::pthread_t);

impl BareThread {
    pub(crate) fn start(
        name: &'static CStr,
        stack_bytes: usize,
        body: impl FnOnce() + Send + 'static,
    ) -> io::Result<Self> {
        extern "C" fn run(body: *mut c_void) -> *mut c_void {
            // SAFETY: this is the box from below, which only this thread has.
            let _ = catch_unwind(AssertUnwindSafe(unsafe { Box::from_raw(body.cast::<Body>()) }));
            null_mut()
        }
        let body = move || {
            let _ = rustix::thread::set_name(name);
            body();
        };
        let body = Box::into_raw(Box::<Body>::new(Box::new(body)));
        let (mut attributes, mut thread) = (MaybeUninit::uninit(), 0);
        let attributes = attributes.as_mut_ptr();
        // SAFETY: the attributes are initialised first and destroyed last. The box goes to the new
        // thread, or is freed if there is none.
        unsafe {
            libc::pthread_attr_init(attributes);
            libc::pthread_attr_setstacksize(attributes, stack_bytes + overhead(attributes));
            let failure = libc::pthread_create(&mut thread, attributes, run, body.cast());
            libc::pthread_attr_destroy(attributes);
            if failure != 0 {
                drop(Box::from_raw(body));
                return Err(io::Error::from_raw_os_error(failure));
            }
        }
        Ok(Self(thread))
    }

    pub(crate) fn detach(self) {
        // SAFETY: the thread is joinable, and is never joined.
        unsafe { libc::pthread_detach(self.0) };
    }

    pub(crate) fn join(self) {
        // SAFETY: the thread is joinable, and is joined once.
        unsafe { libc::pthread_join(self.0, null_mut()) };
    }
}

/// What glibc takes from a thread's stack, for the program's thread-local variables.
///
/// # Safety
/// `attributes` have been initialised.
unsafe fn overhead(attributes: *const libc::pthread_attr_t) -> usize {
    type Least = unsafe extern "C" fn(*const libc::pthread_attr_t) -> usize;
    // SAFETY: where glibc has this function, that is its type.
    unsafe {
        let function = libc::dlsym(libc::RTLD_DEFAULT, c"__pthread_get_minstack".as_ptr());
        std::mem::transmute::<*mut c_void, Option<Least>>(function)
            .map_or(0, |least| least(attributes))
    }
}

#[test]
fn a_body_runs_or_is_dropped() {
    for (stack_bytes, starts) in [(64 << 10, true), (1 << 60, false)] {
        let (sender, receiver) = std::sync::mpsc::channel();
        let started = BareThread::start(c"test", stack_bytes, move || sender.send(()).unwrap());
        assert_eq!(
            (started.map(BareThread::join).is_ok(), receiver.recv().is_ok()),
            (starts, starts)
        );
    }
}
