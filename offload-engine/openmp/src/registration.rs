//! Leaving none of libomp's files in `/dev/shm`.
//!
//! libomp registers itself there, to notice a second copy in its process, and removes the file only at an
//! orderly exit. A file that stays can end a later program with the same pid.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int};

const PREFIX: &str = "/__KMP_REGISTERED_LIB_";

/// In the host: removes this process's file, which has done its work once libomp has started.
pub(crate) fn remove() {
    let (pid, user) = (std::process::id(), rustix::process::getuid().as_raw());
    let _ = std::fs::remove_file(format!("/dev/shm{PREFIX}{pid}_{user}"));
}

/// Only the device's executable exports this. It gives libomp a file with no name, since a device is often
/// killed.
#[unsafe(no_mangle)]
unsafe extern "C" fn shm_open(name: *const c_char, flags: c_int, mode: libc::mode_t) -> c_int {
    type Open = unsafe extern "C" fn(*const c_char, c_int, libc::mode_t) -> c_int;
    // SAFETY: the caller passes a string, and the next function of this name is the C library's.
    unsafe {
        let is_libomps = CStr::from_ptr(name).to_bytes().starts_with(PREFIX.as_bytes());
        if is_libomps && flags & libc::O_CREAT != 0 {
            return libc::memfd_create(c"libomp".as_ptr(), libc::MFD_CLOEXEC);
        }
        let next = libc::dlsym(libc::RTLD_NEXT, c"shm_open".as_ptr());
        match std::mem::transmute::<*mut libc::c_void, Option<Open>>(next) {
            Some(next) if !is_libomps => next(name, flags, mode),
            _ => {
                *libc::__errno_location() = libc::ENOENT;
                -1
            }
        }
    }
}
