//! Keeping an audited program free of false errors under valgrind and heap profilers.
//!
//! Those tools call `__libc_freeres` at exit. In an audited process, that function frees blocks
//! that the dynamic linker allocated before `malloc` was available. valgrind would report those
//! blocks, and the real `free` would abort.

#![allow(unsafe_code)]

use core::mem::transmute;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::object::{Definition, Object};

const RUNNING_ON_VALGRIND: usize = 0x1001;
const CHANGE_ERR_DISABLEMENT: usize = 0x1801;

static ORIGINAL: AtomicUsize = AtomicUsize::new(0);

/// Makes a client request, which gives zero outside valgrind.
fn request(number: usize, argument: isize) -> usize {
    let (words, mut answer) = ([number, argument.cast_unsigned(), 0, 0, 0, 0], 0);
    // SAFETY: the rotations add up to two turns, and so change nothing. valgrind only reads the words.
    unsafe {
        core::arch::asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") &words, inout("rdx") answer,
        );
    }
    answer
}

pub(crate) fn is_running() -> bool {
    request(RUNNING_ON_VALGRIND, 0) > 0
}

/// The wrapper for `__libc_freeres` in `libc`.
pub(crate) fn wrapper(libc: Object) -> Option<Definition> {
    const NAME: &[u8] = b"__libc_freeres";
    ORIGINAL.store(libc.address_of(NAME)?, Relaxed);
    Some((NAME, free_resources as *const () as usize))
}

unsafe extern "C" fn free_resources() {
    if is_running() {
        request(CHANGE_ERR_DISABLEMENT, 1);
        // SAFETY: the caller meant to call the original function.
        unsafe { transmute::<usize, unsafe extern "C" fn()>(ORIGINAL.load(Relaxed))() };
        request(CHANGE_ERR_DISABLEMENT, -1);
    }
}
