//! Keeping an audited program clean under valgrind and heap profilers.
//!
//! They call `__libc_freeres` at exit. In an audited process, that frees blocks that the dynamic linker
//! made before there was a `malloc`: valgrind would report those, and the real `free` would abort.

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

/// What takes the place of that function in `libc`.
pub(crate) fn stand_in(libc: Object) -> Option<Definition> {
    const NAME: &[u8] = b"__libc_freeres";
    ORIGINAL.store(libc.address_of(NAME)?, Relaxed);
    Some((NAME, free_resources as *const () as usize))
}

unsafe extern "C" fn free_resources() {
    if is_running() {
        request(CHANGE_ERR_DISABLEMENT, 1);
        // SAFETY: the caller took this for that function.
        unsafe { transmute::<usize, unsafe extern "C" fn()>(ORIGINAL.load(Relaxed))() };
        request(CHANGE_ERR_DISABLEMENT, -1);
    }
}
