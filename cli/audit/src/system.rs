//! The few system calls that this library makes. None touches `errno`, and each is safe after a `vfork`.

#![allow(unsafe_code)]

use alloc::ffi::CString;
use alloc::vec::Vec;
use core::ffi::CStr;
use core::ptr::null;

pub(crate) const PAGE: usize = 4096;

const READ: usize = 0;
const WRITE: usize = 1;
const OPEN: usize = 2;
const CLOSE: usize = 3;
const MPROTECT: usize = 10;
const ACCESS: usize = 21;
const MADVISE: usize = 28;
const EXECVE: usize = 59;
const READLINK: usize = 89;

const O_WRONLY_APPEND: usize = 0o2001;
const O_CLOEXEC: usize = 0o2000000;

/// Makes system call `number`. The arguments that are left out are zero.
///
/// # Safety
///
/// The call's own conditions must hold.
pub(crate) unsafe fn call<const N: usize>(number: usize, arguments: [usize; N]) -> Option<usize> {
    let argument = |index: usize| arguments.get(index).copied().unwrap_or(0);
    let result: isize;
    // SAFETY: the caller vouches for the call, and the kernel changes no other registers.
    unsafe {
        core::arch::asm!(
            "syscall",
            inlateout("rax") number => result,
            in("rdi") argument(0), in("rsi") argument(1), in("rdx") argument(2),
            in("r10") argument(3), in("r8") argument(4), in("r9") argument(5),
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    result.try_into().ok()
}

pub(crate) fn exists(path: &CStr) -> bool {
    // SAFETY: it only reads the string.
    unsafe { call(ACCESS, [path.as_ptr() as usize]) }.is_some()
}

pub(crate) fn is_mapped(page: usize) -> bool {
    // SAFETY: `MADV_NORMAL` changes no contents.
    unsafe { call(MADVISE, [page, 1]) }.is_some()
}

/// # Safety
///
/// Nothing may use the memory in a way that `protection` forbids.
pub(crate) unsafe fn protect(start: usize, length: usize, protection: usize) -> Option<usize> {
    // SAFETY: the caller vouches for it.
    unsafe { call(MPROTECT, [start - start % PAGE, length + start % PAGE, protection]) }
}

fn with_file<T>(path: &CStr, flags: usize, work: impl FnOnce(usize) -> Option<T>) -> Option<T> {
    // SAFETY: it only reads the string.
    let file = unsafe { call(OPEN, [path.as_ptr() as usize, flags | O_CLOEXEC]) }?;
    let result = work(file);
    // SAFETY: the descriptor is ours.
    unsafe { call(CLOSE, [file]) };
    result
}

pub(crate) fn write(descriptor: usize, bytes: &[u8]) -> Option<usize> {
    // SAFETY: it only reads the slice.
    unsafe { call(WRITE, [descriptor, bytes.as_ptr() as usize, bytes.len()]) }
}

/// Adds `bytes` to a file that exists, in one write.
pub(crate) fn append(path: &CStr, bytes: &[u8]) {
    with_file(path, O_WRONLY_APPEND, |file| write(file, bytes));
}

pub(crate) fn read(path: &CStr) -> Option<Vec<u8>> {
    let (mut all, mut chunk) = (Vec::new(), [0; PAGE]);
    with_file(path, 0, |file| {
        loop {
            // SAFETY: it writes only the array.
            match unsafe { call(READ, [file, chunk.as_mut_ptr() as usize, PAGE]) }? {
                0 => return Some(all),
                count => all.extend_from_slice(&chunk[..count]),
            }
        }
    })
}

pub(crate) fn read_link(path: &CStr) -> Option<CString> {
    let mut target = [0; PAGE];
    // SAFETY: it reads the string, and writes only the array.
    let count =
        unsafe { call(READLINK, [path.as_ptr() as usize, target.as_mut_ptr() as usize, PAGE]) }?;
    CString::new(&target[..count]).ok()
}

/// Returns only if it fails.
pub(crate) fn execute(path: &CStr, arguments: &[&CStr], environment: &[&CStr]) {
    let [arguments, environment] = [arguments, environment]
        .map(|list| Vec::from_iter(list.iter().map(|it| it.as_ptr()).chain([null()])));
    let lists = [arguments.as_ptr() as usize, environment.as_ptr() as usize];
    // SAFETY: it only reads the strings, and the lists, which end with null.
    unsafe { call(EXECVE, [path.as_ptr() as usize, lists[0], lists[1]]) };
}
