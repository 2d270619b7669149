//! The start of the process, its forks, and its end.

use std::ffi::{CStr, c_char, c_int, c_void};

use mpi_accel::process;

use crate::{export, next, quietly};

#[used]
#[unsafe(link_section = ".init_array")]
static START: extern "C" fn() = start;

#[used]
#[unsafe(link_section = ".fini_array")]
static FINISH: extern "C" fn() = finish;

unsafe extern "C" {
    static program_invocation_short_name: *const c_char;
}

extern "C" fn start() {
    extern "C" fn before_fork() {
        quietly(process::before_fork);
    }
    extern "C" fn after_fork<const IS_CHILD: bool>() {
        quietly(|| process::after_fork(IS_CHILD));
    }
    quietly(|| {
        next::find_all();
        process::start();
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
    quietly(|| process::finish(has_mpi, program.to_bytes()));
}

/// By the libraries' names, since an interpreter loads them where `dlsym` does not look.
fn has_mpi() -> bool {
    unsafe extern "C" fn is_mpi(info: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid record, whose name is a string.
        let path = unsafe { CStr::from_ptr((*info).dlpi_name) }.to_bytes();
        let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        let names = [&b"libmpi."[..], b"libmpi_", b"libmpi-", b"libmpich"];
        names.iter().any(|start| name.starts_with(start)).into()
    }
    // SAFETY: the callback ignores its last argument.
    unsafe { libc::dl_iterate_phdr(Some(is_mpi), std::ptr::null_mut()) != 0 }
}

export! {
    fn _exit(status: c_int) {
        finish();
        next::_exit(status)
    }

    fn _Exit(status: c_int) {
        _exit(status)
    }
}
