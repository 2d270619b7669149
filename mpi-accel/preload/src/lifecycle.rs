//! The start of the process, its forks, and its end.

use std::ffi::{CStr, c_char, c_int, c_void};

use mpi_accel::raw;

use crate::{export, next, numbers, quietly};

#[used]
#[unsafe(link_section = ".init_array")]
static START: extern "C" fn() = start;

#[used]
#[unsafe(link_section = ".fini_array")]
static FINISH: extern "C" fn() = finish;

unsafe extern "C" {
    static program_invocation_short_name: *const c_char;
}

extern "C" fn before_fork() {
    quietly(raw::before_fork);
}

extern "C" fn after_fork<const IS_CHILD: bool>() {
    quietly(|| raw::after_fork(IS_CHILD));
}

extern "C" fn start() {
    quietly(|| {
        numbers::find_all();
        next::find_all();
        raw::start();
        // SAFETY: the library is never unloaded.
        unsafe {
            libc::pthread_atfork(
                Some(before_fork),
                Some(after_fork::<false>),
                Some(after_fork::<true>),
            )
        };
    });
}

extern "C" fn finish() {
    // SAFETY: the C library keeps this pointing to a string.
    let program = unsafe { CStr::from_ptr(program_invocation_short_name) };
    quietly(|| raw::finish(program.to_bytes()));
}

/// Runs `fork`, which is a way of forking that does not call the `pthread_atfork` handlers.
pub(crate) fn forking(fork: impl FnOnce() -> c_int) -> c_int {
    before_fork();
    let child = fork();
    if child == 0 {
        after_fork::<true>()
    } else {
        after_fork::<false>()
    }
    child
}

/// Whether `clone` makes a process with copies of the memory and of descriptors that include sockets.
pub(crate) fn is_fork(flags: c_int) -> bool {
    flags & (libc::CLONE_VM | libc::CLONE_FILES) == 0 && raw::has_sockets()
}

pub(crate) type Main = unsafe extern "C" fn(usize) -> c_int;

/// # Safety
/// `start` points to the function that was given to `clone`, and its argument.
unsafe extern "C" fn start_clone(start: usize) -> c_int {
    after_fork::<true>();
    // SAFETY: the caller's promise.
    unsafe {
        let (main, argument) = *(start as *const (Main, usize));
        main(argument)
    }
}

export! {
    fn _Fork() -> c_int {
        forking(|| next::_Fork())
    }

    fn clone(main: Main, stack: *mut c_void, flags: c_int, argument: usize, a: usize, b: usize, c: usize) -> c_int {
        if !is_fork(flags) {
            return next::clone(main, stack, flags, argument, a, b, c);
        }
        // The child has its own copy of this.
        let start = (main, argument);
        forking(|| next::clone(start_clone, stack, flags, &raw const start as usize, a, b, c))
    }

    fn _exit(status: c_int) {
        finish();
        next::_exit(status)
    }

    fn _Exit(status: c_int) {
        _exit(status)
    }
}
