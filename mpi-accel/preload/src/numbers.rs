//! The calls that hand out a descriptor number, or close one inside the C library.
//!
//! A number that is handed out may still be in the table, if a raw system call closed it.

use std::ffi::c_int;

use libc::{DIR, FILE};
use mpi_accel::raw;

use crate::next::follow;
use crate::quietly;

/// Records a new descriptor. An allocator that is still starting may get here, so the usual case
/// must do nothing.
pub(crate) fn opened(fd: c_int) {
    if raw::is_known(fd) {
        quietly(|| raw::opened(fd));
    }
}

pub(crate) fn socket_opened(fd: c_int) {
    opened(fd);
    raw::note_socket(fd);
}

pub(crate) fn recheck(fd: c_int) {
    if raw::is_stream(fd) {
        quietly(|| raw::recheck(fd));
    }
}

/// # Safety
/// `file` is null or open.
pub(crate) unsafe fn descriptor_of(file: *mut FILE) -> c_int {
    // SAFETY: the caller's promise.
    if file.is_null() { -1 } else { quietly(|| unsafe { libc::fileno(file) }).unwrap_or(-1) }
}

/// # Safety
/// `file` is null, or has just been opened.
pub(crate) unsafe fn file_opened(file: *mut FILE) {
    // SAFETY: the caller's promise.
    let fd = unsafe { descriptor_of(file) };
    opened(fd);
    raw::note_stdio(fd, true);
}

/// # Safety
/// `pair` points to two descriptors.
pub(crate) unsafe fn pair_opened(pair: usize) {
    // SAFETY: the caller's promise.
    unsafe { (pair as *const [c_int; 2]).read_unaligned() }.into_iter().for_each(opened);
}

fn recheck_standard_streams() {
    (0..=2).for_each(recheck);
}

/// # Safety
/// The word is null, or points to an `int`.
unsafe fn opened_at(word: usize) {
    // SAFETY: the caller's promise.
    unsafe { (word as *const c_int).as_ref() }.into_iter().for_each(|&fd| opened(fd));
}

follow! {
    __open __open64 __open64_2 __open_2 __openat64_2 __openat_2 creat creat64 eventfd fanotify_init
    fsmount fsopen fspick getpt inotify_init inotify_init1 memfd_create mkostemp mkostemp64 mkostemps
    mkostemps64 mkstemp mkstemp64 mkstemps mkstemps64 __mq_open_2 mq_open open open64
    open_by_handle_at open_tree openat openat64 pidfd_getfd pidfd_open posix_openpt shm_open signalfd
    timerfd_create => |fd, _| opened(fd as c_int);

    socket => |fd, _| socket_opened(fd as c_int);

    fopen fopen64 setmntent tmpfile tmpfile64 => |file, _| file_opened(file as *mut FILE);

    opendir => |folder, _| {
        if folder != 0 {
            opened(libc::dirfd(folder as *mut DIR));
        }
    };

    __pipe pipe pipe2 => |result, [pair, ..]| {
        if result as c_int == 0 {
            pair_opened(pair);
        }
    };

    socketpair => |result, [_, _, _, pair, ..]| {
        if result as c_int == 0 {
            pair_opened(pair);
        }
    };

    openpty => |result, [master, slave, ..]| {
        if result as c_int == 0 {
            opened_at(master);
            opened_at(slave);
        }
    };

    forkpty => |child, [master, ..]| match child as c_int {
        0 => recheck_standard_streams(),
        1.. => opened_at(master),
        _ => {}
    };

    daemon login_tty => |_, _| recheck_standard_streams();
}
