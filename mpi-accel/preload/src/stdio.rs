//! stdio and POSIX asynchronous I/O, which make system calls without going through this library.
//!
//! A `FILE` that is opened on a moved stream is given custom functions, which do go through this
//! library. For every other such use, the stream stays on TCP or returns to it.

use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use libc::{FILE, aiocb, sigevent};
use mpi_accel::raw;

use crate::numbers::{descriptor_of, file_opened, recheck};
use crate::x86_64::{FILENO_OFFSET, WIDE_DATA_OFFSET, export_with_prelude};
use crate::{export, next, quietly, status};

#[repr(C)]
struct Functions {
    read: unsafe extern "C-unwind" fn(usize, *mut c_void, usize) -> isize,
    write: unsafe extern "C-unwind" fn(usize, *const c_void, usize) -> isize,
    seek: unsafe extern "C-unwind" fn(usize, &mut i64, c_int) -> c_int,
    close: unsafe extern "C-unwind" fn(usize) -> c_int,
}

unsafe extern "C" {
    fn fopencookie(cookie: usize, mode: *const c_char, functions: Functions) -> *mut FILE;
    static mut stdin: *mut FILE;
}

const THROUGH_US: Functions = {
    unsafe extern "C-unwind" fn read(fd: usize, buffer: *mut c_void, length: usize) -> isize {
        // SAFETY: stdio passes its own buffer.
        unsafe { crate::transfer::read(fd as c_int, buffer, length) }
    }
    unsafe extern "C-unwind" fn write(fd: usize, buffer: *const c_void, length: usize) -> isize {
        let mut done = 0;
        while done < length {
            // SAFETY: as above.
            match unsafe {
                crate::transfer::write(fd as c_int, buffer.byte_add(done), length - done)
            } {
                count @ 1.. => done += count as usize,
                _ => break,
            }
        }
        done as isize
    }
    extern "C-unwind" fn seek(fd: usize, offset: &mut i64, whence: c_int) -> c_int {
        // SAFETY: the call takes no pointer.
        *offset = unsafe { libc::lseek(fd as c_int, *offset, whence) };
        if *offset < 0 { -1 } else { 0 }
    }
    unsafe extern "C-unwind" fn close(fd: usize) -> c_int {
        // SAFETY: the file owns the descriptor.
        unsafe { crate::descriptors::close(fd as c_int) }
    }
    Functions { read, write, seek, close }
};

/// # Safety
/// `mode` is a string.
unsafe fn open_through_us(fd: c_int, mode: *const c_char) -> *mut FILE {
    // SAFETY: the caller's promise. Both offsets are part of the C library's binary interface.
    unsafe {
        let file = fopencookie(fd as usize, mode, THROUGH_US);
        if !file.is_null() {
            file.byte_add(FILENO_OFFSET).cast::<c_int>().write(fd);
            // `freopen` follows this pointer unless it is null.
            file.byte_add(WIDE_DATA_OFFSET).cast::<usize>().write(0);
        }
        file
    }
}

/// Replaces `stdin` with a `FILE` that reads through this library. Code that has kept the old
/// pointer gets errors.
pub(crate) fn read_standard_input_through_us() {
    static IS_REPLACED: AtomicBool = AtomicBool::new(false);
    // SAFETY: the C library lets a program assign to `stdin`, and the old file stays allocated.
    unsafe {
        if descriptor_of(stdin) == 0 && !IS_REPLACED.swap(true, Relaxed) {
            let file = open_through_us(0, c"r".as_ptr());
            stdin.byte_add(FILENO_OFFSET).cast::<c_int>().write(-1);
            stdin = if file.is_null() { stdin } else { file };
        }
    }
}

/// Runs `close`, which closes `file` or opens another in its place.
///
/// # Safety
/// `file` is null or open.
unsafe fn closing_file<T>(file: *mut FILE, close: impl FnOnce() -> T) -> T {
    // SAFETY: the caller's promise.
    let fd = unsafe { descriptor_of(file) };
    raw::note_stdio(fd, false);
    let result = close();
    recheck(fd);
    result
}

extern "C-unwind" fn before_printing(fd: c_int) {
    if raw::is_stream(fd) {
        quietly(|| raw::writes_need_kernel(fd));
    }
}

/// # Safety
/// Each request is null or valid.
unsafe fn refusal(requests: &[*mut aiocb]) -> Option<c_int> {
    // SAFETY: the caller's promise.
    let fds = || requests.iter().filter_map(|it| Some(unsafe { it.as_ref() }?.aio_fildes));
    status(|| fds().find_map(|fd| raw::needs_kernel(fd, "asynchronous I/O")).map(Err))
}

export_with_prelude!(before_printing: dprintf __dprintf_chk vdprintf __vdprintf_chk);

export! {
    fn fdopen(fd: c_int, mode: *const c_char) -> *mut FILE {
        if quietly(|| raw::stream(fd).is_some_and(|stream| !stream.keep_on_tcp())) == Some(true) {
            return open_through_us(fd, mode);
        }
        let file = next::fdopen(fd, mode);
        raw::note_stdio(descriptor_of(file), true);
        file
    }

    fn fclose(file: *mut FILE) -> c_int {
        closing_file(file, || next::fclose(file))
    }

    fn pclose(file: *mut FILE) -> c_int {
        closing_file(file, || next::pclose(file))
    }

    fn endmntent(file: *mut FILE) -> c_int {
        closing_file(file, || next::endmntent(file))
    }

    fn freopen(path: *const c_char, mode: *const c_char, file: *mut FILE) -> *mut FILE {
        let file = closing_file(file, || next::freopen(path, mode, file));
        file_opened(file);
        file
    }

    fn freopen64(path: *const c_char, mode: *const c_char, file: *mut FILE) -> *mut FILE {
        freopen(path, mode, file)
    }

    fn aio_read(request: *mut aiocb) -> c_int {
        refusal(&[request]).unwrap_or_else(|| next::aio_read(request))
    }

    fn aio_read64(request: *mut aiocb) -> c_int {
        aio_read(request)
    }

    fn aio_write(request: *mut aiocb) -> c_int {
        refusal(&[request]).unwrap_or_else(|| next::aio_write(request))
    }

    fn aio_write64(request: *mut aiocb) -> c_int {
        aio_write(request)
    }

    fn lio_listio(mode: c_int, list: *const *mut aiocb, count: c_int, event: *mut sigevent) -> c_int {
        refusal(crate::constant_array(list, count as usize).unwrap_or_default())
            .unwrap_or_else(|| next::lio_listio(mode, list, count, event))
    }

    fn lio_listio64(mode: c_int, list: *const *mut aiocb, count: c_int, event: *mut sigevent) -> c_int {
        lio_listio(mode, list, count, event)
    }
}
