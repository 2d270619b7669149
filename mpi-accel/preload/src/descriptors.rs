//! Duplicating and closing descriptors, their modes, and handing them to stdio.

use std::ffi::{c_char, c_int, c_uint, c_void};

use libc::FILE;
use mpi_accel::process::{self, Errno, Result};

use crate::sockets::noting;
use crate::{export, next, quietly, status};

/// Keeps `fd` on TCP for the sake of `what`. If it has moved already, says so and gives an error.
pub(crate) fn needs_kernel(fd: c_int, what: &str) -> Option<Result<usize>> {
    process::stream(fd).filter(|stream| !stream.keep_on_tcp()).map(|_| {
        offlane_report::tell(format_args!(
            "descriptor {fd} has moved to the region, so it cannot be used with {what}"
        ));
        Err(Errno::OPNOTSUPP)
    })
}

/// Runs `replace`, which closes `copy` and makes it a duplicate of `fd` if both are valid.
fn duplicate_onto(fd: c_int, copy: c_int, replace: impl FnOnce() -> c_int) -> c_int {
    if fd == copy {
        return replace();
    }
    // SAFETY: the command takes no argument.
    quietly(|| (unsafe { next::fcntl(fd, libc::F_GETFD, 0) } >= 0).then(|| process::closing(copy)));
    noting(replace(), |copy| process::duplicated(fd, copy))
}

/// stdio calls the kernel without passing us, unless it is given functions to call.
#[repr(C)]
struct StdioFunctions {
    read: unsafe extern "C" fn(usize, *mut c_void, usize) -> isize,
    write: unsafe extern "C" fn(usize, *const c_void, usize) -> isize,
    seek: unsafe extern "C" fn(usize, *mut i64, c_int) -> c_int,
    close: unsafe extern "C" fn(usize) -> c_int,
}

unsafe extern "C" {
    fn fopencookie(cookie: usize, mode: *const c_char, functions: StdioFunctions) -> *mut FILE;
}

/// Where glibc's `FILE` keeps what `fileno` returns. It is part of that library's binary interface.
const FILENO_OFFSET: usize = 112;

const THROUGH_US: StdioFunctions = {
    unsafe extern "C" fn read(fd: usize, buffer: *mut c_void, length: usize) -> isize {
        // SAFETY: stdio passes its own buffer.
        unsafe { libc::read(fd as c_int, buffer, length) }
    }
    unsafe extern "C" fn write(fd: usize, buffer: *const c_void, length: usize) -> isize {
        // SAFETY: as above.
        unsafe { libc::write(fd as c_int, buffer, length) }.max(0)
    }
    extern "C" fn seek(_: usize, _: *mut i64, _: c_int) -> c_int {
        crate::set_errno(libc::ESPIPE);
        -1
    }
    unsafe extern "C" fn close(fd: usize) -> c_int {
        // SAFETY: the file owns the descriptor.
        unsafe { libc::close(fd as c_int) }
    }
    StdioFunctions { read, write, seek, close }
};

export! {
    fn close(fd: c_int) -> c_int {
        quietly(|| process::closing(fd));
        next::close(fd)
    }

    fn close_range(first: c_uint, last: c_uint, flags: c_int) -> c_int {
        if flags as c_uint & !libc::CLOSE_RANGE_UNSHARE == 0 {
            quietly(|| process::closing_all(first..=last));
        }
        next::close_range(first, last, flags)
    }

    fn closefrom(first: c_int) {
        quietly(|| process::closing_all(first.max(0) as c_uint..=c_uint::MAX));
        next::closefrom(first)
    }

    fn dup(fd: c_int) -> c_int {
        noting(next::dup(fd), |copy| process::duplicated(fd, copy))
    }

    fn dup2(fd: c_int, copy: c_int) -> c_int {
        duplicate_onto(fd, copy, || next::dup2(fd, copy))
    }

    fn dup3(fd: c_int, copy: c_int, flags: c_int) -> c_int {
        if flags & !libc::O_CLOEXEC != 0 {
            return next::dup3(fd, copy, flags);
        }
        duplicate_onto(fd, copy, || next::dup3(fd, copy, flags))
    }

    fn fcntl(fd: c_int, command: c_int, argument: usize) -> c_int {
        let wants_signals = command == libc::F_SETFL && argument as c_int & libc::O_ASYNC != 0;
        if let Some(refusal) = status(|| wants_signals.then(|| needs_kernel(fd, "O_ASYNC"))?) {
            return refusal;
        }
        noting(next::fcntl(fd, command, argument), |result| match command {
            libc::F_DUPFD | libc::F_DUPFD_CLOEXEC => process::duplicated(fd, result),
            libc::F_SETFL => _ = process::stream(fd).map(|stream| stream.forget_mode()),
            _ => {}
        })
    }

    fn fcntl64(fd: c_int, command: c_int, argument: usize) -> c_int {
        fcntl(fd, command, argument)
    }

    fn ioctl(fd: c_int, request: usize, argument: *mut c_void) -> c_int {
        let is = |known| request as u32 == known as u32 && !argument.is_null();
        let count = || {
            Some(is(libc::FIONREAD).then(|| process::stream(fd))??.available().map(|count| {
                argument.cast::<c_int>().write_unaligned(count.try_into().unwrap_or(c_int::MAX));
                0
            }))
        };
        let refusal = || {
            let wants_signals = is(libc::FIOASYNC) && process::stream(fd).is_some();
            (wants_signals && argument.cast::<c_int>().read_unaligned() != 0)
                .then(|| needs_kernel(fd, "FIOASYNC"))?
        };
        status(|| count().or_else(refusal)).unwrap_or_else(|| {
            noting(next::ioctl(fd, request, argument), |_| {
                is(libc::FIONBIO).then(|| process::stream(fd).map(|stream| stream.forget_mode()));
            })
        })
    }

    fn fdopen(fd: c_int, mode: *const c_char) -> *mut FILE {
        match quietly(|| process::stream(fd).is_some_and(|stream| !stream.keep_on_tcp())) {
            Some(true) => {
                let file = fopencookie(fd as usize, mode, THROUGH_US);
                if !file.is_null() {
                    file.byte_add(FILENO_OFFSET).cast::<c_int>().write(fd);
                }
                file
            }
            _ => next::fdopen(fd, mode),
        }
    }
}
