//! The code that depends on the calling convention: receiving and passing any number of word-sized
//! arguments.
//!
//! The first six go in registers. The others lie in order on the stack, and the caller removes
//! them.

use std::ffi::{c_int, c_void};

use crate::argument::Out;
use crate::status::Status;

pub(crate) type Word = *mut c_void;

/// `atmi_generic_fp`.
pub(crate) type Function = unsafe extern "C" fn();

pub(crate) const MOST_WORDS: usize = 64;

const IN_REGISTERS: usize = 6;

/// Calls `function` with `words`, and some null ones that it does not notice.
///
/// # Safety
/// The function must take as many words, which are at most [`MOST_WORDS`].
#[inline]
pub(crate) unsafe fn call(function: Function, mut words: impl ExactSizeIterator<Item = Word>) {
    /// So large a struct is laid on the stack, just as its words would be.
    #[repr(C)]
    struct Rest([Word; MOST_WORDS - IN_REGISTERS]);
    type Short = unsafe extern "C" fn(Word, Word, Word, Word, Word, Word);
    type Long = unsafe extern "C" fn(Word, Word, Word, Word, Word, Word, Rest);

    let is_short = words.len() <= IN_REGISTERS;
    let mut next = |_| words.next().unwrap_or_default();
    let [a, b, c, d, e, f] = std::array::from_fn(&mut next);
    // SAFETY: the caller's promise, and the convention.
    unsafe {
        if is_short {
            std::mem::transmute::<Function, Short>(function)(a, b, c, d, e, f);
        } else {
            let rest = Rest(std::array::from_fn(next));
            std::mem::transmute::<Function, Long>(function)(a, b, c, d, e, f, rest);
        }
    }
}

/// Stable Rust cannot define a variadic function. This stub adds a seventh argument, which points
/// to the arguments on the stack.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn atmi_kernel_create() {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "lea rax, [rsp + 8]",
        "push rax",
        ".cfi_adjust_cfa_offset 8",
        "call {gather}",
        "pop rcx",
        ".cfi_adjust_cfa_offset -8",
        "ret",
        ".cfi_endproc",
        gather = sym gather,
    )
}

unsafe extern "C" fn gather(
    kernel: Out<'_, u64>,
    argument_count: c_int,
    sizes: *const usize,
    pair_count: c_int,
    first_type: Word,
    first_implementation: Word,
    rest: *const [Word; 2],
) -> Status {
    let pair = |index: u32| match index.checked_sub(1) {
        None => [first_type, first_implementation],
        // SAFETY: the program has passed `pair_count` pairs.
        Some(index) => unsafe { rest.add(index as usize).read() },
    };
    // SAFETY: the header's terms.
    unsafe { crate::kernel::create(kernel, argument_count, sizes, pair_count, pair) }
}
