//! Duplicating and closing descriptors, and their modes.

use std::ffi::{c_int, c_uint, c_void};

use mpi_accel::raw::{self, cancel};

use crate::numbers::recheck;
use crate::sockets::noting;
use crate::{export, next, quietly, status, stdio};

pub(crate) fn closing(fd: c_int) {
    if raw::is_known(fd) {
        quietly(|| raw::closing(fd));
    }
}

pub(crate) fn closing_range(first: c_uint, last: c_uint, flags: c_int) {
    if flags as c_uint & !libc::CLOSE_RANGE_UNSHARE == 0 {
        quietly(|| raw::closing_all(first..=last));
    }
}

/// Takes the result of a call that duplicates `fd`, and passes it on.
pub(crate) fn duplicated(fd: c_int, copy: c_int) -> c_int {
    noting(copy, |copy| {
        if raw::duplicated(fd, copy) {
            stdio::read_standard_input_through_us();
        }
    })
}

/// Runs `replace`, which closes `copy` and makes it a duplicate of `fd` if the arguments are valid.
pub(crate) fn duplicate_onto(
    fd: c_int,
    copy: c_int,
    flags: c_int,
    replace: impl FnOnce() -> c_int,
) -> c_int {
    if fd == copy || flags & !libc::O_CLOEXEC != 0 {
        return replace();
    }
    // SAFETY: the command takes no argument.
    let is_open = || unsafe { next::fcntl(fd, libc::F_GETFD, 0) } >= 0;
    quietly(|| (raw::is_known(copy) && is_open()).then(|| raw::replacing(copy)));
    duplicated(fd, replace())
}

/// Runs `kernel`, which is an `fcntl` with these arguments.
pub(crate) fn control(
    fd: c_int,
    command: c_int,
    argument: usize,
    kernel: impl FnOnce() -> c_int,
) -> c_int {
    match command {
        libc::F_DUPFD | libc::F_DUPFD_CLOEXEC => duplicated(fd, kernel()),
        libc::F_SETFL if raw::is_stream(fd) => {
            let wants_signals = argument as c_int & libc::O_ASYNC != 0;
            status(|| wants_signals.then(|| raw::needs_kernel(fd, "O_ASYNC"))?.map(Err))
                .unwrap_or_else(|| noting(kernel(), |_| forget_mode(fd)))
        }
        _ => kernel(),
    }
}

fn forget_mode(fd: c_int) {
    raw::stream(fd).inspect(|stream| stream.forget_mode());
}

export! {
    fn close(fd: c_int) -> c_int {
        if raw::is_stream(fd) {
            // A thread that is cancelled here leaves the descriptor open.
            cancel::cancellable_call(|| ());
        }
        closing(fd);
        next::close(fd)
    }

    fn __close(fd: c_int) -> c_int {
        close(fd)
    }

    fn close_range(first: c_uint, last: c_uint, flags: c_int) -> c_int {
        closing_range(first, last, flags);
        next::close_range(first, last, flags)
    }

    fn closefrom(first: c_int) {
        closing_range(first.max(0) as c_uint, c_uint::MAX, 0);
        next::closefrom(first)
    }

    fn dup(fd: c_int) -> c_int {
        duplicated(fd, next::dup(fd))
    }

    fn dup2(fd: c_int, copy: c_int) -> c_int {
        duplicate_onto(fd, copy, 0, || next::dup2(fd, copy))
    }

    fn __dup2(fd: c_int, copy: c_int) -> c_int {
        dup2(fd, copy)
    }

    fn dup3(fd: c_int, copy: c_int, flags: c_int) -> c_int {
        duplicate_onto(fd, copy, flags, || next::dup3(fd, copy, flags))
    }

    fn fcntl(fd: c_int, command: c_int, argument: usize) -> c_int {
        control(fd, command, argument, || next::fcntl(fd, command, argument))
    }

    fn fcntl64(fd: c_int, command: c_int, argument: usize) -> c_int {
        fcntl(fd, command, argument)
    }

    fn ioctl(fd: c_int, request: usize, argument: *mut c_void) -> c_int {
        let is = |known| request as u32 == known as u32 && !argument.is_null();
        let count = || {
            Some(is(libc::FIONREAD).then(|| raw::stream(fd))??.available().map(|count| {
                argument.cast::<c_int>().write_unaligned(count.try_into().unwrap_or(c_int::MAX));
                0
            }))
        };
        let refusal = || {
            let wants_signals = is(libc::FIOASYNC) && raw::is_stream(fd);
            (wants_signals && argument.cast::<c_int>().read_unaligned() != 0)
                .then(|| raw::needs_kernel(fd, "FIOASYNC"))?
                .map(Err)
        };
        status(|| count().or_else(refusal)).unwrap_or_else(|| {
            noting(next::ioctl(fd, request, argument), |result| {
                is(libc::FIONBIO).then(|| forget_mode(fd));
                // Some requests return a descriptor.
                (result > 0).then(|| recheck(result));
            })
        })
    }
}
